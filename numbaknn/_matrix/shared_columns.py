"""The cells of a few sparse queries against one row, from sums over the columns that they share.

A table holds the queries' values by column, one query a lane. Each nonzero of the row then adds a
vector of terms. A cell that cancellation may have spoiled is not trusted. See docs/guarantees.md.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._metrics.cosine import normalise
from numbaknn._metrics.metric import KernelMetric
from numbaknn._metrics.sums import SAFE_SUM
from numbaknn._rows.nonzeros import Nonzeros
from numbaknn._rows.numbering import ABSENT, Numbering, add_key, number_of, slots_for
from numbaknn._rows.rows import padded
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._simd.contract import GAP, PRODUCT
from numbaknn._simd.vectors import (
    absolute,
    larger,
    load,
    multiply_add,
    smaller,
    splat,
    square_root,
    store,
    total,
)
from numbaknn._simd.widen import LANES

BLOCK = 32  # The most queries in one table.


class QueryTable(NamedTuple):
    """Some queries."""

    numbering: Numbering
    values: Array  # By a column's number and the query.
    sizes: Array  # Each query's sum of squares, or for Manhattan of magnitudes.
    lengths: Array  # Each query's count of nonzeros.


@formula
def carve_table(cursor: Cursor, columns: int) -> QueryTable:
    slots = carve(cursor, (slots_for(2 * columns),), np.int32)  # Most look-ups find nothing.
    return QueryTable(
        Numbering(slots, carve(cursor, (columns + 1,), np.int64)),
        carve(cursor, (columns + 1, BLOCK), np.float64),
        carve(cursor, (BLOCK,), np.float64),
        carve(cursor, (BLOCK,), np.float64),
    )


@inline
def clear_table(table: QueryTable) -> None:
    table.numbering.keys[ABSENT] = 0
    for slot in range(table.numbering.slots.size):
        table.numbering.slots[slot] = ABSENT
    zeros = splat(0.0, BLOCK)
    store(table.values, (ABSENT, 0), zeros)
    store(table.sizes, 0, zeros)
    store(table.lengths, 0, zeros)


@inline
def _to_point(metric: KernelMetric, row: Nonzeros, count: int) -> float:
    """Transform a row as the metric does, and return its size."""
    values, sums = row.values[: padded(count)], splat(0.0, LANES)
    if metric.traits.has_unit_points:
        normalise(values)
        return 1.0 if count else 0.0
    for place in range(0, values.size, LANES):
        part = load(values, place, LANES)
        sums += absolute(part) if metric.traits.operation == GAP else part * part
    return total(sums)


@kernel
def add_query(
    metric: KernelMetric, table: QueryTable, slot: int, query: Nonzeros, count: int
) -> None:
    table.sizes[slot], table.lengths[slot] = _to_point(metric, query, count), count
    for place in range(count):
        known = table.numbering.keys[ABSENT]
        number = add_key(table.numbering, query.columns[place])
        if number > known:
            store(table.values, (number, 0), splat(0.0, BLOCK))
        table.values[number, slot] = query.values[place]


@kernel
def trusted_cells(
    metric: KernelMetric, table: QueryTable, row: Nonzeros, count: int, tolerance: float, out: Array
) -> int:
    """Write the distances from a row to BLOCK queries, and set a bit for each that is accurate."""
    traits, size, sums = metric.traits, _to_point(metric, row, count), splat(0.0, BLOCK)
    for place in range(count):
        number, value = number_of(table.numbering, row.columns[place]), row.values[place]
        values = load(table.values, (number, 0), BLOCK)
        if traits.operation == GAP:
            sums += larger(smaller(values * np.sign(value), abs(value)), 0.0)
        else:
            sums = multiply_add(values, value, sums)
    sizes = load(table.sizes, 0, BLOCK) + size
    error = (3 * (load(table.lengths, 0, BLOCK) + count) + 64) * 2.0**-53 * sizes + SAFE_SUM
    gaps = sizes - 2 * sums
    if traits.operation == PRODUCT:
        store(out, 0, 0.0 - sums)
        return int(sizes * tolerance > error)
    if traits.has_unit_points:  # Zero rows, whose sizes add up to 0, are never trusted.
        store(out, 0, smaller(1 - sums, 2.0))
    else:
        store(
            out, 0, gaps if traits.square_factor or traits.operation == GAP else square_root(gaps)
        )
    return int(gaps * tolerance > error)
