"""Timing whole processes: the scripts in `programs/`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .environment import with_our_package
from .stopwatch import Elapsed

PROGRAMS = Path(__file__).parents[1] / "programs"


def run_python(*arguments, **variables):
    """The life of a new process, less the seconds that it prints as not to be counted."""
    command, environment = [sys.executable, *arguments], with_our_package() | variables
    start = time.perf_counter()
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return Elapsed(time.perf_counter() - start - float(done.stdout or 0))


def importing(module):
    return run_python("-c", f"import {module}")


def on_warm_cache(program):
    return run_python(PROGRAMS / f"{program}.py")


def on_cold_cache(program):
    with tempfile.TemporaryDirectory() as empty:
        return run_python(PROGRAMS / f"{program}.py", NUMBA_CACHE_DIR=empty)
