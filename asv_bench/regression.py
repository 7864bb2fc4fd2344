"""Benchmark two commits side by side, and fail if the second is worse beyond the noise band."""

import argparse
import sys

from asv.config import Config

from . import _asv


def main():
    noise_band = Config.load(_asv.CONFIG).regressions_thresholds[".*"]
    parser = argparse.ArgumentParser(prog="python -m asv_bench.regression", description=__doc__)
    parser.add_argument("base", help="the commit or branch to compare against")
    parser.add_argument("head", nargs="?", default="HEAD", help="(default: %(default)s)")
    parser.add_argument("--band", type=float, default=noise_band, help="(default: %(default)s)")
    _asv.add_selection(parser)
    arguments = parser.parse_args()

    _asv.describe_machine()
    options = [f"--factor={1 + arguments.band}", "--interleave-rounds", *_asv.options(arguments)]
    sys.exit(_asv.asv("continuous", *options, arguments.base, arguments.head))


if __name__ == "__main__":
    main()
