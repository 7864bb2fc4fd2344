"""The reference distance of two sparse rows, in a time that follows their nonzeros.

The columns where either row is nonzero are gathered into two short dense rows, and the metric's
ordinary kernels run on those. Each column keeps its lane and its order in that lane, and adding a
zero is exact. So every partial sum, and the distance, has the bits of the dense form's.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import KernelMetric, reference_distance
from numbaknn._rows.nonzeros import (
    END,
    NonzeroLimits,
    Nonzeros,
    carve_nonzeros,
    count_entries,
    read_nonzeros,
)
from numbaknn._rows.rows import SPARSE, Rows, padded
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.indirect import call_at
from numbaknn._runtime.jit import driver, formula, inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, stack_buffer, view
from numbaknn._simd.contract import LARGEST_GAP
from numbaknn._simd.vectors import splat, store
from numbaknn._simd.widen import LANES

# Rows with a larger share of nonzeros are faster in their dense form, unless that is very wide.
_DENSEST_FOR_SUMS, _DENSEST_FOR_UNIONS, _WIDEST_DENSE = 1 / 8, 1 / 50, 1 << 14


class Union(NamedTuple):
    """Scratch memory for one query and one row at a time."""

    query: Nonzeros
    row: Nonzeros
    x: Array  # The two short rows. They are all zeros between pairs.
    y: Array


@formula
def sums_shared_columns(metric: KernelMetric) -> bool:
    """Whether a distance follows from each row's own size and one sum over their shared columns."""
    traits = metric.traits
    is_sum = traits.is_length and traits.operation != LARGEST_GAP
    return is_sum and traits.sparse_lanes > 0


@driver
def is_worth_merging(metric: KernelMetric, rows: Rows) -> bool:
    """Whether to work on these rows' nonzeros, rather than on their dense form."""
    if rows.storage != SPARSE or not metric.traits.sparse_lanes:
        return False
    densest = _DENSEST_FOR_SUMS if sums_shared_columns(metric) else _DENSEST_FOR_UNIONS
    return rows.width > _WIDEST_DENSE or count_entries(rows) < densest * rows.size * rows.width


@formula
def carve_union(cursor: Cursor, queries: NonzeroLimits, train: NonzeroLimits) -> Union:
    """Call `clear_union` before its first use."""
    size = LANES * (queries.deepest + train.deepest + 1)
    return Union(
        carve_nonzeros(cursor, queries.longest),
        carve_nonzeros(cursor, max(queries.longest, train.longest)),
        carve(cursor, (size,), np.float64),
        carve(cursor, (size,), np.float64),
    )


@inline
def clear_union(union: Union, size: int) -> None:
    for column in range(0, size, LANES):
        store(union.x, column, splat(0.0, LANES))
        store(union.y, column, splat(0.0, LANES))


@inline
def _gather(union: Union, lanes: int) -> int:
    """Fill the short rows, and return their width."""
    # Values are chosen by masking their bits, since LLVM chooses between floats by a branch.
    x_columns, x_values, x = (
        union.query.columns,
        union.query.values.view(np.int64),
        union.x.view(np.int64),
    )
    y_columns, y_values, y = (
        union.row.columns,
        union.row.values.view(np.int64),
        union.y.view(np.int64),
    )
    cells, width = view(stack_buffer(LANES), (LANES,), np.uint64), 1
    for first in range(lanes):
        cells[first] = first
    left = right = np.uint64(0)
    while min(x_columns[left], y_columns[right]) != END:
        column = min(x_columns[left], y_columns[right])
        in_x, in_y = x_columns[left] == column, y_columns[right] == column
        lane = np.uint64(column & lanes - 1)
        cell, cells[lane] = cells[lane], cells[lane] + np.uint64(lanes)
        x[cell], y[cell] = x_values[left] & -np.int64(in_x), y_values[right] & -np.int64(in_y)
        left, right = left + np.uint64(in_x), right + np.uint64(in_y)
        width = max(width, int(np.int64(cell)) + 1)
    return padded(width)


@kernel
def distance_to(metric: KernelMetric, union: Union, rows: Rows, row: int) -> float:
    """From the query that has been read into `union`, to one of `rows`."""
    read_nonzeros(rows, row, union.row)
    width = _gather(union, metric.traits.sparse_lanes)
    if metric.kernels.transform:
        for point in union.x, union.y:
            arguments = address_in(metric), address_in(point), width
            call_at(metric.kernels.transform, np.int64, arguments)
    distance = reference_distance(metric, union.x, union.y, width)
    clear_union(union, width)
    return distance
