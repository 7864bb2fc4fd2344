"""Scratch memory for tasks, which may not allocate.

A layout is a function that `carve`s its arrays from a cursor. A task runs it on its worker's
arena. A driver runs it on address 0 to measure it, so sizes need no formula of their own.
"""

import functools
import math
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

from numbaknn._runtime.jit import driver
from numbaknn._runtime.memory import CACHE_LINE, Array, address_of, allocate, round_up
from numbaknn._runtime.pointers import INT64, build_view

Cursor = Any  # A list of one address in Python; the address of a stack cell in compiled code.


def cursor_at(address: int) -> Cursor:
    """A cursor that lasts until the calling function returns."""
    return [address]


def position(cursor: Cursor) -> int:
    return int(cursor[0])


def carve(cursor: Cursor, shape: tuple[int, ...], dtype: Any) -> Any:
    """Take an array that starts a cache line. From Python this only moves the cursor."""
    assert min(shape) >= 0, "a negative extent would let arrays overlap"
    cursor[0] += math.prod(shape) * _itemsize(dtype) + CACHE_LINE - 1 & -CACHE_LINE


@functools.cache
def _itemsize(dtype: Any) -> int:
    return np.dtype(dtype).itemsize


@type_callable(carve)
def _type_carve(context: Any) -> Any:
    return lambda cursor, shape, dtype: types.Array(dtype.instance_type, len(shape), "C")


type_callable(cursor_at)(lambda context: lambda address: types.int64)
type_callable(position)(lambda context: lambda cursor: types.int64)


@lower_builtin(cursor_at, types.Integer)
def _lower_cursor_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.ptrtoint(cgutils.alloca_once_value(builder, values[0]), INT64)


@lower_builtin(position, types.Integer)
def _lower_position(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(builder.inttoptr(values[0], INT64.as_pointer()))


@lower_builtin(carve, types.Integer, types.BaseTuple, types.Any)
def _lower_carve(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type, cell = signature.return_type, builder.inttoptr(values[0], INT64.as_pointer())
    start, extents = builder.load(cell), cgutils.unpack_tuple(builder, values[1])
    itemsize = context.get_abi_sizeof(context.get_data_type(array_type.dtype))
    end = builder.add(start, functools.reduce(builder.mul, extents, INT64(itemsize)))
    builder.store(builder.and_(builder.add(end, INT64(CACHE_LINE - 1)), INT64(-CACHE_LINE)), cell)
    return build_view(context, builder, array_type, start, extents)


@driver
def allocate_arenas(count: int, size: int) -> Array:
    """`count` rows of at least `size` bytes, each of which starts a cache line."""
    size = round_up(size, CACHE_LINE)
    block = allocate((count * size + CACHE_LINE,), np.uint8)
    start = -address_of(block) % CACHE_LINE
    return block[start : start + count * size].reshape(count, size)
