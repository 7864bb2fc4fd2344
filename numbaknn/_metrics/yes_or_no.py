"""The yes-or-no metrics, each a fraction made of four counts of columns.

A value other than zero is a yes. Only Hamming's distance compares the values themselves.
"""

from typing import Any, NamedTuple

from numbaknn._metrics.metric import KernelMetric, reference
from numbaknn._runtime.jit import inline
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import count_bits, load
from numbaknn._simd.widen import LANES

HAMMING, JACCARD, DICE, ROGERS_TANIMOTO, RUSSELL_RAO, SOKAL_SNEATH, YULE = range(1, 8)


class Counts(NamedTuple):
    """The columns of a pair by who says yes, as floats or as vectors of floats."""

    both: Any
    only_x: Any
    only_y: Any
    neither: Any


@inline
def counts_from(both: Any, in_x: Any, in_y: Any, width: int) -> Counts:
    return Counts(both, in_x - both, in_y - both, both + width - in_x - in_y)


@inline
def as_fraction(metric: KernelMetric, counts: Counts) -> tuple[Any, Any]:
    """A numerator and a denominator, where 0 / 0 stands for 0.

    No fraction rises with `both` or `neither`, and none falls with the other two counts. The
    search of bit planes relies on that.
    """
    both, only_x, only_y, neither = counts
    fraction, unequal = metric.traits.fraction, only_x + only_y
    if fraction == HAMMING:
        return unequal, unequal + both + neither
    if fraction == JACCARD:
        return unequal, unequal + both
    if fraction == DICE:
        return unequal, unequal + 2 * both
    if fraction == ROGERS_TANIMOTO:
        return 2 * unequal, 2 * unequal + both + neither
    if fraction == RUSSELL_RAO:
        return unequal + neither, unequal + neither + both
    if fraction == SOKAL_SNEATH:
        return 2 * unequal, 2 * unequal + both
    return 2 * only_x * only_y, only_x * only_y + both * neither


@inline
def distance_from(metric: KernelMetric, counts: Counts) -> float:
    numerator, denominator = as_fraction(metric, counts)
    return float(numerator / max(denominator, 1.0))


@reference
def from_counts(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    if metric.traits.fraction == HAMMING:
        unequal = float(x.size)
        for column in range(0, x.size, LANES):
            unequal -= count_bits(load(x, column, LANES) == load(y, column, LANES))
        return distance_from(metric, Counts(0.0, unequal, 0.0, width - unequal))
    both = in_x = in_y = x.size
    for column in range(0, x.size, LANES):
        x_noes, y_noes = load(x, column, LANES) == 0, load(y, column, LANES) == 0
        both -= count_bits(x_noes | y_noes)
        in_x, in_y = in_x - count_bits(x_noes), in_y - count_bits(y_noes)
    return distance_from(metric, counts_from(float(both), in_x, in_y, width))
