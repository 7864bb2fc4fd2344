"""The cells of some sparse queries against one row, from sums over the columns that they share.

A table lists the queries' values by column. Each nonzero of the row then adds a term to the queries
on its column's list. A cell that cancellation may have spoiled is not trusted. See
docs/guarantees.md.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics.cosine import normalise
from numbaknn._metrics.metric import KernelMetric
from numbaknn._metrics.sums import SAFE_SUM
from numbaknn._rows.nonzeros import Nonzeros, read_nonzeros
from numbaknn._rows.numbering import ABSENT, Numbering, add_key, number_of, slots_for
from numbaknn._rows.rows import Rows, padded
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._simd.contract import GAP, PRODUCT
from numbaknn._simd.vectors import (
    Vector,
    absolute,
    first_bits,
    lane_of,
    larger,
    load,
    lowest_bit,
    smaller,
    splat,
    square_root,
    store,
    total,
    without_lowest_bit,
)
from numbaknn._simd.widen import LANES

_FULL_FROM = 4  # A column's list has a place for every query once one in this many has a value.


class QueryTable(NamedTuple):
    """Some queries."""

    numbering: Numbering
    starts: Array  # Of each column's list, by its number.
    filled: Array  # The length of each list so far, while the table is built.
    slots: Array  # The query of each entry. A full list needs none.
    values: Array
    sizes: Array  # Each query's sum of squares, or for Manhattan of magnitudes.
    lengths: Array  # Each query's count of nonzeros.
    sums: Array  # Each query's, with one row. They are all zeros between rows.
    depth: int  # The columns in each of the reference distance's partial sums.


@formula
def carve_table(cursor: Cursor, queries: int, longest: int, width: int) -> QueryTable:
    columns = min(width, queries * longest)
    entries = min(_FULL_FROM * queries * longest, columns * padded(queries))
    slots = carve(cursor, (slots_for(2 * columns),), np.int32)  # Most look-ups find nothing.
    return QueryTable(
        Numbering(slots, carve(cursor, (columns + 1,), np.int64)),
        carve(cursor, (columns + 2,), np.uint32),
        carve(cursor, (columns + 1,), np.uint32),
        carve(cursor, (entries,), np.uint16),
        carve(cursor, (entries,), np.float64),
        carve(cursor, (padded(queries),), np.float64),
        carve(cursor, (padded(queries),), np.float64),
        carve(cursor, (padded(queries),), np.float64),
        padded(width) // LANES,
    )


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


@inline
def _lay_out_lists(table: QueryTable, rows: Rows, queries: range, query: Nonzeros) -> None:
    numbering, filled, full, end = table.numbering, table.filled, padded(len(queries)), 0
    numbering.keys[ABSENT] = filled[ABSENT] = 0
    for slot in range(numbering.slots.size):
        numbering.slots[slot] = ABSENT
    for row in queries:
        for place in range(read_nonzeros(rows, row, query)):
            known, number = numbering.keys[ABSENT], add_key(numbering, query.columns[place])
            filled[number] = 1 if number > known else filled[number] + 1
    for number in range(numbering.keys[ABSENT] + 1):
        count, table.starts[number], filled[number] = int(filled[number]), end, 0
        end += full if _FULL_FROM * count >= full else count
    table.starts[numbering.keys[ABSENT] + 1] = end
    for entry in range(end):
        table.values[entry] = 0


@kernel
def fill_table(
    metric: KernelMetric, table: QueryTable, rows: Rows, queries: range, query: Nonzeros
) -> None:
    """`query` is scratch memory."""
    _lay_out_lists(table, rows, queries, query)
    for slot in range(table.sums.size):
        table.sizes[slot] = table.lengths[slot] = table.sums[slot] = 0
    for slot, row in enumerate(queries):
        count = read_nonzeros(rows, row, query)
        table.sizes[slot], table.lengths[slot] = _to_point(metric, query, count), count
        for place in range(count):
            number = number_of(table.numbering, query.columns[place])
            start = int(table.starts[number])
            is_full = table.starts[number + 1] - start == padded(len(queries))
            entry = start + (slot if is_full else int(table.filled[number]))
            table.slots[entry], table.values[entry] = slot, query.values[place]
            table.filled[number] += 1


@inline
def _terms(values: Vector, value: float, takes_lesser: bool) -> Vector:
    """Nothing is fused, so the bits do not depend on which lists are full."""
    if takes_lesser:
        return larger(smaller(values * math.copysign(1.0, value), abs(value)), 0.0)
    return values * value


@inline
def _add_terms(table: QueryTable, full: int, row: Nonzeros, count: int, takes_lesser: bool) -> None:
    numbering = Numbering(table.numbering.slots, table.numbering.keys)
    starts, slots, values, sums = table.starts, table.slots, table.values, table.sums
    for place in range(count):
        number, value = number_of(numbering, row.columns[place]), row.values[place]
        start, stop = np.uint64(starts[number]), np.uint64(starts[number + 1])
        if stop - start == np.uint64(full):
            for slot in range(0, full, LANES):
                terms = _terms(load(values, np.int64(start) + slot, LANES), value, takes_lesser)
                store(sums, slot, load(sums, slot, LANES) + terms)
        else:
            for entry in range(start, stop):
                terms = _terms(load(values, entry, 1), value, takes_lesser)
                sums[slots[entry]] += lane_of(terms, 0)


@inline
def _roundings(lengths: Vector, count: int, depth: int) -> Vector:
    """In the reference distance, the two sizes and the shared sum."""
    in_reference = 2 * (smaller(lengths, depth) + min(count, depth))
    return in_reference + (lengths + count) * (1 / LANES) + smaller(lengths, count) + 64


@kernel
def write_trusted(
    metric: KernelMetric, table: QueryTable, row: Nonzeros, count: int, tolerance: float, out: Array
) -> bool:
    """Write the distances from a row to the queries, or NaN. Tell whether all are accurate."""
    size, queries, doubtful = _to_point(metric, row, count), out.size, 0
    operation, has_unit_points = metric.traits.operation, metric.traits.has_unit_points
    has_root = operation != GAP and not metric.traits.square_factor
    if operation == GAP:
        _add_terms(table, padded(queries), row, count, True)
    else:
        _add_terms(table, padded(queries), row, count, False)
    own_sums, own_sizes, lengths, depth = table.sums, table.sizes, table.lengths, table.depth
    for slot in range(0, queries, LANES):
        sums, sizes = load(own_sums, slot, LANES), load(own_sizes, slot, LANES) + size
        store(own_sums, slot, splat(0.0, LANES))
        error = _roundings(load(lengths, slot, LANES), count, depth) * 2.0**-53 * sizes + SAFE_SUM
        gaps = sizes if operation == PRODUCT else sizes - 2 * sums
        if operation == PRODUCT:
            store(out, slot, 0.0 - sums)
        elif has_unit_points:  # Zero rows, whose sizes add up to 0, are never trusted.
            store(out, slot, smaller(1 - sums, 2.0))
        else:
            store(out, slot, square_root(gaps) if has_root else gaps)
        lanes = ~(gaps * tolerance > error) & first_bits(min(LANES, queries - slot))
        doubtful |= lanes
        while lanes:
            out[slot + lowest_bit(lanes)], lanes = math.nan, without_lowest_bit(lanes)
    return doubtful == 0
