"""A matrix to be filled, and how its cells are written."""

from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import KernelMetric
from numbaknn._rows.rows import DENSE, Rows
from numbaknn._runtime.jit import formula, inline
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import poke, view
from numbaknn._simd.vectors import load, store

# Which cells are computed and stored. For a set with itself, a MIRRORED matrix copies its lower
# triangle from the upper. A CONDENSED one stores only the cells above the diagonal, row after row.
WHOLE, MIRRORED, CONDENSED = range(3)
_SHORT_VECTOR = 4


class Matrix(NamedTuple):
    """One matrix. `out` is float32 or float64, in any layout."""

    metric: KernelMetric
    queries: Rows
    train: Rows
    out: Rows


@inline
def cell_address(out: Rows, query: int, row: int) -> int:
    return out.address + query * out.row_stride + row * out.column_stride


@inline
def write_cell(out: Rows, query: int, row: int, value: float) -> None:
    if out.itemsize == 4:
        poke(cell_address(out, query, row), np.float32(value))
    else:
        poke(cell_address(out, query, row), np.float64(value))


@inline
def _write_as(out: Rows, address: int, values: Array, dtype: type) -> None:
    size, stride = values.size, out.column_stride
    if stride == out.itemsize and size >= _SHORT_VECTOR:
        cells = view(address, (size,), dtype)
        for place in range(0, size, _SHORT_VECTOR):
            at = np.uint64(min(place, size - _SHORT_VECTOR))  # The last may overlap the one before.
            store(cells, at, load(values, at, _SHORT_VECTOR))
    else:
        for place in range(size):
            poke(address + place * stride, dtype(values[np.uint64(place)]))


@inline
def write_cells(out: Rows, query: int, first_row: int, values: Array) -> None:
    """Write consecutive cells of one row."""
    if out.itemsize == 4:
        _write_as(out, cell_address(out, query, first_row), values, np.float32)
    else:
        _write_as(out, cell_address(out, query, first_row), values, np.float64)


@formula
def transposed(matrix: Matrix) -> Matrix:
    """The same cells with the two sides exchanged, for a symmetric metric."""
    metric, queries, train, out = matrix
    layout = out.column_stride, out.row_stride, out.kind, out.itemsize, 0, DENSE, 0, 0
    return Matrix(metric, train, queries, Rows(out.address, train.size, queries.size, *layout))


@formula
def condensed_row(out: Rows, size: int, query: int) -> Rows:
    """One row of the matrix of `size` rows that `out` holds condensed, for `cell_address`.

    Only its cells above the diagonal exist.
    """
    cells = query * (size - 1) - query * (query + 1) // 2 - 1
    return Rows(out.address + cells * out.column_stride, size, size, 0, *out[4:])
