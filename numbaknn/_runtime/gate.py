"""The launch gate, which admits one caller at a time to Numba's thread pool, within users' limits.

The workqueue layer aborts on two callers or a nested launch, and GNU OpenMP hangs a forked child
that launches. Whoever finds the gate shut runs the same work serially.
"""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._runtime import cgroups, openmp
from numbaknn._runtime.compat import openmp_library, require_on_load
from numbaknn._runtime.jit import entry_kernel, inline, kernel
from numbaknn._runtime.pointers import atomic_swap, peek, poke, shared_cell

_shut = ctypes.c_int64(0)
_most_threads = ctypes.c_int64(cgroups.cpu_quota())
_in_parallel = ctypes.c_int64(0)  # The layer's function that tells if this thread is in a loop.
_shut_at = shared_cell("gate", _shut)
_most_threads_at = shared_cell("most_threads", _most_threads)
_in_parallel_at = shared_cell("in_parallel", _in_parallel)
_openmp_limit_at = shared_cell("openmp_limit", openmp.thread_limit)
_callers_threads_at = shared_cell("callers_threads", ctypes.c_int64(0))

_TBB_LIBRARIES = "libtbb.so.12", "libtbb.12.dylib"
_TBB_CURRENT_CONTEXT = "_ZN3tbb6detail2r115current_contextEv"


def _layer() -> str | None:
    try:
        return str(numba.threading_layer())
    except ValueError:  # No layer has been started.
        return None


def _avoid_inherited_openmp() -> None:
    if openmp.is_inherited and _layer() == "omp":
        _most_threads.value = 1


def _reset_in_child() -> None:
    _shut.value = 0
    _avoid_inherited_openmp()
    if _layer() == "tbb":  # A thread that the child lacks may have held one of its locks.
        _most_threads.value = 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)


def start_layer() -> None:
    """Start Numba's threading layer, whose symbols compiled code needs."""
    numba.get_num_threads()
    _avoid_inherited_openmp()
    if _layer() == "omp":
        _find_in_parallel(openmp_library(), "omp_in_parallel")
    elif _layer() == "tbb":
        for library in _TBB_LIBRARIES:
            _find_in_parallel(library, _TBB_CURRENT_CONTEXT)


def _find_in_parallel(library: str, name: str) -> None:
    with contextlib.suppress(OSError, AttributeError):  # These layers survive a nested launch.
        _in_parallel.value = ctypes.cast(ctypes.CDLL(library)[name], ctypes.c_void_p).value or 0


@intrinsic
def _is_in_prange(_: Any, in_parallel: Any) -> Any:
    """Pool threads have no Python state, but OpenMP and TBB also put the calling thread to work."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        thread_state = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(cgutils.voidptr_t, []), "PyGILState_GetThisThreadState"
        )
        nested = cgutils.alloca_once_value(builder, cgutils.int32_t(0))
        with builder.if_then(cgutils.is_not_null(builder, values[0])):
            prototype = ir.FunctionType(cgutils.int32_t, [])
            function = builder.inttoptr(values[0], prototype.as_pointer())
            builder.store(builder.call(function, []), nested)
        is_pool_thread = cgutils.is_null(builder, builder.call(thread_state, []))
        return builder.or_(is_pool_thread, cgutils.is_not_null(builder, builder.load(nested)))

    return types.boolean(types.int64), build


def _call_layer(context: Any, builder: Any, name: str, result: Any, values: Any) -> Any:
    """Numba's own wrappers of these functions hold raw addresses, which could not be cached."""
    start_layer()
    require_on_load(context, start_layer)
    prototype = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), values)


@intrinsic
def _get_num_threads(_: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call_layer(context, builder, "get_num_threads", cgutils.int32_t, values)

    return types.int32(), build


@intrinsic
def _set_num_threads(_: Any, count: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _call_layer(context, builder, "set_num_threads", ir.VoidType(), values)

    return types.none(types.int32), build


@entry_kernel
def available_threads() -> int:
    """How many threads a launch from here would use: the least of all the limits."""
    threads = min(_get_num_threads(), peek(_most_threads_at(), np.int64))
    if threads < 2 or _is_in_prange(peek(_in_parallel_at(), np.int64)):
        return 1
    limit = peek(_openmp_limit_at(), np.int64)
    return limit if 0 < limit < threads else threads


@kernel
def enter_pool() -> bool:
    """Try to take the thread pool. After True, call `leave_pool` from the same kernel."""
    threads = available_threads()
    if threads == 1 or atomic_swap(_shut_at(), 1):
        return False
    poke(_callers_threads_at(), _get_num_threads())
    _set_num_threads(threads)
    return True


@inline
def leave_pool() -> None:
    _set_num_threads(peek(_callers_threads_at(), np.int32))
    atomic_swap(_shut_at(), 0)


@contextlib.contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Use at most `count` threads for calls from this thread. None adds no limit.

    As with scikit-learn's `n_jobs`, -1 is all the threads, -2 all but one, and so on.
    """
    if count is None:
        yield
        return
    before = numba.get_num_threads()
    most = count if count > 0 else available_threads() + 1 + count
    numba.set_num_threads(max(1, min(before, most)))
    try:
        yield
    finally:
        numba.set_num_threads(before)
