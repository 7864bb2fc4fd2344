"""Boxes around projected panels, in their few leading directions.

Projected rows are in k-d order, so a panel's box is small. Where those directions hold much of the
variance, as in images, most queries are too far from the box to need the tile at all.
"""

import math

import numpy as np

from numbaknn._encoding.codes import LEADING, Codes
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import (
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

# A panel's extent is its least coordinates, its greatest, and then its rows' greatest margin.
_HIGH, _MARGIN, EXTENT_SIZE = LEADING, 2 * LEADING, 2 * LEADING + 1
_LANE_NUMBERS = np.arange(LANES, dtype=np.int32)


@kernel
def extend(extent: Array, group: Codes, margins: Array, is_first: bool) -> None:
    """Grow a panel's extent around one vector of its rows."""
    for direction in range(LEADING):
        values = load(group.leading, (direction, 0), LANES)
        low = math.inf if is_first else extent[direction]
        high = -math.inf if is_first else extent[_HIGH + direction]
        extent[direction] = min(low, smallest(values))
        extent[_HIGH + direction] = max(high, largest(values))
    extent[_MARGIN] = max(0.0 if is_first else extent[_MARGIN], largest(load(margins, 0, LANES)))


@inline
def remoteness(extent: Array, queries: Codes, slot: int) -> float:
    """A rough, finite measure of how far a panel is from one query."""
    squares = 0.0
    for direction in range(LEADING):
        middle = (extent[direction] + extent[_HIGH + direction]) / 2
        squares += (middle - queries.leading[direction, slot]) ** 2
    return squares


@kernel
def list_near_queries(extent: Array, queries: Codes, reach: Array, count: int, slots: Array) -> int:
    """List the queries that may want a row of this panel, and count them.

    `reach` is twice each query's threshold with its margin.
    """
    listed = 0
    for first in range(0, count, LANES):
        squares = splat(np.float32(0), LANES)
        for direction in range(LEADING):
            values = load(queries.leading, (direction, first), LANES)
            gap = larger(larger(extent[direction] - values, values - extent[_HIGH + direction]), 0)
            squares = multiply_add(gap, gap, squares)
        radius = multiply_add(load(reach, first, LANES), 0.5, extent[_MARGIN])
        near = ~(squares > radius * radius) & first_bits(min(count - first, LANES))
        store_compressed(slots, listed, load(_LANE_NUMBERS, 0, LANES) + first, near)
        listed += count_bits(near)
    return listed
