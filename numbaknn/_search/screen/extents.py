"""Boxes around runs of projected rows, in their few leading directions.

Projected rows are in k-d order, so a run's box is small. Where those directions hold much of the
variance, as in images, most queries are too far from the box to need the tile at all.
"""

import math

import numpy as np

from numbaknn._encoding.codes import LEADING, Codes
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._search.screen.bounds import QueryTerms
from numbaknn._simd.vectors import (
    Vector,
    count_bits,
    first_bits,
    larger,
    largest,
    load,
    multiply_add,
    smallest,
    splat,
    store_compressed,
)
from numbaknn._simd.widen import LANES

RUN = 64  # The rows in one box. It is a whole number of panels.
# A run's extent is its least coordinates, its greatest, and then its rows' greatest margin.
_HIGH, _MARGIN, EXTENT_SIZE = LEADING, 2 * LEADING, 2 * LEADING + 1
_LANE_NUMBERS = np.arange(LANES, dtype=np.int32)


@kernel
def extend(extent: Array, group: Codes, margins: Array, is_first: bool) -> None:
    """Grow a run's extent around one vector of its rows."""
    for direction in range(LEADING):
        values = load(group.leading, (direction, 0), LANES)
        low = math.inf if is_first else extent[direction]
        high = -math.inf if is_first else extent[_HIGH + direction]
        extent[direction] = min(low, smallest(values))
        extent[_HIGH + direction] = max(high, largest(values))
    extent[_MARGIN] = max(0.0 if is_first else extent[_MARGIN], largest(load(margins, 0, LANES)))


@inline
def squared_gaps(extent: Array, queries: Codes, first: int) -> Vector:
    """From the box to each query in one vector of slots."""
    leading, squares = queries.leading, splat(np.float32(0), LANES)
    for direction in range(LEADING):
        values = load(leading, (direction, first), LANES)
        gap = larger(larger(extent[direction] - values, values - extent[_HIGH + direction]), 0)
        squares = multiply_add(gap, gap, squares)
    return squares


@inline
def out_of_reach(extent: Array, terms: QueryTerms, first: int, gaps: Vector, reach: float) -> int:
    """One bit for each query that wants no row in the box, and that none of those rows wants.

    A reach is twice a threshold with its margin. `reach` is the greatest among the rows.
    """
    forward = multiply_add(load(terms.reach, first, LANES), 0.5, extent[_MARGIN])
    radius = larger(load(terms.margin, first, LANES) + reach / 2, forward)
    return gaps > radius * radius


@inline
def append_slots(listed: Array, count: int, slots: range, chosen: int) -> int:
    """List those of the first LANES `slots` whose bit is set. Return the list's new length."""
    chosen &= first_bits(min(len(slots), LANES))
    store_compressed(listed, count, load(_LANE_NUMBERS, 0, LANES) + slots.start, chosen)
    return count + count_bits(chosen)
