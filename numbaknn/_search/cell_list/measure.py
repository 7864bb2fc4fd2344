"""Give the rows that a query has picked from the bins their reference distance."""

import math

import numpy as np

from numbaknn._metrics.metric import KernelMetric, read_point, reference_distance
from numbaknn._metrics.sums import SAFE_SUM
from numbaknn._metrics.table import EUCLIDEAN, PERIODIC
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import stack_buffer, view
from numbaknn._search.cell_list.binning import Bins
from numbaknn._search.collect.collector import cutoff, first_wanted
from numbaknn._search.collect.filters import Filters, may_match
from numbaknn._search.collect.sorting import Pairs
from numbaknn._search.problem import Problem
from numbaknn._simd.widen import LANES

_UNSAFE = -1
_TWO_POINTS = 2 * LANES


@inline
def _shortest_way(gap: float, period: float) -> float:
    gap = abs(gap)
    gap = min(abs(gap - period), gap)
    return min(abs(gap - period), gap)


@inline
def _measure_lengths(
    bins: Bins, ball: tuple[float, ...], picked: Array, found: Pairs, wraps: bool
) -> int:
    """The Euclidean reference, written out for three columns. _UNSAFE if a sum is not safe.

    Its kernel spends most of its time on the thirteen other lanes.
    """
    positions, order, given, periods = (
        bins.positions,
        bins.order,
        bins.lattice.weights,
        bins.lattice.periods,
    )
    weights = (given[0], given[1], given[2]) if wraps else (1.0, 1.0, 1.0)
    box, (distances, indices), near = (
        (periods[0], periods[1], periods[2]),
        (found.distances, found.indices),
        np.uint64(0),
    )
    for cell in range(picked.size):
        place = np.uint32(picked[cell])
        x, y = positions[0, place] - ball[0], positions[1, place] - ball[1]
        z = positions[2, place] - ball[2]
        if wraps:
            x, y, z = _shortest_way(x, box[0]), _shortest_way(y, box[1]), _shortest_way(z, box[2])
        squares = (weights[0] * x * x + weights[2] * z * z) + weights[1] * y * y
        if not SAFE_SUM < squares < math.inf and (x != 0 or y != 0 or z != 0):
            return _UNSAFE
        distances[near] = distance = math.sqrt(squares)
        indices[near] = order[place]
        near += np.uint64(distance <= ball[3])
    return int(np.int64(near))


@kernel
def _measure_any(problem: Problem, bins: Bins, query: int, picked: Array, found: Pairs) -> int:
    metric, points = problem.metric, view(stack_buffer(_TWO_POINTS), (2, LANES), np.float64)
    radius, near = cutoff(problem.collector, query), 0
    read_point(metric, problem.queries, query, points[0])
    for cell in range(picked.size):
        found.indices[near] = row = bins.order[picked[cell]]
        read_point(metric, problem.train, row, points[1])
        distance = reference_distance(metric, points[0], points[1], problem.train.width)
        found.distances[near] = distance
        near += distance <= radius
    return near


@inline
def _keep_matches(filters: Filters, query: int, found: Pairs, count: int) -> int:
    kept = 0
    for cell in range(count):
        found.distances[kept], found.indices[kept] = found.distances[cell], found.indices[cell]
        kept += may_match(filters, query, found.indices[kept])
    return kept


@inline
def is_euclidean(metric: KernelMetric) -> bool:
    """With or without a box."""
    is_periodic = metric.number == PERIODIC and metric.p == 2 and not metric.traits.square_factor
    return metric.number == EUCLIDEAN or is_periodic


@inline
def is_filtered(problem: Problem, query: int) -> bool:
    """Whether a query may be barred from some binned row that it wants."""
    filters = problem.filters
    wants_own_row = filters.own_row + query >= first_wanted(problem.collector, query)
    return filters.groups.address != 0 or wants_own_row


@inline
def measure(
    problem: Problem, bins: Bins, query: int, centre: Array, picked: Array, found: Pairs
) -> int:
    """Put the wanted rows in `found`, and count them. `centre` is the query's position."""
    metric, filters, collector, near = problem.metric, problem.filters, problem.collector, _UNSAFE
    ball = centre[0], centre[1], centre[2], cutoff(collector, query)
    if metric.number == EUCLIDEAN:
        near = _measure_lengths(bins, ball, picked, found, False)
    elif is_euclidean(metric):
        near = _measure_lengths(bins, ball, picked, found, True)
    if near == _UNSAFE:
        near = _measure_any(problem, bins, query, picked, found)
    return _keep_matches(filters, query, found, near) if is_filtered(problem, query) else near
