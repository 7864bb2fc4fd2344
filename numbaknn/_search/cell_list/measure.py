"""Give the rows that a query has picked from the bins their reference distance."""

import math

import numpy as np

from numbaknn._metrics.metric import read_point, reference_distance
from numbaknn._metrics.sums import SAFE_SUM
from numbaknn._metrics.table import EUCLIDEAN, PERIODIC
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import stack_buffer, view
from numbaknn._search.cell_list.binning import Bins
from numbaknn._search.collect.collector import cutoff
from numbaknn._search.collect.filters import may_match
from numbaknn._search.collect.sorting import Pairs
from numbaknn._search.problem import Problem
from numbaknn._simd.widen import LANES

_TWO_POINTS = 2 * LANES


@inline
def _shortest_way(gap: float, period: float) -> float:
    gap = abs(gap)
    gap = min(abs(gap - period), gap)
    return min(abs(gap - period), gap)


@inline
def _measure_lengths(bins: Bins, centre: Array, picked: Array, found: Pairs, wraps: bool) -> bool:
    """The Euclidean reference, written out for three columns. False if a sum is not safe.

    Its kernel spends most of its time on the thirteen other lanes.
    """
    positions, order, periods, are_safe = bins.positions, bins.order, bins.lattice.periods, True
    given = bins.lattice.weights
    weights = (given[0], given[1], given[2]) if wraps else (1.0, 1.0, 1.0)
    origin, box = (centre[0], centre[1], centre[2]), (periods[0], periods[1], periods[2])
    for cell in range(picked.size):
        place = np.uint32(picked[cell])
        x, y = positions[0, place] - origin[0], positions[1, place] - origin[1]
        z = positions[2, place] - origin[2]
        if wraps:
            x, y, z = _shortest_way(x, box[0]), _shortest_way(y, box[1]), _shortest_way(z, box[2])
        squares = (weights[0] * x * x + weights[2] * z * z) + weights[1] * y * y
        if not SAFE_SUM < squares < math.inf:
            are_safe &= x == 0 and y == 0 and z == 0
        found.distances[cell], found.indices[cell] = math.sqrt(squares), order[place]
    return are_safe


@kernel
def _measure_any(problem: Problem, bins: Bins, query: int, picked: Array, found: Pairs) -> None:
    metric, points = problem.metric, view(stack_buffer(_TWO_POINTS), (2, LANES), np.float64)
    read_point(metric, problem.queries, query, points[0])
    for cell in range(picked.size):
        found.indices[cell] = row = bins.order[picked[cell]]
        read_point(metric, problem.train, row, points[1])
        found.distances[cell] = reference_distance(
            metric, points[0], points[1], problem.train.width
        )


@inline
def _keep_wanted(problem: Problem, query: int, found: Pairs, count: int) -> int:
    radius, filters, kept = cutoff(problem.collector, query), problem.filters, 0
    for cell in range(count):
        distance, row = found.distances[cell], found.indices[cell]
        found.distances[kept], found.indices[kept] = distance, row
        kept += distance <= radius and may_match(filters, query, row)
    return kept


@inline
def measure(
    problem: Problem, bins: Bins, query: int, centre: Array, picked: Array, found: Pairs
) -> int:
    """Put the wanted rows in `found`, and count them. `centre` is the query's position."""
    metric, is_done = problem.metric, False
    if metric.number == EUCLIDEAN:
        is_done = _measure_lengths(bins, centre, picked, found, False)
    elif metric.number == PERIODIC and metric.p == 2 and not metric.traits.square_factor:
        is_done = _measure_lengths(bins, centre, picked, found, True)
    if not is_done:
        _measure_any(problem, bins, query, picked, found)
    return _keep_wanted(problem, query, found, picked.size)
