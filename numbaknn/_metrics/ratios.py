"""Bray-Curtis and Canberra, which compare differences with the sizes of the values. 0 / 0 is 0."""

import math

from numbaknn._metrics.metric import Metric, reference
from numbaknn._runtime.jit import inline
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import absolute, larger, largest, load, splat, total
from numbaknn._simd.widen import LANES

_SHRINK = 2.0**-64  # After which no sum of values overflows.


@inline
def _gaps_and_sizes(x: Array, y: Array, scale: float) -> tuple[float, float]:
    gaps = sizes = splat(0.0, LANES)
    for column in range(0, x.size, LANES):
        left, right = load(x, column, LANES) * scale, load(y, column, LANES) * scale
        gaps, sizes = gaps + absolute(left - right), sizes + absolute(left + right)
    return total(gaps), total(sizes)


@reference
def braycurtis(metric: Metric, x: Array, y: Array, width: int) -> float:
    gaps, sizes = _gaps_and_sizes(x, y, 1.0)
    if gaps + sizes == math.inf:
        gaps, sizes = _gaps_and_sizes(x, y, _SHRINK)
    return gaps / sizes if gaps else 0.0


@inline
def _ratios_and_largest_size(x: Array, y: Array, scale: float) -> tuple[float, float]:
    ratios = tops = splat(0.0, LANES)
    for column in range(0, x.size, LANES):
        left, right = load(x, column, LANES) * scale, load(y, column, LANES) * scale
        sizes = absolute(left) + absolute(right)
        ratios, tops = ratios + larger(absolute(left - right) / sizes, 0.0), larger(tops, sizes)
    return total(ratios), largest(tops)


@reference
def canberra(metric: Metric, x: Array, y: Array, width: int) -> float:
    ratios, top = _ratios_and_largest_size(x, y, 1.0)
    return ratios if top < math.inf else _ratios_and_largest_size(x, y, 0.5)[0]
