"""The reference distance of one pair, cheap enough for the inside of a user's loop."""

import math

import numpy as np

from numbaknn._matrix.sparse import measure_sparse_pairs
from numbaknn._metrics.metric import KernelMetric, read_point, reference_distance
from numbaknn._rows.rows import Rows, padded
from numbaknn._rows.values import check_values, refuse_values
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, entry_kernel, kernel
from numbaknn._runtime.memory import Array, address_of, allocate, keep_alive
from numbaknn._runtime.pointers import refer, stack_buffer, view

STACK_CELLS = 2048


@kernel
def measure_pair(metric: KernelMetric, x: Rows, y: Rows, buffer: int) -> float:
    """NaN for a bad value. `buffer` is the address of room for both rows, or 0 for the stack."""
    points = view(buffer or stack_buffer(STACK_CELLS), (2, padded(x.width)), np.float64)
    if read_point(metric, x, 0, points[0]) and read_point(metric, y, 0, points[1]):
        return reference_distance(metric, points[0], points[1], x.width)
    return math.nan


@entry_kernel
def _measure(metric: KernelMetric, x: Rows, y: Rows, buffer: int) -> float:
    return measure_pair(refer(metric), refer(x), refer(y), buffer)


@driver
def pair_distance(metric: KernelMetric, x: Rows, y: Rows, is_sparse: bool | None) -> float:
    if is_sparse is not None and metric.traits.sparse_lanes:
        return float(measure_sparse_pairs(metric, x, y, ("x", "y"))[0])
    if 2 * x.width <= STACK_CELLS:
        distance = _measure(metric, x, y, 0)
    else:
        buffer = allocate((2, padded(x.width)), np.float64)
        distance = _measure(metric, x, y, address_of(buffer))
        keep_alive(buffer)
    if math.isnan(distance):
        check_values(x, "x", metric.traits.domain)
        check_values(y, "y", metric.traits.domain)
        raise InputError("metric raised an error or returned NaN for this pair of rows")
    return distance


@entry_kernel
def _write_own(
    metric: KernelMetric, rows: Rows, point: Array, distances: Array, indices: Array
) -> bool:
    measure, table, good = refer(metric), refer(rows), True
    for row in range(rows.size):
        read_point(measure, table, row, point)
        distances[row, 0], indices[row, 0] = (
            reference_distance(measure, point, point, rows.width),
            row,
        )
        good &= not math.isnan(distances[row, 0])
    return good


@driver
def fill_own_distances(
    metric: KernelMetric, rows: Rows, distances: Array, indices: Array, is_sparse: bool | None
) -> None:
    """Put each row, and its distance from itself, in the first column."""
    if is_sparse is not None and metric.traits.sparse_lanes:
        distances[:, 0] = measure_sparse_pairs(metric, rows, rows, ("X", "X"))
        indices[:, 0] = np.arange(rows.size)
    elif not _write_own(
        metric, rows, allocate((padded(rows.width),), np.float64), distances, indices
    ):
        refuse_values(rows, rows, metric.traits.domain)
