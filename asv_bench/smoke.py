"""Check that the benchmarks still run: each once, on few rows, judging no timing."""

import itertools
import os
import sys
import traceback
from functools import partial

from asv_runner.discovery import disc_benchmarks

from ._asv import SUITE
from .benchmarks.harness import cases
from .benchmarks.harness.availability import Unavailable
from .benchmarks.harness.data import ROW_LIMIT_VARIABLE
from .benchmarks.harness.measurement import checked_contest

MAX_ROWS = 1200  # enough for k = 1,000

# Too slow here: these compile the engine anew, or start a process for each case of the comparison.
LEFT_OUT = ("cold/", "avx2/", "startup.ColdCache", "efficiency.BestPeer")


def _run_case(name):
    contest = checked_contest(name)
    for call in (contest.ours, *contest.rivals.values()):
        call()


def _run_benchmark(benchmark, index):
    benchmark.set_param_idx(index)
    if benchmark.do_setup():
        raise Unavailable
    benchmark.func(*benchmark._current_params)


def _checks():
    """(name, call) for each case of the comparison and each asv benchmark."""
    for name in cases.BY_NAME:
        yield name, partial(_run_case, name)
    sys.path.append(str(SUITE))
    for benchmark in disc_benchmarks(str(SUITE / "benchmarks")):
        for index, values in enumerate(itertools.product(*benchmark.params)):
            yield (
                f"{benchmark.name}({', '.join(values)})",
                partial(_run_benchmark, benchmark, index),
            )


def _outcome(call):
    try:
        call()
    except Unavailable:
        return "skipped"
    except Exception:
        traceback.print_exc()
        return "FAILED"
    return "ran"


def main():
    os.environ[ROW_LIMIT_VARIABLE] = str(MAX_ROWS)
    outcomes = []
    for name, call in _checks():
        if not name.startswith(LEFT_OUT):
            outcomes.append(_outcome(call))
            if outcomes[-1] != "ran":
                print(outcomes[-1], name, flush=True)
    print(", ".join(f"{outcomes.count(word)} {word}" for word in ("ran", "skipped", "FAILED")))
    sys.exit("FAILED" in outcomes)


if __name__ == "__main__":
    main()
