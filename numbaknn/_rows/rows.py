"""Rows of any kind, type and layout, read in place.

Kernels see an input only as `Rows`, and read one row at a time as float64. So nothing is copied,
and every kernel is compiled once for all inputs.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array, prefetch_span
from numbaknn._runtime.pointers import address_in, peek, poke, stack_buffer, view
from numbaknn._simd.widen import FLOAT32, INT8, LANES, swap_bytes, widen

DENSE, PACKED, SPARSE = range(3)  # The kinds of storage.

_BYTES_AHEAD = 4096


class Rows(NamedTuple):
    """A description of a table, whose arrays the caller must keep alive.

    Row r starts at `address + r * row_stride`. There, in steps of `column_stride`, are

    DENSE   its values;
    PACKED  its bytes, each of eight columns with the first in the highest bit.

    SPARSE rows have there the offset of their first entry, an integer of `row_stride` bytes. An
    entry has a value, and a column of `column_stride` bytes. A row's columns strictly increase.
    """

    address: int
    size: int  # The number of rows.
    width: int
    row_stride: int
    column_stride: int
    kind: int
    itemsize: int
    swapped: int  # Nonzero for the byte order that is not this machine's.
    storage: int
    values: int  # For SPARSE, the addresses of the entries' two arrays.
    columns: int


@formula
def padded(width: int) -> int:
    """The length of the float64 buffer that a row is read into."""
    return (width + LANES - 1) & -LANES


@formula
def slice_rows(rows: Rows, start: int, stop: int) -> Rows:
    address, size = rows.address + start * rows.row_stride, min(stop, rows.size) - start
    layout = rows.row_stride, rows.column_stride, rows.kind, rows.itemsize, rows.swapped
    return Rows(address, size, rows.width, *layout, rows.storage, rows.values, rows.columns)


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


@inline
def _read_integer(address: int, place: int, size: int) -> int:
    if size == 4:
        return int(np.int64(peek(address + 4 * place, np.int32)))
    return peek(address + 8 * place, np.int64)


@inline
def first_entry(rows: Rows, row: int) -> int:
    """Where a sparse row's entries start, and those of the row before it end."""
    return _read_integer(rows.address, row, rows.row_stride)


@inline
def column_of(rows: Rows, entry: int) -> int:
    return _read_integer(rows.columns, entry, rows.column_stride)


@kernel
def read_entries(rows: Rows, first: int, count: int, out: Array) -> bool:
    """As `read_row`, for the values of some entries of sparse rows."""
    return bool(widen(rows.kind, rows.values + first * rows.itemsize, count, address_in(out)))


@kernel
def _expand_sparse(rows: Rows, row: int, out: Array) -> bool:
    values, stop = view(stack_buffer(LANES), (LANES,), np.float64), first_entry(rows, row + 1)
    good = True
    for column in range(padded(rows.width)):
        out[column] = 0
    for first in range(first_entry(rows, row), stop, LANES):
        good &= read_entries(rows, first, min(LANES, stop - first), values)
        for place in range(min(LANES, stop - first)):
            out[column_of(rows, first + place)] += values[place]  # A stored -0.0 becomes 0.0.
    return good


@kernel
def _expand_packed(rows: Rows, row: int, out: Array) -> bool:
    source = rows.address + row * rows.row_stride
    for place in range((rows.width + 7) >> 3):
        byte = peek(source + place * rows.column_stride, np.uint8)
        for bit in range(8):
            out[8 * place + bit] = byte >> 7 - bit & 1
    for column in range(rows.width, padded(rows.width)):
        out[column] = 0
    return True


@kernel
def read_row(rows: Rows, row: int, out: Array) -> bool:
    """Read one row into `out`, padded with zeros. False if a value is not finite or not exact."""
    if rows.storage != DENSE:
        if rows.storage == PACKED:
            return _expand_packed(rows, row, out)
        return _expand_sparse(rows, row, out)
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
    if rows.storage != DENSE:
        size = size >> 3 if rows.storage == PACKED else 1
    prefetch_span(rows.address + row * rows.row_stride, size)
