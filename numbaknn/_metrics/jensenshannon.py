"""Jensen-Shannon distance, between rows that are scaled to sum to 1."""

import math

from numbaknn._metrics.across import Sums, across, totals_of, zero_for_nan
from numbaknn._metrics.logarithm import logarithm, polynomial
from numbaknn._metrics.metric import KernelMetric, reference, transform
from numbaknn._metrics.sums import RESCALE
from numbaknn._runtime.jit import inline
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import (
    Vector,
    absolute,
    below_or,
    load,
    multiply_add,
    smaller,
    splat,
    square_root,
    store,
    total,
)
from numbaknn._simd.widen import LANES

_FARTHEST = math.sqrt(math.log(2))
_SERIES = tuple(1 / (k * (2 * k - 1)) for k in range(1, 9))
_SERIES_LIMIT = 1 / 8


@inline
def _sum_of(row: Array, scale: float) -> float:
    sums = splat(0.0, LANES)
    for column in range(0, row.size, LANES):
        sums += load(row, column, LANES) * scale
    return total(sums)


@transform
def to_shares(metric: KernelMetric, row: Array, width: int) -> None:
    """A row of zeros becomes a point of NaN."""
    scale = 1.0 if _sum_of(row, 1.0) < math.inf else 1 / RESCALE
    whole = _sum_of(row, scale)
    for column in range(0, row.size, LANES):
        store(row, column, load(row, column, LANES) * scale / whole)


@inline
def _divergences(metric: KernelMetric, column: int, x: Vector, y: Vector) -> Sums:
    """Four times what each column adds to the divergence.

    The logarithms cancel where the values are near, so a series serves there.
    """
    t = absolute(x - y) / (x + y)
    t = zero_for_nan(t, t)
    by_logarithms = multiply_add(1 + t, logarithm(1 + t), (1 - t) * logarithm(1 - t))
    small = below_or(t, _SERIES_LIMIT, math.nan)
    by_series = small * small * polynomial(small * small, _SERIES)
    terms = (x + y) * below_or(by_series, math.inf, by_logarithms)
    return terms, terms


_total_divergence = totals_of(_divergences)


@reference
def jensenshannon(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    if math.isnan(x[0] + y[0]):
        return 0.0 if math.isnan(x[0]) and math.isnan(y[0]) else _FARTHEST
    return min(math.sqrt(_total_divergence(metric, x, y, 1.0)[0]) / 2, _FARTHEST)


@inline
def _root(metric: KernelMetric, sums: Sums, width: int) -> Vector:
    return smaller(_FARTHEST, square_root(sums[0]) / 2)


jensenshannon_across = across(_divergences, _root)
