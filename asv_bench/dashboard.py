"""Build commits in asv's environments, benchmark them and publish the dashboard."""

import argparse
import json
import sys

from . import _asv

RESULTS = _asv.SUITE / ".asv" / "results"


def hide_unmeasured():
    """asv would fill the front page with an empty tile for each benchmark that never ran."""
    measured = {"version"}  # the one key of the listing that is not a benchmark
    for path in RESULTS.glob("*/*.json"):
        measured.update(json.loads(path.read_bytes()).get("results", ()))
    for path in RESULTS.glob("benchmarks.json"):  # absent if no run got as far as listing them
        listing = json.loads(path.read_bytes())
        path.write_text(json.dumps({key: listing[key] for key in listing if key in measured}))


def main():
    parser = argparse.ArgumentParser(prog="python -m asv_bench.dashboard", description=__doc__)
    parser.add_argument(
        "commits", nargs="?", default="main~5..main", help="a git range (default: %(default)s)"
    )
    parser.add_argument("--steps", type=int, help="take only this many, evenly spaced")
    _asv.add_selection(parser)
    arguments = parser.parse_args()

    _asv.describe_machine()
    selection = [f"--bench={pattern}" for pattern in arguments.bench or ()]
    selection += [f"--steps={arguments.steps}"] if arguments.steps else []
    run_status = _asv.asv("run", "--show-stderr", *selection, arguments.commits)
    hide_unmeasured()
    publish_status = _asv.asv("publish")  # one failed benchmark should not hide the others
    if publish_status == 0:
        print(f"View it with: python -m http.server -b 127.0.0.1 -d {_asv.SUITE / '.asv/html'}")
    sys.exit(run_status or publish_status)


if __name__ == "__main__":
    main()
