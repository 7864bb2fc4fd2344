"""The step of a direct pass: reference distances from a block of queries to a strip of rows."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics.across import WIDEST
from numbaknn._metrics.metric import (
    KernelMetric,
    distances_across,
    read_point,
    reference_distance,
    reference_distances,
)
from numbaknn._rows.rows import Rows, padded
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._simd.widen import LANES

LONG_STRIP = 128
_ROOMY_BUDGET = 1 << 20
_FEWEST_QUERIES, _FEWEST_ROWS = 6, 3  # That repay putting the rows into lanes.


class Strip(NamedTuple):
    """Scratch memory for `measure_strip`."""

    points: Array  # Of the queries.
    rows: Array  # The numbers of the strip's rows.
    batch: Array  # The points of a few of them.
    distances: Array  # One row for each query.


@formula
def strip_length(budget: int) -> int:
    return LONG_STRIP if budget >= _ROOMY_BUDGET else LANES


@formula
def carve_strip(cursor: Cursor, queries: int, width: int, length: int) -> Strip:
    batch = LANES if length > LANES and width <= WIDEST else 1
    return Strip(
        carve(cursor, (queries, padded(width)), np.float64),
        carve(cursor, (length,), np.int64),
        carve(cursor, (batch, padded(width)), np.float64),
        carve(cursor, (queries, length), np.float64),
    )


@inline
def _measure_batch(metric: KernelMetric, strip: Strip, first: int, count: int, width: int) -> None:
    points, batch, distances = strip.points, strip.batch[:count], strip.distances
    if not (metric.kernels.across and len(points) >= _FEWEST_QUERIES and count >= _FEWEST_ROWS):
        for slot in range(len(points)):
            reference_distances(metric, points[slot], batch, width, distances[slot, first:])
    elif distances_across(metric, points, batch, width, distances[:, first:]):
        for slot in range(len(points)):
            for place in range(count):
                if math.isnan(distances[slot, first + place]):
                    distance = reference_distance(metric, points[slot], batch[place], width)
                    distances[slot, first + place] = distance


@kernel
def measure_strip(metric: KernelMetric, train: Rows, strip: Strip, size: int) -> bool:
    """Fill in the distances to the strip's first `size` rows. False if one holds a bad value."""
    for first in range(0, size, len(strip.batch)):
        count = min(len(strip.batch), size - first)
        for place in range(count):
            if not read_point(metric, train, strip.rows[first + place], strip.batch[place]):
                return False
        _measure_batch(metric, strip, first, count, train.width)
    return True
