"""The rows that a screen has not ruled out for a query, each with bounds on its length."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._simd.targets import PANEL
from numbaknn._simd.vectors import (
    Vector,
    below_or,
    count_bits,
    first_bits,
    larger,
    largest,
    load,
    smaller,
    smallest,
    splat,
    store,
    store_compressed,
)
from numbaknn._simd.widen import LANES

_BISECTIONS = 14


class Candidates(NamedTuple):
    """One list for each query of a block."""

    counts: Array
    rows: Array
    lower: Array
    upper: Array  # Where a screen has no upper bound, this only ranks the rows.


@formula
def list_length(capacity: int) -> int:
    """A list below its capacity can take a whole panel, and a vector is written past its end."""
    return (capacity + PANEL + 2 * LANES) & -LANES | LANES


@formula
def carve_candidates(cursor: Cursor, queries: int, capacity: int) -> Candidates:
    shape = queries, list_length(capacity)
    return Candidates(
        carve(cursor, (queries,), np.int64),
        carve(cursor, shape, np.int32),
        carve(cursor, shape, np.float32),
        carve(cursor, shape, np.float32),
    )


@inline
def append(
    lists: Candidates, slot: int, bits: int, rows: Vector, lower: Vector, upper: Vector
) -> None:
    """Add the lanes whose bit is set."""
    count = lists.counts[slot]
    store_compressed(lists.rows, (slot, count), rows, bits)
    store_compressed(lists.lower, (slot, count), lower, bits)
    store_compressed(lists.upper, (slot, count), upper, bits)
    lists.counts[slot] = count + count_bits(bits)


@inline
def append_one(lists: Candidates, slot: int, row: int, lower: float, upper: float) -> None:
    cell = slot, lists.counts[slot]
    lists.rows[cell], lists.lower[cell], lists.upper[cell] = row, lower, upper
    lists.counts[slot] += 1


@inline
def _present(count: int, start: int) -> int:
    return first_bits(min(count - start, LANES))


@kernel
def upper_bound_on(lists: Candidates, slot: int, wanted: int) -> float:
    """A value that `wanted` of the upper bounds, and few more, are at or below. Else infinity."""
    count, upper = lists.counts[slot], lists.upper[slot]
    if count < wanted:
        return math.inf
    lows = splat(np.float32(math.inf), LANES)
    store(upper, count, lows)
    highs, finite = lows * -1, 0
    for start in range(0, count, LANES):
        values = load(upper, start, LANES)
        lows, highs = smaller(values, lows), larger(below_or(values, math.inf, highs), highs)
        finite += count_bits(values < math.inf)
    low, high = smallest(lows), largest(highs)
    if finite < wanted:
        return math.inf
    if wanted == 1:
        return low
    most = wanted + 2 + wanted // 16
    for _ in range(_BISECTIONS):
        middle, below = (low + high) * np.float32(0.5), 0
        for start in range(0, count, LANES):
            below += count_bits(load(upper, start, LANES) <= middle)
        low, high = (low, middle) if below >= wanted else (middle, high)
        if wanted <= below <= most or low == high:
            break
    return high


@inline
def pick(lists: Candidates, slot: int, cut: float, picked: Array) -> int:
    """Copy out the rows whose upper bound is at most `cut`, and count them."""
    count, size = lists.counts[slot], 0
    for start in range(0, count, LANES):
        bits = (load(lists.upper, (slot, start), LANES) <= cut) & _present(count, start)
        store_compressed(picked, size, load(lists.rows, (slot, start), LANES), bits)
        size += count_bits(bits)
    return size


@kernel
def prune(lists: Candidates, slot: int, cut: float, threshold: float) -> None:
    """Drop the rows that `pick` takes at `cut`, and those proven to be beyond `threshold`."""
    count, lists.counts[slot] = lists.counts[slot], 0
    for start in range(0, count, LANES):
        cell = slot, start
        lower, upper = load(lists.lower, cell, LANES), load(lists.upper, cell, LANES)
        bits = ~((upper <= cut) | (lower > threshold)) & _present(count, start)
        append(lists, slot, bits, load(lists.rows, cell, LANES), lower, upper)
