"""Benchmark two commits side by side, and fail if the second is worse beyond the noise band."""

# `asv continuous` compares medians, which a burst of noise moves either way. Noise only adds
# time, so this compares the best samples, and gives whatever looks worse more chances.

import argparse
import itertools
import math
import os
import re
import sys
import tempfile

from asv.commands.run import Run
from asv.config import Config
from asv.console import log
from asv.repo import NoSuchNameError, get_repo
from asv.results import iter_results

from . import _asv

RUNS = 3


def _best_samples(result):
    """Yield ("module.Class.method(parameters)", lowest sample) for what one commit ran."""
    for key in result.get_all_result_keys():
        params = result.get_result_params(key)
        names = [f"{key}({', '.join(p)})" for p in itertools.product(*params)] if params else [key]
        values, samples = (
            result.get_result_value(key, params),
            result.get_result_samples(key, params),
        )
        for name, value, times in zip(names, values, samples, strict=True):
            if not math.isnan(value):  # NaN is skipped, or not selected
                yield name, min(times or [value])


def measure(config, commits, patterns):
    """For each commit, the best sample by name. Exits if a benchmark fails."""
    with tempfile.TemporaryDirectory() as config.results_dir:  # apart from the dashboard's
        options = {"interleave_rounds": True, "record_samples": True, "show_stderr": True}
        if status := Run.run(config, list(commits), bench=patterns, **options):
            sys.exit(status)
        results = {result.commit_hash: result for result in iter_results(config.results_dir)}
    return [dict(_best_samples(results[commit])) for commit in commits]


def regressions(config, commits, patterns, band):
    """Name -> (before, after) for each benchmark that is still worse after all its runs."""
    worse = {}
    for _ in range(RUNS):
        base, head = measure(config, commits, patterns)
        best = {name: (base[name], head[name]) for name in base if name in head}
        for name, earlier in worse.items():
            best[name] = tuple(map(min, earlier, best[name]))
        worse = {name: (old, new) for name, (old, new) in best.items() if new > old * (1 + band)}
        if not worse:
            break
        patterns = [f"^{re.escape(name)}$" for name in worse]
    return worse


def main():
    os.chdir(_asv.SUITE)  # the configuration's paths start here
    config = Config.load(_asv.CONFIG)
    noise_band = config.regressions_thresholds[".*"]
    parser = argparse.ArgumentParser(prog="python -m asv_bench.regression", description=__doc__)
    parser.add_argument("base", help="the commit or branch to compare against")
    parser.add_argument("head", nargs="?", default="HEAD", help="(default: %(default)s)")
    parser.add_argument("--band", type=float, default=noise_band, help="(default: %(default)s)")
    _asv.add_selection(parser)
    arguments = parser.parse_args()
    try:
        commits = list(map(get_repo(config).get_hash_from_name, [arguments.base, arguments.head]))
    except NoSuchNameError as name:
        parser.error(f"unknown commit {name}")
    if commits[0] == commits[1]:
        parser.error(f"{arguments.base} and {arguments.head} are the same commit")

    _asv.describe_machine()
    log.enable()
    worse = regressions(config, commits, arguments.bench, arguments.band)
    log.flush()
    print(f"\nWorse by over {arguments.band:.0%}: {len(worse) or 'nothing'}")
    for name, (before, after) in worse.items():
        print(f"  {name}: from {before:.3g} to {after:.3g}")
    sys.exit(bool(worse))


if __name__ == "__main__":
    main()
