"""Time numbaknn beside its peers, checking its answers."""

import argparse
import sys

from ..benchmarks.harness import cases
from ..benchmarks.harness.measurement import measure
from . import publish, wording


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m asv_bench.compare", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="cases, groups or globs (default: all)")
    parser.add_argument("--list", action="store_true", help="show the cases and run nothing")
    parser.add_argument("--alone", action="store_true", help="time numbaknn only")
    parser.add_argument("--write", action="store_true", help="update the docs' table and chart")
    arguments = parser.parse_args()
    if arguments.write and (arguments.patterns or arguments.alone):
        parser.error("--write publishes the whole table, so it takes no patterns or --alone")
    for pattern in arguments.patterns:
        if not cases.matching(pattern):
            parser.error(f"no case matches {pattern!r}; see --list")
    return arguments


def main():
    arguments = parse_arguments()
    chosen = {name for pattern in arguments.patterns or ["*"] for name in cases.matching(pattern)}
    names = [name for name in cases.BY_NAME if name in chosen]
    if arguments.list:
        for case in map(cases.BY_NAME.get, names):
            print(f"{case.name:21} {wording.goal(case.target):10} {case.work}")
        return

    results = []
    for result in measure(names, arguments.alone):
        print(wording.terminal_line(result), flush=True)
        results.append(result)
    for sentence in wording.group_means(results):
        print(sentence)
    if faulty := [result.name for result in results if result.fault]:
        sys.exit(f"Failed or unfair, so not fit to publish: {', '.join(faulty)}")
    if arguments.write:
        publish.write(results)


if __name__ == "__main__":
    main()
