"""Rows of any type and layout, read in place.

Kernels see an input only as `Rows`, and read one row at a time as float64. So nothing is copied,
and every kernel is compiled once for all inputs.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array, prefetch_span
from numbaknn._runtime.pointers import address_in, peek, poke
from numbaknn._simd.widen import FLOAT32, INT8, LANES, swap_bytes, widen

_BYTES_AHEAD = 4096


class Rows(NamedTuple):
    """A description of a 2-D array, which the caller must keep alive."""

    address: int
    size: int  # The number of rows.
    width: int
    row_stride: int
    column_stride: int
    kind: int
    itemsize: int
    swapped: int  # Nonzero for the byte order that is not this machine's.


@formula
def padded(width: int) -> int:
    """The length of the float64 buffer that a row is read into."""
    return (width + LANES - 1) & -LANES


@formula
def slice_rows(rows: Rows, start: int, stop: int) -> Rows:
    address, size = rows.address + start * rows.row_stride, min(stop, rows.size) - start
    strides = rows.row_stride, rows.column_stride
    return Rows(address, size, rows.width, *strides, rows.kind, rows.itemsize, rows.swapped)


@formula
def holds_bytes(rows: Rows) -> bool:
    return rows.kind <= INT8


@formula
def fits_float32(rows: Rows) -> bool:
    return rows.kind <= FLOAT32


@inline
def _gather(rows: Rows, source: int, target: int, dtype: type) -> None:
    width, stride, size, swapped = rows.width, rows.column_stride, rows.itemsize, rows.swapped
    for column in range(width):
        word = peek(source + column * stride, dtype)
        poke(target + column * size, swap_bytes(word) if swapped else word)


@kernel
def read_row(rows: Rows, row: int, out: Array) -> bool:
    """Read one row into `out`, padded with zeros. False if a value is not finite or not exact."""
    source, size = rows.address + row * rows.row_stride, rows.itemsize
    if rows.column_stride != size or rows.swapped:
        # Gather at the end of `out`, where widening overwrites a value only after reading it.
        target = address_in(out) + rows.width * (8 - size)
        if size == 1:
            for column in range(rows.width):
                poke(target + column, peek(source + column * rows.column_stride, np.uint8))
        elif size == 2:
            _gather(rows, source, target, np.uint16)
        elif size == 4:
            _gather(rows, source, target, np.uint32)
        else:
            _gather(rows, source, target, np.uint64)
        source = target
    return bool(widen(rows.kind, source, rows.width, address_in(out)))


@inline
def rows_ahead(rows: Rows) -> int:
    """How many scattered rows to keep on their way from memory."""
    return max(2, min(_BYTES_AHEAD // (rows.width * rows.itemsize), 16))


@inline
def prefetch_row(rows: Rows, row: int) -> None:
    """Start to fetch a row that will soon be read."""
    size = min(rows.width * rows.itemsize, _BYTES_AHEAD)
    prefetch_span(rows.address + row * rows.row_stride, size)
