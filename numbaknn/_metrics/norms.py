"""Norms of the difference between two rows, and their inner product."""

import math

from numbaknn._metrics.across import Sums, across
from numbaknn._metrics.metric import LOWER_BOUND, KernelMetric, Traits, reference
from numbaknn._metrics.sums import (
    SAFE_SUM,
    euclidean_gap,
    largest_gap,
    safe_or_nan,
    squared_gap,
    sum_of_products,
)
from numbaknn._runtime.jit import formula, inline
from numbaknn._runtime.memory import Array
from numbaknn._simd.contract import GAP, LARGEST_GAP, SQUARED_GAP
from numbaknn._simd.vectors import Vector, absolute, load, splat, square_root, total
from numbaknn._simd.widen import LANES

_LARGEST_MULTIPLIED_POWER = 16
# For each kind of bound, with powers that are summed one by one, and with those summed in lanes.
_UNBOUNDED, _BY_1_NORM, _BY_2_NORM, _BY_LARGEST_GAP = (
    (traits._replace(sparse_lanes=1), traits._replace(sparse_lanes=LANES))
    for traits in (
        Traits(),
        Traits(LOWER_BOUND, GAP, bounding_norm=1.0),
        Traits(LOWER_BOUND, SQUARED_GAP, bounding_norm=2.0),
        Traits(LOWER_BOUND, LARGEST_GAP),
    )
)


@reference
def euclidean(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    return euclidean_gap(x, y)


@reference
def sqeuclidean(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    return squared_gap(x, y)


@inline
def _squared_gaps(metric: KernelMetric, column: int, x: Vector, y: Vector) -> Sums:
    return (x - y) * (x - y), (x - y) * (x - y)


@inline
def root_unless_squared(metric: KernelMetric, sums: Sums, width: int) -> Vector:
    squares = safe_or_nan(sums[0])
    return squares if metric.traits.square_factor else square_root(squares)


squares_across = across(_squared_gaps, root_unless_squared)


@reference
def inner_product(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    product = sum_of_products(x, y, 1.0)
    if not abs(product) < math.inf:
        product = sum_of_products(x, y, 2.0**-540) * 2.0**540 * 2.0**540
    return 0.0 - product


@reference
def manhattan(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    sums = splat(0.0, LANES)
    for column in range(0, x.size, LANES):
        sums += absolute(load(x, column, LANES) - load(y, column, LANES))
    return total(sums)


@inline
def _gaps(metric: KernelMetric, column: int, x: Vector, y: Vector) -> Sums:
    return absolute(x - y), absolute(x - y)


@inline
def _as_summed(metric: KernelMetric, sums: Sums, width: int) -> Vector:
    return sums[0]


manhattan_across = across(_gaps, _as_summed)


@reference
def chebyshev(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    return largest_gap(x, y)


@formula
def is_multiplied(p: float) -> bool:
    """Whether a p-th power is taken by multiplying."""
    return p <= _LARGEST_MULTIPLIED_POWER and p == int(p)


@inline
def _sum_of_powers(x: Array, y: Array, p: float, divisor: float) -> float:
    if is_multiplied(p):
        sums = splat(0.0, LANES)
        for column in range(0, x.size, LANES):
            power = gap = absolute(load(x, column, LANES) - load(y, column, LANES)) / divisor
            for _ in range(1, int(p)):
                power *= gap
            sums += power
        return total(sums)
    powers = 0.0
    for column in range(x.size):
        if x[column] != y[column]:
            powers += (abs(x[column] - y[column]) / divisor) ** p
    return powers


@reference
def minkowski(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    powers, scale = _sum_of_powers(x, y, metric.p, 1.0), 1.0
    if not SAFE_SUM < powers < math.inf:
        scale = largest_gap(x, y)
        powers = _sum_of_powers(x, y, metric.p, scale) if 0 < scale < math.inf else 1.0
    return powers ** (1 / metric.p) * scale


@formula
def minkowski_traits(p: float) -> Traits:
    """The nearest of the tile's three norms bounds a p-norm from below."""
    if p <= 0.01:  # A tiny p magnifies the rounding of the root.
        return _UNBOUNDED[0]
    both = _BY_1_NORM if p < 2 else _BY_2_NORM if p <= 8 else _BY_LARGEST_GAP
    return both[1] if is_multiplied(p) else both[0]
