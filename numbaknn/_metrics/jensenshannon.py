"""Jensen-Shannon distance, between rows that are scaled to sum to 1."""

import math

from numbaknn._metrics.logarithm import logarithm, polynomial
from numbaknn._metrics.metric import Metric, reference, transform
from numbaknn._metrics.sums import RESCALE
from numbaknn._runtime.jit import inline
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import Vector, absolute, below_or, larger, load, splat, store, total
from numbaknn._simd.widen import LANES

_FARTHEST = math.sqrt(math.log(2))
_ZERO_ROW = -1.0  # The first value of the point that stands for a row of zeros.
_SERIES = tuple(1 / (k * (2 * k - 1)) for k in range(1, 9))
_SERIES_LIMIT = 1 / 8


@inline
def _sum_of(row: Array, scale: float) -> float:
    sums = splat(0.0, LANES)
    for column in range(0, row.size, LANES):
        sums += load(row, column, LANES) * scale
    return total(sums)


@transform
def to_shares(metric: Metric, row: Array, width: int) -> None:
    scale = 1.0 if _sum_of(row, 1.0) < math.inf else 1 / RESCALE
    whole = _sum_of(row, scale)
    if whole == 0:
        row[0] = _ZERO_ROW
        return
    for column in range(0, row.size, LANES):
        store(row, column, load(row, column, LANES) * scale / whole)


@inline
def _divergence(t: Vector) -> Vector:
    """(1 + t) log(1 + t) + (1 - t) log(1 - t). Its terms cancel near 0, where a series serves."""
    by_logarithms = (1 + t) * logarithm(1 + t) + (1 - t) * logarithm(1 - t)
    small = below_or(t, _SERIES_LIMIT, math.nan)
    by_series = small * small * polynomial(small * small, _SERIES)
    return below_or(by_series, math.inf, by_logarithms)


@reference
def jensenshannon(metric: Metric, x: Array, y: Array, width: int) -> float:
    if x[0] == _ZERO_ROW or y[0] == _ZERO_ROW:
        return 0.0 if x[0] == y[0] else _FARTHEST
    sums = splat(0.0, LANES)
    for column in range(0, x.size, LANES):
        left, right = load(x, column, LANES), load(y, column, LANES)
        sums += (left + right) * _divergence(larger(absolute(left - right) / (left + right), 0.0))
    return min(math.sqrt(total(sums)) / 2, _FARTHEST)
