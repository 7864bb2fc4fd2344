"""The launch gate, which admits one caller at a time to Numba's thread pool.

The workqueue layer aborts on two callers or a nested launch, and GNU OpenMP kills a forked child
that launches. Whoever finds the gate shut runs the same work serially.
"""

import ctypes
import os
import sys
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._runtime.jit import entry_kernel, inline, require_on_load
from numbaknn._runtime.pointers import INT64, atomic_swap

_shut = ctypes.c_int64(0)
_in_openmp = ctypes.c_void_p(None)  # OpenMP's omp_in_parallel, where that is the layer.
binding.add_symbol("numbaknn_gate", ctypes.addressof(_shut))
binding.add_symbol("numbaknn_in_openmp", ctypes.addressof(_in_openmp))


def _layer() -> str | None:
    try:
        return str(numba.threading_layer())
    except ValueError:  # No layer has been started.
        return None


def _reset_in_child() -> None:
    _shut.value = sys.platform == "linux" and _layer() == "omp"


def _is_forked_child() -> bool:
    forked_without_exec = 0x40
    flags = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[6]
    return bool(int(flags) & forked_without_exec)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)
if sys.platform == "linux" and _layer() == "omp" and _is_forked_child():
    _reset_in_child()  # The fork came before this module was imported.


def start_layer() -> None:
    """Start Numba's threading layer, whose symbols compiled code needs."""
    numba.get_num_threads()
    if _layer() == "omp":
        library = ctypes.CDLL(sys.modules["numba.np.ufunc.omppool"].__file__)
        function = getattr(library, "omp_in_parallel", 0)
        _in_openmp.value = ctypes.cast(function, ctypes.c_void_p).value


def _global(builder: Any, name: str) -> Any:
    return builder.module.globals.get(name) or ir.GlobalVariable(builder.module, INT64, name)


@intrinsic
def _gate_address(_: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(_global(builder, "numbaknn_gate"), INT64)

    return types.int64(), build


@intrinsic
def _outside_prange(_: Any) -> Any:
    """Pool threads have no Python state, but OpenMP also puts the calling thread to work."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start_layer()
        require_on_load(context, start_layer)
        thread_state = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(cgutils.voidptr_t, []), "PyGILState_GetThisThreadState"
        )
        nested = cgutils.alloca_once_value(builder, cgutils.int32_t(0))
        address = builder.load(_global(builder, "numbaknn_in_openmp"))
        with builder.if_then(cgutils.is_not_null(builder, address)):
            function = builder.inttoptr(address, ir.FunctionType(cgutils.int32_t, []).as_pointer())
            builder.store(builder.call(function, []), nested)
        is_python = cgutils.is_not_null(builder, builder.call(thread_state, []))
        return builder.and_(is_python, cgutils.is_null(builder, builder.load(nested)))

    return types.boolean(), build


@inline
def enter_pool() -> bool:
    """Try to take the thread pool. After True, call `leave_pool` from the same kernel."""
    return _outside_prange() and atomic_swap(_gate_address(), 1) == 0


@inline
def leave_pool() -> None:
    atomic_swap(_gate_address(), 0)


@intrinsic
def _thread_limit(_: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prototype = ir.FunctionType(cgutils.int32_t, [])
        function = cgutils.get_or_insert_function(builder.module, prototype, "get_num_threads")
        return builder.call(function, [])

    return types.int32(), build


@entry_kernel
def available_threads() -> int:
    """How many threads a launch from here would use."""
    return max(1, _thread_limit()) if _outside_prange() else 1
