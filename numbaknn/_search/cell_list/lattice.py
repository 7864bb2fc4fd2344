"""Where rows lie, and the bins that space is cut into.

Each axis is cut into equal steps without end, and step s falls in bin s % count. So a periodic
axis needs no special case, and far or sparse rows need no more bins than there are rows.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import (
    KernelMetric,
    coordinate_count,
    read_coordinates,
    read_point,
    stretch_for,
    to_length,
)
from numbaknn._metrics.table import PERIODIC
from numbaknn._metrics.weighted import weight_scale_and_period
from numbaknn._rows.rows import Rows
from numbaknn._runtime.jit import driver, entry_kernel, formula, inline
from numbaknn._runtime.memory import Array, allocate
from numbaknn._runtime.pointers import refer, stack_buffer, view
from numbaknn._search.collect.collector import radius_of
from numbaknn._search.problem import Problem
from numbaknn._simd.vectors import larger, load, smaller, splat, store
from numbaknn._simd.widen import LANES

AXES = 3
ROUNDING = 2.0**-40  # Far more than the relative error of any sum over three columns.
_FEW_ROUNDINGS = 2.0**-48
_FLOOR = 2.0**-500  # A smaller gap may have a square, and so a distance, of 0.
_LAST_STEP = 2.0**60
_FINEST = 2.0**-20  # The least step, as a share of the rows' extent.
_SAMPLE = 255
_BINS_PER_ROW = 2


class Lattice(NamedTuple):
    """One value for each axis. The bins of axis 0 are consecutive."""

    counts: Array
    densities: Array  # Steps in one unit of position.
    weights: Array  # Those of a periodic metric, and otherwise 1.
    scales: Array  # A gap between positions, times this, is a length.
    periods: Array  # Infinity if the axis does not wrap.


@formula
def axes_of(metric: KernelMetric, width: int) -> int:
    return width if metric.number == PERIODIC else coordinate_count(metric, width)


@formula
def positions_are_points(metric: KernelMetric) -> bool:
    return metric.number == PERIODIC or metric.kernels.embedding == 0


@inline
def read_position(metric: KernelMetric, rows: Rows, row: int, out: Array) -> float:
    """As `read_coordinates`, but a periodic row stays a point, within one period of 0."""
    if positions_are_points(metric):
        return 0.0 if read_point(metric, rows, row, out) else math.nan
    return read_coordinates(metric, rows, row, out)


@inline
def length_for(metric: KernelMetric, width: int, radius: float) -> float:
    """No two rows within `radius` have true positions that are farther apart than this."""
    return to_length(metric, radius, 1.0) * stretch_for(metric, width) * (1 + ROUNDING) + _FLOOR


@inline
def _step_at(steps: float) -> int:
    return math.floor(max(-_LAST_STEP, min(steps, _LAST_STEP)))


@inline
def bin_of(lattice: Lattice, position: Array) -> int:
    number = 0
    for axis in range(AXES - 1, -1, -1):
        step, count = _step_at(position[axis] * lattice.densities[axis]), lattice.counts[axis]
        number = number * count + (step if 0 <= step < count else step % count)
    return number


@inline
def bins_near(lattice: Lattice, axis: int, corners: Array, length: float) -> tuple[int, int]:
    """The first of the bins within `length` of a box along one axis, and how many. They wrap."""
    count, density = lattice.counts[axis], lattice.densities[axis]
    if count == 1:
        return 0, 1
    low, high, gap = corners[0, axis], corners[1, axis], length / lattice.scales[axis]
    gap += _FEW_ROUNDINGS * (abs(low) + abs(high) + gap)
    first, last = _step_at((low - gap) * density), _step_at((high + gap) * density)
    return first if 0 <= first < count else first % count, min(last - first + 1, count)


@formula
def wrapping_error(lattice: Lattice) -> float:
    """What a gap round the box can lose to rounding, here or in the reference, as a length."""
    error = 0.0
    for axis in range(AXES):
        if lattice.periods[axis] < math.inf:
            error += _FEW_ROUNDINGS * lattice.periods[axis] * lattice.scales[axis]
    return float(error)


@inline
def _median(values: Array) -> float:
    for value in values:
        below = 0
        for other in values:
            below += other < value
        if abs(2 * below - values.size) <= values.size // 4:
            return float(value)
    return float(values[values.size // 2])  # Many are equal.


@inline
def _typical_length(problem: Problem, pending: Array) -> float:
    radii = view(stack_buffer(LANES), (LANES,), np.float64)
    for place in range(LANES):
        radii[place] = radius_of(problem.collector.reach, pending[place * pending.size // LANES])
    return length_for(problem.metric, problem.train.width, _median(radii))


@inline
def _measure_extents(problem: Problem, chosen: Array, extents: Array) -> None:
    position = view(stack_buffer(LANES), (LANES,), np.float64)
    lows, highs = splat(math.inf, LANES), splat(-math.inf, LANES)
    for place in range(_SAMPLE + 1):
        row = place * ((chosen.size or problem.train.size) - 1) // _SAMPLE
        row = chosen[row] if chosen.size else row
        if read_position(problem.metric, problem.train, row, position) < math.inf:
            lanes = load(position, 0, LANES)
            lows, highs = smaller(lanes, lows), larger(lanes, highs)
    store(extents, 0, smaller(larger(highs - lows, 0), 1e300))


@inline
def _thin_out(counts: Array, most: int) -> None:
    """Counts with a common factor would fold rows along a diagonal onto a few bins."""
    if float(counts[0]) * counts[1] * counts[2] <= most:
        return
    while float(counts[0]) * counts[1] * counts[2] > most:
        axis = 0 if counts[0] > max(counts[1], counts[2]) else 1 if counts[1] > counts[2] else 2
        counts[axis] = counts[axis] * 7 // 8
    while math.gcd(counts[0], counts[1]) > 1:
        counts[1] -= 1
    while math.gcd(counts[0] * counts[1], counts[2]) > 1:
        counts[2] -= 1


@entry_kernel
def _fit(whole: Problem, chosen: Array, pending: Array, lattice: Lattice) -> None:
    """Only speed depends on these choices, so long as a period is a whole number of counts."""
    problem, (counts, densities, weights, scales, periods) = refer(whole), lattice
    length, extents = (
        _typical_length(problem, pending),
        view(stack_buffer(LANES), (LANES,), np.float64),
    )
    _measure_extents(problem, chosen, extents)
    for axis in range(AXES):
        weights[axis], scales[axis], periods[axis] = 1.0, 1.0, math.inf
        if problem.metric.number == PERIODIC and axis < problem.train.width:
            weights[axis], scales[axis], periods[axis] = weight_scale_and_period(
                problem.metric, axis
            )
        is_finite = periods[axis] < math.inf
        extent = periods[axis] if is_finite else 1.05 * extents[axis]
        step = max(length / scales[axis], _FINEST * extent, _FLOOR)
        densities[axis] = 1 / step
        counts[axis] = max(1, int(extent / step) + (not is_finite))
    _thin_out(counts, _BINS_PER_ROW * (chosen.size or problem.train.size))
    for axis in range(AXES):
        if periods[axis] < math.inf and counts[axis] > 1:
            folds = max(1.0, np.floor(periods[axis] * densities[axis] / counts[axis]))
            densities[axis] = folds * counts[axis] / periods[axis]


@driver
def lattice_for(problem: Problem, chosen: Array, pending: Array) -> Lattice:
    """For the chosen training rows, or for all if there are none."""
    reals = allocate((4, AXES), np.float64)
    lattice = Lattice(allocate((AXES,), np.int64), reals[0], reals[1], reals[2], reals[3])
    _fit(problem, chosen, pending, lattice)
    return lattice


@formula
def bin_count(lattice: Lattice) -> int:
    return int(lattice.counts[0] * lattice.counts[1] * lattice.counts[2])
