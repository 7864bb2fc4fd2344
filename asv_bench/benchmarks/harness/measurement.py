"""Running cases in child processes whose peers are properly configured."""

import contextlib
import itertools
import json
import subprocess
import sys
import traceback
from pathlib import Path
from typing import NamedTuple

import numba

from . import environment, stopwatch
from .availability import Unavailable, require
from .cases import BY_NAME, is_avx2_only


class Result(NamedTuple):
    name: str
    shape: str = ""
    seconds: float | None = None
    rivals: dict[str, float] | None = None
    skipped: str = ""  # the reason
    fault: str = ""  # why this row must not be published

    @property
    def case(self):
        return BY_NAME[self.name]

    @property
    def best_rival(self):
        return min(self.rivals, key=self.rivals.get) if self.rivals else None

    @property
    def speedup(self):
        return self.rivals[self.best_rival] / self.seconds if self.rivals else None

    @property
    def meets_target(self):
        """None where there is no target, or no rival to measure it against."""
        speedup, seconds = self.case.target
        if speedup is None:
            return self.seconds <= seconds if seconds else None
        if not self.rivals:
            return None
        return self.seconds <= self.rivals[self.best_rival] / speedup + seconds


def checked_contest(name):
    """Build a case and check our answer, which also compiles what the case needs."""
    if is_avx2_only(name) and not environment.cpu_has("avx2"):
        raise Unavailable("needs AVX2")
    contest = BY_NAME[name].build()
    if contest.check:
        contest.check(contest.ours())
    return contest


def _measure_here(name, alone):
    try:
        contest = checked_contest(name)
        seconds, rivals = stopwatch.race(contest.ours, {} if alone else contest.rivals)
        handicaps = environment.loaded_handicaps(is_avx2_only(name))
    except Unavailable as reason:
        return Result(name, skipped=str(reason))
    except Exception as error:
        traceback.print_exc()
        kind = "wrong answer" if isinstance(error, AssertionError) else type(error).__name__
        return Result(name, fault=kind)
    return Result(name, contest.shape, seconds, rivals, fault="; ".join(handicaps))


def measure(names, alone=False):
    """Yield the `Result` of each case as it finishes; `alone` leaves the rivals untimed."""
    for avx2_only, group in itertools.groupby(names, is_avx2_only):
        request = json.dumps([list(group), alone])
        # Not from the repository's root, whose numbaknn would hide the commit that asv built.
        with subprocess.Popen(
            [sys.executable, "-m", "benchmarks.harness.measurement", request],
            cwd=Path(__file__).parents[2],
            env=environment.for_comparison(avx2_only),
            stdout=subprocess.PIPE,
        ) as child:
            for line in child.stdout:
                yield Result(*json.loads(line))
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, child.args)


def _start_scikit_learn():
    """Its first search notes the BLAS libraries that are loaded, to hold them to one thread.

    If FAISS's is among them, scikit-learn's own search runs on one thread too.
    """
    with contextlib.suppress(Unavailable):
        search = require("sklearn.neighbors.NearestNeighbors")(n_neighbors=1, algorithm="brute")
        search.fit([[0.0], [1.0]]).kneighbors([[0.0]])


def _serve(names, alone):
    # Start Numba's threads now: once intelex is imported, Numba would pick up its copy of TBB.
    numba.get_num_threads()
    _start_scikit_learn()
    for name in names:
        print(json.dumps(_measure_here(name, alone)), flush=True)


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
