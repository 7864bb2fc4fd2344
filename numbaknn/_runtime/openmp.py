"""Behave as an OpenMP library does, on every threading layer, and watch the real one over a fork.

The package imports this at once and without Numba, since a limit or a fork may precede any call.
"""

import contextlib
import ctypes
import os
import sys
from pathlib import Path

import threadpoolctl


def _limit_from_environment() -> int:
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() else 0


thread_limit = ctypes.c_int64(_limit_from_environment())  # 0 is no limit. Compiled code reads it.


class _Controller(threadpoolctl.LibController):
    """Lets `threadpool_limits` set the limit."""

    user_api, internal_api = "openmp", "numbaknn"
    # threadpoolctl looks only among loaded binaries. We have none, so NumPy's stands in.
    filename_prefixes = ("_multiarray_umath",)

    def get_num_threads(self) -> int:
        return thread_limit.value or _all_threads()

    def set_num_threads(self, num_threads: int) -> None:
        thread_limit.value = 0 if num_threads == _all_threads() else max(1, num_threads)

    def get_version(self) -> None:
        return None


def _all_threads() -> int:
    config = getattr(sys.modules.get("numba"), "config", None)
    return getattr(config, "NUMBA_NUM_THREADS", None) or os.cpu_count() or 1


threadpoolctl.register(_Controller)


def _has_gnu_openmp() -> bool:
    """Whether the copy that Numba would use is loaded. Others, as scikit-learn's, do no harm."""
    with contextlib.suppress(OSError):
        return bool(ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD))
    return hasattr(ctypes.CDLL(None), "GOMP_parallel")


def _is_forked_child() -> bool:
    forked_without_exec = 0x40
    with contextlib.suppress(OSError):
        flags = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[6]
        return bool(int(flags) & forked_without_exec)
    return False


def _note_fork() -> None:
    global is_inherited
    is_inherited = _has_gnu_openmp()


# GNU OpenMP, whoever has used it, waits for ever in a forked child for the parent's threads.
is_inherited = False
if sys.platform == "linux":
    os.register_at_fork(after_in_child=_note_fork)
    if _is_forked_child():
        _note_fork()
