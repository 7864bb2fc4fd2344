"""Read only the nonzero values of a row of any kind, in memory that does not follow its width."""

from typing import NamedTuple

import numpy as np

from numbaknn._rows.rows import PACKED, SPARSE, Rows, column_of, first_entry, read_entries, read_row
from numbaknn._runtime.arenas import Cursor, carve, cursor_at
from numbaknn._runtime.jit import entry_kernel, formula, inline, kernel
from numbaknn._runtime.memory import Array, prefetch_span
from numbaknn._runtime.pointers import refer, stack_buffer, view
from numbaknn._simd.vectors import splat, store
from numbaknn._simd.widen import LANES

END = np.iinfo(np.int64).max  # The column after a row's last, which ends a merge.

_PIECE = 256  # Stored values that are read at once.


class Nonzeros(NamedTuple):
    """Room for one row. Its columns are followed by END, and its values by a vector of zeros."""

    columns: Array
    values: Array


class NonzeroLimits(NamedTuple):
    """Upper bounds on the nonzeros of some rows."""

    total: int
    longest: int  # In one row. For sparse rows, stored zeros count too.
    deepest: int  # In one lane of one row. Column c is in lane c % LANES.


@formula
def carve_nonzeros(cursor: Cursor, longest: int) -> Nonzeros:
    size = longest + _PIECE + LANES
    return Nonzeros(carve(cursor, (size,), np.int64), carve(cursor, (size,), np.float64))


@inline
def _stored(rows: Rows, row: int) -> int:
    is_sparse = rows.storage == SPARSE
    return first_entry(rows, row + 1) - first_entry(rows, row) if is_sparse else rows.width


@inline
def _read_piece(rows: Rows, row: int, first: int, out: Nonzeros, count: int) -> int:
    """Append the nonzeros among a row's stored values from `first`, and return the new count."""
    size, (columns, values) = min(_PIECE, _stored(rows, row) - first), (out.columns, out.values)
    piece, is_sparse = values[count:], rows.storage == SPARSE
    if is_sparse:
        first += first_entry(rows, row)
        read_entries(rows, first, size, piece)
    else:
        skipped = (first >> 3 if rows.storage == PACKED else first) * rows.column_stride
        layout = rows.row_stride, rows.column_stride, rows.kind, rows.itemsize, rows.swapped
        part = Rows(rows.address + skipped, rows.size, size, *layout, rows.storage, 0, 0)
        read_row(refer(part), row, piece)
    for place in range(size):
        value, cell = piece[place], np.uint64(count)  # Unsigned indices are not tested for < 0.
        columns[cell] = column_of(rows, first + place) if is_sparse else first + place
        values[cell] = value
        count += value != 0
    return count


@kernel
def read_nonzeros(rows: Rows, row: int, out: Nonzeros) -> int:
    """Read a row whose values have been checked, and count its nonzeros."""
    count = 0
    for first in range(0, _stored(rows, row), _PIECE):
        count = _read_piece(rows, row, first, out, count)
    out.columns[count] = END
    store(out.values, count, splat(0.0, LANES))
    return count


@inline
def prefetch_entries(rows: Rows, row: int) -> None:
    """Start to fetch a sparse row that will soon be read."""
    first, count = first_entry(rows, row), min(_stored(rows, row), _PIECE)
    prefetch_span(rows.values + first * rows.itemsize, count * rows.itemsize)
    prefetch_span(rows.columns + first * rows.column_stride, count * rows.column_stride)


@kernel
def _count_by_lane(rows: Rows, row: int) -> tuple[int, int]:
    """A row's nonzeros, and the most in one lane."""
    piece = refer(carve_nonzeros(cursor_at(stack_buffer(1024)), 0))
    depths, length, depth = view(stack_buffer(LANES), (LANES,), np.int64), 0, 0
    store(depths, 0, splat(0, LANES))
    for first in range(0, _stored(rows, row), _PIECE):
        for place in range(_read_piece(rows, row, first, piece, 0)):
            lane = piece.columns[place] % LANES
            depths[lane] += 1
            length, depth = length + 1, max(depth, depths[lane])
    return length, depth


@entry_kernel
def extent_of(rows: Rows) -> NonzeroLimits:
    table, total, longest, deepest = refer(rows), 0, 0, 0
    for row in range(rows.size):
        length = depth = _stored(table, row)
        if length > max(_PIECE, deepest):
            nonzeros, depth = _count_by_lane(table, row)
            length = length if rows.storage == SPARSE else nonzeros
        total, longest, deepest = total + length, max(longest, length), max(deepest, depth)
    return NonzeroLimits(total, longest, deepest)


@entry_kernel
def count_entries(rows: Rows) -> int:
    """How many values sparse rows store."""
    return first_entry(refer(rows), rows.size) - first_entry(refer(rows), 0)
