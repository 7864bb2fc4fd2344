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
    """Run a new interpreter with these extra environment variables, and return its output."""
    command, environment = [sys.executable, *arguments], with_our_package() | variables
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout


def _run_program(program, **variables):
    """The life of the process, less the seconds that it prints as not being start-up."""
    start = time.perf_counter()
    output = run_python(PROGRAMS / f"{program}.py", **variables)
    return Elapsed(time.perf_counter() - start - float(output or 0))


def importing(module):
    return run_python("-c", f"import {module}")


def on_warm_cache(program):
    return _run_program(program)


def on_cold_cache(program):
    with tempfile.TemporaryDirectory() as empty:
        return _run_program(program, NUMBA_CACHE_DIR=empty)
