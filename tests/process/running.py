"""Run part of a test in a new interpreter, where a crash or a hang is an ordinary failure."""

import functools
import inspect
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
HANG_SECONDS = int(os.environ.get("HANG_SECONDS", 300))  # Ample for compiling everything.

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def start(function, *arguments, first_on_path=None, emulated=None, **environment):
    """Begin to call a test module's function. The arguments must survive `repr`."""
    path = Path(inspect.getfile(function)).relative_to(TESTS).with_suffix("")
    code = (
        f"import faulthandler, inspect; faulthandler.dump_traceback_later({HANG_SECONDS - 5})\n"
        f"if {emulated!r}: import emulation; emulation.emulate({emulated!r})\n"
        f"from {'.'.join(path.parts)} import {function.__name__} as function\n"
        f"inspect.unwrap(function)(*{arguments!r})"
    )
    paths = [first_on_path, TESTS, os.environ.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)
    environment = {**os.environ, "NUMBA_NUM_THREADS": 2, "OMP_NUM_THREADS": None, **environment}
    return subprocess.Popen(
        [sys.executable, "-P", "-X", "faulthandler", "-c", code],
        env={name: str(value) for name, value in environment.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
    )


def finish(process):
    """What a process printed, once it has ended well."""
    try:
        output, errors = process.communicate(timeout=HANG_SECONDS)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
        output, errors = process.communicate()
    assert process.returncode == 0, output + errors
    return output.strip()


def run(function, *arguments, **environment):
    return finish(start(function, *arguments, **environment))


def layer_settings(layer):
    """The environment that selects a threading layer. Skips the test if it is not installed."""
    if layer == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    if layer != "tbb":
        return {"NUMBA_THREADING_LAYER": layer}
    library = Path(sys.prefix, "lib/libtbb.so.12")
    if not library.exists():
        pytest.skip("needs the tbb package, on Linux")
    # The package puts it where Numba does not look, until scikit-learn-intelex has loaded it.
    return {"NUMBA_THREADING_LAYER": layer, "LD_PRELOAD": library}


def on_each_layer(test):
    """Run the test's body in a new process on each of Numba's threading layers."""

    @pytest.mark.parametrize("layer", ["workqueue", "omp", "tbb"])
    @functools.wraps(test)
    def run_on(layer):
        run(test, **layer_settings(layer))

    run_on.__signature__ = inspect.signature(run_on, follow_wrapped=False)
    return run_on
