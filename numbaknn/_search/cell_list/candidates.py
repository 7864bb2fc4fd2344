"""The rows round a group of queries, copied side by side in float32 for a quick test.

They are measured from a corner of the group, so float32 has enough bits at any offset, and a
periodic row is moved once to its image that is nearest to the group.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import formula, inline
from numbaknn._runtime.memory import Array
from numbaknn._search.cell_list.binning import Bins
from numbaknn._search.cell_list.lattice import AXES, Lattice
from numbaknn._simd.vectors import (
    Vector,
    count_bits,
    first_bits,
    load,
    multiply_add,
    nearest_integer,
    splat,
    store,
    store_compressed,
)
from numbaknn._simd.widen import LANES

CAPACITY = 256  # Candidates are tested once there are this many.
ROOM = CAPACITY + 2 * LANES
_ROUNDING = 2.0**-20  # Of float32, on a length of at most 2.
_WIDEST = 1e300
IN_DOUBT = -1


class Frame(NamedTuple):
    """An offset is (position - origin) * gain, on each axis."""

    origin: Array
    gains: Array
    turns: Array  # The inverse of the period, or 0.


class NearbyPoints(NamedTuple):
    """Lists of one length."""

    offsets: Array  # By axis.
    rows: Array
    places: Array  # In the bins.
    lanes: Array  # The numbers from 0, in one vector.


@formula
def carve_frame(cursor: Cursor) -> Frame:
    return Frame(
        carve(cursor, (AXES,), np.float64),
        carve(cursor, (AXES,), np.float64),
        carve(cursor, (AXES,), np.float64),
    )


@formula
def carve_candidates(cursor: Cursor) -> NearbyPoints:
    return NearbyPoints(
        carve(cursor, (AXES, ROOM), np.float32),
        carve(cursor, (ROOM,), np.int32),
        carve(cursor, (ROOM,), np.int32),
        carve(cursor, (LANES,), np.int32),
    )


@inline
def set_frame(frame: Frame, lattice: Lattice, corners: Array, length: float) -> float:
    """Fit a frame to the rows within `length` of a box. Return the offset for a length of 1."""
    size = length
    for axis in range(AXES):
        size += (corners[1, axis] - corners[0, axis]) * lattice.scales[axis]
    unit = 1 / size
    for axis in range(AXES):
        scale, period = lattice.scales[axis], lattice.periods[axis]
        reach = corners[1, axis] - corners[0, axis] + length / scale
        # Where the group's queries may be nearest to different images of a row, ignore the axis.
        counts = 2.01 * reach < min(period, _WIDEST) and scale * unit < _WIDEST
        frame.origin[axis], frame.gains[axis] = corners[0, axis], scale * unit if counts else 0.0
        frame.turns[axis] = 1 / period
    return unit


@inline
def add_vector(lists: NearbyPoints, count: int, frame: Frame, bins: Bins, place: int) -> None:
    """Copy a vector of rows to the end of the lists."""
    for axis in range(AXES):
        gaps, turn = (
            load(bins.positions, (axis, place), LANES) - frame.origin[axis],
            frame.turns[axis],
        )
        if turn:
            gaps -= nearest_integer(gaps * turn) * bins.lattice.periods[axis]
        store(lists.offsets, (axis, count), gaps * frame.gains[axis])
    store(lists.rows, count, load(bins.order, place, LANES))
    store(lists.places, count, load(lists.lanes, 0, LANES) + place)


@inline
def end_lists(lists: NearbyPoints, count: int) -> None:
    store(lists.offsets, (0, count), splat(np.float32(math.inf), LANES))
    store(lists.rows, count, splat(np.int32(-1), LANES))


@inline
def offset_of(frame: Frame, position: Array) -> tuple[float, float, float]:
    """For a position in the frame's box."""
    origin, gains = frame.origin, frame.gains
    x, y, z = position[0] - origin[0], position[1] - origin[1], position[2] - origin[2]
    return x * gains[0], y * gains[1], z * gains[2]


@inline
def _squares(offsets: Array, first: int, ball: tuple[float, ...]) -> Vector:
    x = load(offsets, (0, first), LANES) - ball[0]
    y = load(offsets, (1, first), LANES) - ball[1]
    z = load(offsets, (2, first), LANES) - ball[2]
    return multiply_add(x, x, multiply_add(y, y, z * z))


@inline
def keeps_all_axes(frame: Frame) -> bool:
    return min(frame.gains[0], frame.gains[1], frame.gains[2]) > 1 / _WIDEST


@inline
def count_near(
    lists: NearbyPoints, count: int, ball: tuple[float, ...], inner: float, earliest: int
) -> tuple[int, int]:
    """As `pick_near`, with no list. IN_DOUBT unless all in the ball are surely within `inner`."""
    offsets, rows, size, inside, doubts = lists.offsets, lists.rows, 0, 0, 0
    limit, sure = (ball[3] + _ROUNDING) ** 2, (inner - _ROUNDING) * abs(inner - _ROUNDING)
    for first in range(0, count, LANES):
        squares = _squares(offsets, first, ball)
        lanes = squares < sure
        doubts |= ~(lanes | (squares > limit))
        size += count_bits(lanes & (load(rows, first, LANES) > earliest - 1))
        inside += count_bits(lanes)
    return IN_DOUBT if doubts & first_bits(LANES) else size, inside


@inline
def pick_near(
    lists: NearbyPoints, count: int, ball: tuple[float, ...], earliest: int, picked: Array
) -> tuple[int, int]:
    """Pick the places of the rows from `earliest` on that may be in a ball, (x, y, z, radius).

    Return how many were picked, and how many there are in the ball. A NaN keeps its row.
    """
    offsets, rows, places, size, inside = lists.offsets, lists.rows, lists.places, 0, 0
    limit = (ball[3] + _ROUNDING) ** 2
    for first in range(0, count, LANES):
        outside = _squares(offsets, first, ball) > limit
        lanes = (load(rows, first, LANES) > earliest - 1) & ~outside
        store_compressed(picked, size, load(places, first, LANES), lanes)
        size, inside = size + count_bits(lanes), inside + LANES - count_bits(outside)
    return size, inside
