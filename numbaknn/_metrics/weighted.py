"""Norms of a difference whose columns have weights, or wrap round a periodic box, or both."""

import math

import numpy as np

from numbaknn._metrics.across import Sums, across
from numbaknn._metrics.metric import (
    BOTH_BOUNDS,
    KernelMetric,
    Traits,
    embedding,
    reference,
    transform,
)
from numbaknn._metrics.norms import is_multiplied, root_unless_squared
from numbaknn._metrics.sums import SAFE_SUM, euclidean_norm
from numbaknn._rows.rows import padded
from numbaknn._runtime.jit import driver, inline
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import stack_buffer, view
from numbaknn._simd.contract import GAP
from numbaknn._simd.vectors import (
    Vector,
    absolute,
    larger,
    largest,
    load,
    smaller,
    splat,
    store,
    total,
)
from numbaknn._simd.widen import LANES

# The parameters are three padded rows. A column's scale is the p-th root of its weight, and its
# period is infinite if it does not wrap. A single block of lanes stands for rows of any width.
_WEIGHTS, _SCALES, _PERIODS = range(3)
_PER_COLUMN = Traits._fields.index("coordinates_per_column")
_AFTER_PER_COLUMN = _PER_COLUMN + 1


def lay_out(weights: Array, scales: Array, periods: Array) -> Array:
    """The parameters, from three rows of one width."""
    table = np.zeros((3, padded(len(weights))))
    table[_PERIODS] = math.inf
    table[:, : len(weights)] = weights, scales, periods
    return table.ravel()


@inline
def weight_scale_and_period(metric: KernelMetric, column: int) -> tuple[float, float, float]:
    """Of one of the first LANES columns."""
    values, size = metric.parameters, metric.parameters.size // 3
    return values[column], values[size + column], values[2 * size + column]


@inline
def _place(metric: KernelMetric, row: int, column: int) -> int:
    size = metric.parameters.size // 3
    return row * size + min(column, size - LANES)


@inline
def _lanes(metric: KernelMetric, row: int, column: int) -> Vector:
    return load(metric.parameters, _place(metric, row, column), LANES)


@inline
def _value(metric: KernelMetric, row: int, column: int) -> float:
    place = _place(metric, row, column & -LANES) + (column & LANES - 1)
    return float(metric.parameters[np.uint64(place)])


@inline
def scaled_period(metric: KernelMetric, column: int) -> float:
    """How far it is round a column of coordinates that are not bent."""
    return _value(metric, _PERIODS, column) * _value(metric, _SCALES, column)


@inline
def _gaps(metric: KernelMetric, x: Array, y: Array, column: int, wraps: bool) -> Vector:
    gaps = absolute(load(x, column, LANES) - load(y, column, LANES))
    if wraps:  # Points are less than two periods apart.
        periods = _lanes(metric, _PERIODS, column)
        gaps = smaller(absolute(gaps - periods), gaps)
        gaps = smaller(absolute(gaps - periods), gaps)
    return gaps


@inline
def _by_largest_gap(metric: KernelMetric, x: Array, y: Array, wraps: bool) -> float:
    """The norm, from gaps that are scaled to at most 1, so that no power leaves the range."""
    tops, powers = splat(0.0, LANES), 0.0
    for column in range(0, x.size, LANES):
        tops = larger(_gaps(metric, x, y, column, wraps) * _lanes(metric, _SCALES, column), tops)
    top, p = largest(tops), metric.p
    if not 0 < top < math.inf or p == math.inf:
        return top
    shares = view(stack_buffer(LANES), (LANES,), np.float64)
    for column in range(0, x.size, LANES):
        gaps = _gaps(metric, x, y, column, wraps) * _lanes(metric, _SCALES, column)
        store(shares, 0, gaps / top)
        for share in shares:
            if share > 0:
                powers += share * share if p == 2 else share**p
    return top * (math.sqrt(powers) if p == 2 else powers ** (1 / p))


@inline
def _sum_of_powers(metric: KernelMetric, x: Array, y: Array, p: int, wraps: bool) -> float:
    sums = splat(0.0, LANES)
    for column in range(0, x.size, LANES):
        terms, gaps = _lanes(metric, _WEIGHTS, column), _gaps(metric, x, y, column, wraps)
        for _ in range(p):
            terms *= gaps
        sums += terms
    return total(sums)


@inline
def _norm(metric: KernelMetric, x: Array, y: Array, wraps: bool) -> float:
    p, is_squared = metric.p, metric.traits.square_factor != 0
    if p == 2:
        squares = _sum_of_powers(metric, x, y, 2, wraps)
        if SAFE_SUM < squares < math.inf:
            return squares if is_squared else math.sqrt(squares)
    elif is_multiplied(p):
        powers = _sum_of_powers(metric, x, y, int(p), wraps)
        if SAFE_SUM < powers < math.inf:
            return powers if p == 1 else powers ** (1 / p)
    norm = _by_largest_gap(metric, x, y, wraps)
    return norm * norm if is_squared else norm


@reference
def weighted_norm(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    return _norm(metric, x, y, False)


@inline
def _weighted_squares(metric: KernelMetric, column: int, x: Vector, y: Vector) -> Sums:
    squares = metric.parameters[np.uint64(column)] * (x - y) * (x - y)
    return squares, squares


squares_across = across(_weighted_squares, root_unless_squared)  # For p = 2, and a weight a column.


@reference
def periodic_norm(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    return _norm(metric, x, y, True)


@embedding
def to_scaled_columns(metric: KernelMetric, point: Array, width: int) -> float:
    for column in range(0, point.size, LANES):
        store(point, column, load(point, column, LANES) * _lanes(metric, _SCALES, column))
    to_tile_norm = math.sqrt(width) if metric.traits.operation == GAP else 1.0
    return 2.0**-51 * to_tile_norm * euclidean_norm(point)


@transform
def to_one_period(metric: KernelMetric, row: Array, width: int) -> None:
    """Take whole periods off. That is exact, since the sign is kept."""
    for start in range(0, width, LANES):
        if _lanes(metric, _PERIODS, start) <= absolute(load(row, start, LANES)):
            for column in range(start, min(start + LANES, width)):
                row[column] = np.fmod(row[column], _value(metric, _PERIODS, column))


@embedding
def to_squares(metric: KernelMetric, point: Array, width: int) -> float:
    """Bend each column into the outline of a square. No chord is longer than the way round.

    Under `without_bends` a column is only brought to within one period above 0.
    """
    error, bends = 0.0, metric.traits.coordinates_per_column == 2
    for column in range(2 * width, point.size):
        point[column] = 0
    for column in range(width):
        period, scale = _value(metric, _PERIODS, column), _value(metric, _SCALES, column)
        if period < math.inf:
            way, side = point[column] + (period if point[column] < 0 else 0.0), period / 4
            along = min(way, side) - min(max(way - 2 * side, 0.0), side) if bends else way
            up = min(max(way - side, 0.0), side) - max(way - 3 * side, 0.0)
            error += 2.0**-49 * period * scale
        else:
            along, up = point[column], 0.0
            error += 2.0**-52 * abs(along * scale)
        point[column] = along * scale
        if bends:
            point[width + column] = up * scale
    return error


@driver
def without_bends(metric: KernelMetric) -> KernelMetric:
    """A periodic metric for a strategy that takes each gap the shorter way round by itself."""
    old, is_tile_norm = metric.traits, metric.p == 1 or metric.p == 2 or metric.p == math.inf
    bound = BOTH_BOUNDS if is_tile_norm else old.bound
    traits = Traits(bound, *old[1:_PER_COLUMN], 1, *old[_AFTER_PER_COLUMN:])  # type: ignore[call-arg, arg-type]
    return KernelMetric(metric.number, metric.kernels, traits, *metric[3:])
