"""The memory budget, and the ways in which memory is handed out."""

import contextlib
import ctypes
import functools
import math
import numbers
import os
import re
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, objmode
from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._runtime.cgroups import cpu_quota, memory_limit
from numbaknn._runtime.compat import imputils
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, formula, inline, twin
from numbaknn._runtime.pointers import INT64, address_in, peek, prefetch, shared_cell

Array = np.ndarray[Any, Any]
Memory = int | float | str | None

DEFAULT_MEMORY = 256 * 10**6
_MEMORY_PER_CORE = 32 * 10**6  # With less, each thread's block of queries would be too small.
CACHE_LINE = 64
_PAGE, _HUGE_PAGES_FROM, _MADV_HUGEPAGE = 4096, 1 << 22, 14


def parse_memory(memory: Memory) -> int:
    """A budget in bytes, from None (the default), a number, or text such as "2GB" or "1.5 GiB"."""
    if memory is None:
        return _default_memory.value
    if isinstance(memory, str):
        return _checked_size(_size_in(memory), memory)
    if isinstance(memory, bool) or not isinstance(memory, numbers.Real):
        raise TypeError(f"memory must be a number of bytes or text such as '2GB', not {memory!r}")
    return _positive_bytes(float(memory))


def _size_in(text: str) -> float:
    """The bytes that a text such as "2GB" stands for, or NaN."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])(i?))?b?", text.strip().lower())
    if match is None:
        return math.nan
    number, prefix, binary = match.groups()
    return float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " ")


@driver
def _checked_size(size: float, text: str) -> int:
    if math.isnan(size):
        raise InputError("memory must be a size such as '256MB' or '2GB', not {!r}", text)
    return _positive_bytes(size)


@driver
def _positive_bytes(memory: float) -> int:
    if not memory >= 1:
        raise InputError("memory must be at least 1 byte")
    return int(min(memory, 2.0**60))


@twin(parse_memory)
def _parse_memory_compiled(memory: Any) -> Any:
    def parse_text(memory: str) -> int:
        with objmode(size="float64"):
            size = _size_in(memory)
        return _checked_size(size, memory)

    if memory is None or isinstance(memory, types.NoneType | types.Omitted):
        return lambda memory: peek(_default_memory_at(), np.int64)
    if isinstance(memory, types.Integer | types.Float):
        return lambda memory: _positive_bytes(float(memory))
    if isinstance(memory, types.UnicodeType):
        return parse_text
    raise TypeError(f"memory must be a number of bytes or text such as '2GB', not {memory}")


@functools.cache
def machine_memory() -> int:
    """The most that one result can take: the machine's memory, or a container's share of it."""
    size = memory_limit()
    with contextlib.suppress(AttributeError, ValueError):  # Windows refuses by itself.
        size = min(size, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return size


_machine_memory_at = shared_cell("machine_memory", ctypes.c_int64(machine_memory()))
twin(machine_memory)(lambda: lambda: peek(_machine_memory_at(), np.int64))


def default_memory_for(cores: int) -> int:
    return max(DEFAULT_MEMORY, min(cores * _MEMORY_PER_CORE, machine_memory() // 8))


_default_memory = ctypes.c_int64(default_memory_for(min(config.NUMBA_NUM_THREADS, cpu_quota())))
_default_memory_at = shared_cell("default_memory", _default_memory)


@driver
def check_result_fits(size: float, advice: str) -> None:
    """Refuse a result of `size` bytes that the machine cannot hold."""
    if size > machine_memory():
        message = "the result needs at least {:,.1f} GB, more than this machine's {:,.1f} GB; {}"
        raise InputError(message, size / 1e9, machine_memory() / 1e9, advice)


def allocate(shape: tuple[int, ...], dtype: Any) -> Array:
    """An uninitialised array."""
    return np.empty(shape, dtype)


@intrinsic
def _ask_for_huge_pages(_: Any, address: Any, size: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if sys.platform == "linux":
            prototype = ir.FunctionType(cgutils.int32_t, [INT64, INT64, cgutils.int32_t])
            function = cgutils.get_or_insert_function(builder.module, prototype, "madvise")
            builder.call(function, [*values, cgutils.int32_t(_MADV_HUGEPAGE)])

    return types.none(types.int64, types.int64), build


@twin(allocate)
def _allocate_compiled(shape: Any, dtype: Any) -> Any:
    def allocate_like_numpy(shape: tuple[int, ...], dtype: Any) -> Array:
        array = np.empty(shape, dtype)
        # NumPy does this and Numba does not. Small pages can double the time to fill a matrix.
        if array.nbytes >= _HUGE_PAGES_FROM:
            _ask_for_huge_pages(round_up(address_in(array), _PAGE), array.nbytes - _PAGE)
        return array

    return allocate_like_numpy


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


@intrinsic
def _as_read_only(_: Any, array: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return imputils.impl_ret_borrowed(context, builder, array, values[0])

    return array.copy(readonly=True)(array), build


twin(read_only)(lambda array: lambda array: _as_read_only(array))


def address_of(array: Array) -> int:
    """Where an array's data starts. The address keeps nothing alive: see `keep_alive`."""
    return int(array.__array_interface__["data"][0])


def keep_alive(*objects: Any) -> None:
    """Mark the last use of arrays known by address, which Numba would otherwise free earlier."""


twin(address_of)(lambda array: lambda array: address_in(array))
twin(keep_alive)(lambda *objects: lambda *objects: None)


@inline
def prefetch_span(address: int, size: int) -> None:
    line = address & -CACHE_LINE
    while line < address + size:
        prefetch(line)
        line += CACHE_LINE


@formula
def ceil_div(amount: int, size: int) -> int:
    return (amount + size - 1) // size


@formula
def round_up(amount: int, size: int) -> int:
    return (amount + size - 1) // size * size


@driver
def check_budget(budget: int, least: int) -> None:
    """Refuse if `budget`, which is at least a third of the user's, is below what a kernel needs."""
    if budget < least:
        raise InputError("memory must be at least {:,} bytes for these rows", 3 * least + 3)
