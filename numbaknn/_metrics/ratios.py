"""Bray-Curtis and Canberra, which compare differences with the sizes of the values. 0 / 0 is 0."""

import math

from numbaknn._metrics.across import LANES_FOR_TWO_SUMS, Sums, across, totals_of, zero_for_nan
from numbaknn._metrics.metric import KernelMetric, reference
from numbaknn._runtime.jit import inline
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import Vector, absolute

_SHRINK = 2.0**-64  # After which no sum of values overflows.


@inline
def _gaps_and_sizes(metric: KernelMetric, column: int, x: Vector, y: Vector) -> Sums:
    return absolute(x - y), absolute(x + y)


@inline
def _ratios_and_sizes(metric: KernelMetric, column: int, x: Vector, y: Vector) -> Sums:
    sizes = absolute(x) + absolute(y)
    ratios = absolute(x - y) / sizes
    return zero_for_nan(ratios, ratios), sizes


_total_gaps_and_sizes = totals_of(_gaps_and_sizes)
_total_ratios_and_sizes = totals_of(_ratios_and_sizes)


@reference
def braycurtis(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    gaps, sizes = _total_gaps_and_sizes(metric, x, y, 1.0)
    if gaps + sizes == math.inf:
        gaps, sizes = _total_gaps_and_sizes(metric, x, y, _SHRINK)
    return gaps / sizes if gaps else 0.0


@reference
def canberra(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    ratios, sizes = _total_ratios_and_sizes(metric, x, y, 1.0)
    return ratios if sizes < math.inf else _total_ratios_and_sizes(metric, x, y, 0.5)[0]


@inline
def _quotient(metric: KernelMetric, sums: Sums, width: int) -> Vector:
    return sums[0] / sums[1] + 0 * (sums[0] + sums[1])  # NaN after an overflow.


@inline
def _sum_of_ratios(metric: KernelMetric, sums: Sums, width: int) -> Vector:
    return sums[0] + 0 * sums[1]  # NaN after an overflow.


braycurtis_across = across(_gaps_and_sizes, _quotient, LANES_FOR_TWO_SUMS)
canberra_across = across(_ratios_and_sizes, _sum_of_ratios, LANES_FOR_TWO_SUMS)
