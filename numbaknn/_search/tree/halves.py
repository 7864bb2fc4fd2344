"""Exchange points between two ranges of places, until one range has the lower values of a column.

Values are float32, and ranges are whole vectors. A place of the high range may hold no point. Its
values are then infinite, and it is left alone.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import (
    below_or,
    count_bits,
    larger,
    largest,
    load,
    splat,
    store_compressed,
)
from numbaknn._simd.widen import LANES

LARGEST_VALUE = 2.0**120
_LANE_NUMBERS = np.arange(LANES, dtype=np.int32)
_ALL_LANES = (1 << LANES) - 1
_MOST_STEPS = 64
_LEAST_DOUBT, _ROWS_PER_DOUBT = 2, 512  # So many points at the cut may end on either side of it.

Span = tuple[int, int]  # A start and a stop.
Band = tuple[float, float]  # The values from one to another, both included.


class Points(NamedTuple):
    """Points in the order that they have so far."""

    columns: Array
    order: Array  # The number of the point at each place.


@inline
def _just_above(value: float) -> float:
    return float(value + abs(value) * 2.0**-22 + 2.0**-126)


@inline
def _narrowed(values: Array, low: Span, high: Span, band: Band) -> Band:
    """A band, without the stretch at each end that holds no value."""
    bottoms = tops = splat(np.float32(-math.inf), LANES)  # The bottoms are negated.
    bottom_limit, top_limit = _just_above(-band[0]), _just_above(band[1])
    for start, stop in low, high:
        for place in range(start, stop, LANES):
            lanes = load(values, place, LANES)
            bottoms = larger(below_or(0 - lanes, bottom_limit, bottoms), bottoms)
            tops = larger(below_or(lanes, top_limit, tops), tops)
    return max(band[0], -largest(bottoms)), min(band[1], largest(tops))


@inline
def _count_below(values: Array, low: Span, high: Span, pivot: float) -> int:
    count = 0
    for start, stop in low, high:
        for place in range(start, stop, LANES):
            count += count_bits(load(values, place, LANES) < pivot)
    return count


@inline
def _band_at_cut(values: Array, low: Span, high: Span) -> Band:
    """A band of few or equal values. The low range has room for all below it, but none above."""
    floor, ceiling = _narrowed(values, low, high, (-LARGEST_VALUE, LARGEST_VALUE))
    below, wanted = 0, low[1] - low[0]
    within = wanted + high[1] - high[0]
    doubt = max(_LEAST_DOUBT, within // _ROWS_PER_DOUBT)
    for _ in range(_MOST_STEPS):
        # Interpolate, but lean to the middle, so that both ends of the band move.
        share = 0.1 + 0.8 * (wanted - below) / (within - below)
        pivot = float(np.float32(floor + (ceiling - floor) * share))
        if within - below <= doubt or not floor < pivot < ceiling:
            break
        count = _count_below(values, low, high, pivot)
        if count == wanted:
            return pivot, pivot
        is_stuck = not below < count < within
        floor, below = (pivot, count) if count < wanted else (floor, below)
        ceiling, within = (ceiling, within) if count < wanted else (pivot, count)
        if is_stuck:
            floor, ceiling = _narrowed(values, low, high, (floor, ceiling))
    return floor, ceiling


@inline
def _append(places: Array, count: int, first: int, lanes: int) -> int:
    store_compressed(places, count, load(_LANE_NUMBERS, 0, LANES) + first, lanes)
    return count + count_bits(lanes)


@inline
def _fill_up(values: Array, span: Span, band: Band, places: Array, count: int, wanted: int) -> int:
    """Lengthen a list of places with some whose values are in the band. Return its length."""
    place = span[0]
    while count < wanted and place < span[1]:
        lanes = load(values, place, LANES)
        outside = (lanes < band[0]) | (lanes > band[1])
        count, place = _append(places, count, place, outside ^ _ALL_LANES), place + LANES
    return count


@inline
def _exchange(cells: Array, rising: Array, sinking: Array, count: int) -> None:
    for pair in range(count):
        left, right = np.uint32(rising[np.uint64(pair)]), np.uint32(sinking[np.uint64(pair)])
        cells[left], cells[right] = cells[right], cells[left]


@kernel
def split(points: Points, column: int, low: Span, high: Span, lists: Array) -> None:
    """`lists` has two rows, each a vector longer than either range."""
    columns, values, rising, sinking = points.columns, points.columns[column], lists[0], lists[1]
    band, risers, sinkers = _band_at_cut(values, low, high), 0, 0
    for place in range(low[0], low[1], LANES):
        risers = _append(rising, risers, place, load(values, place, LANES) > band[1])
    for place in range(high[0], high[1], LANES):
        sinkers = _append(sinking, sinkers, place, load(values, place, LANES) < band[0])
    count = min(
        _fill_up(values, low, band, rising, risers, sinkers),
        _fill_up(values, high, band, sinking, sinkers, risers),
    )
    for other in range(len(columns)):
        _exchange(columns[other], rising, sinking, count)
    _exchange(points.order, rising, sinking, count)
