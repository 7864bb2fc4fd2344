"""Scores, which rise as distances fall, and the bounds on them. See docs/guarantees.md.

    cosine, inner product    x.y
    Euclidean                x.y - size(y) / 2                     size = sum of squares
    Manhattan                sum of min(|x|, |y|) - size(y) / 2    size = sum of magnitudes

Manhattan's sum is over the columns where the signs agree. Jaccard, Dice and Sokal-Sneath take the
cosine of their rows of ones, which is at least Dice's similarity. A value is stored as a key, which
tells its column and sign, and a positive code. The computed score is an upper bound.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics.cosine import normalise
from numbaknn._metrics.metric import KernelMetric, to_length
from numbaknn._metrics.union import sums_shared_columns
from numbaknn._metrics.yes_or_no import DICE, JACCARD
from numbaknn._rows.nonzeros import Nonzeros
from numbaknn._rows.rows import padded
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._simd.contract import GAP, PRODUCT

SLACK = 2.0**-20  # Covers a few float32 roundings.

_LEAST_CODE, MOST_CODE = 2.0**-50, 2.0**40  # So float32 neither underflows nor overflows.
_UNDERFLOW = 2.0**-110
_HIGHEST_FLOOR = 2.0**120
MOST_TERMS = 1 << 21


class Coded(NamedTuple):
    """What `encode` found in a row."""

    size: float  # NaN for a row that is too large to bound, which is then never ruled out.
    has_tiny: bool  # Whether some code was raised to the least.


class ScoreScale(NamedTuple):
    """How one query's scores relate to its distances."""

    size: float
    unit: float  # What the rows were scaled by.
    own_unit: float  # What the query was scaled by.
    error: float  # Of a float32 sum, as a share of its terms' magnitudes.
    excess: float  # How far small codes can raise a score, or infinity if it has no lower bound.
    is_never_negative: bool  # Whether no row is farther than one that shares no column.


@formula
def has_scores(metric: KernelMetric) -> bool:
    traits = metric.traits
    return sums_shared_columns(metric) or (traits.fraction != 0 and traits.sparse_lanes > 0)


@formula
def scores_angles(metric: KernelMetric) -> bool:
    return metric.traits.has_unit_points or metric.traits.fraction != 0


@inline
def takes_minima(metric: KernelMetric) -> bool:
    return metric.traits.operation == GAP


@inline
def is_bare_product(metric: KernelMetric) -> bool:
    return scores_angles(metric) or metric.traits.operation == PRODUCT


@inline
def size_weight(metric: KernelMetric) -> np.float32:
    return np.float32(0 if is_bare_product(metric) else (1 - SLACK) / 2)


@inline
def key_of(column: int, value: float) -> int:
    """The key of the other sign is `key ^ 1`."""
    return 2 * column + (value < 0)


@inline
def as_scored(metric: KernelMetric, row: Nonzeros, count: int, width: int) -> int:
    """Give a row the values that are scored, and count them.

    Zero rows are at an angle of 0 to each other, as if they shared one more column.
    """
    for place in range(count if metric.traits.fraction else 0):
        row.values[place] = 1.0
    if count or not scores_angles(metric):
        return count
    row.columns[0], row.values[0] = width, 1.0
    return 1


@formula
def unit_for(exponent: int) -> float:
    """Within this range, no pair that is bounded has a reference distance that leaves float64's."""
    return math.ldexp(1.0, max(-300, min(-exponent, 300)))


@inline
def unit_of_row(values: Array) -> float:
    top = 0.0
    for value in values:
        top = max(top, abs(value))
    return unit_for(math.frexp(top)[1])


@kernel
def encode(metric: KernelMetric, row: Nonzeros, count: int, unit: float) -> Coded:
    """Replace columns by keys, and values by codes."""
    columns, values = row.columns, row.values
    for place in range(count):
        columns[place] = key_of(columns[place], values[place])
    if scores_angles(metric):
        normalise(values[: padded(count)])
    size, least, most, is_gap = 0.0, 1.0, 0.0, takes_minima(metric)
    for place in range(count):
        code = abs(values[place]) * unit
        size += code if is_gap else code * code
        least, most = min(least, code), max(most, code)
        values[place] = max(_LEAST_CODE, min(code, MOST_CODE))
    is_bounded = most <= MOST_CODE and count <= MOST_TERMS
    return Coded(size if is_bounded else math.nan, least < _LEAST_CODE)


@inline
def sum_error(terms: int) -> float:
    return (min(terms, MOST_TERMS) + 8) * 2.0**-23


@inline
def excess_of(terms: int) -> float:
    return (terms + 1) * 4 * _LEAST_CODE


@inline
def lower_bound(scorer: ScoreScale, score: float, size: float) -> float:
    """A row whose computed score is at most this is strictly farther than the row given."""
    return score - 4 * scorer.error * (scorer.size + size) - scorer.excess


@inline
def _least_cosine(metric: KernelMetric, distance: float) -> float:
    fraction, near = metric.traits.fraction, 1 - distance
    if not fraction or fraction == DICE or near <= 0:
        return near
    return near / (near + distance * (0.5 if fraction == JACCARD else 0.25))


@inline
def floor_for(metric: KernelMetric, scorer: ScoreScale, distance: float, wins_ties: bool) -> float:
    """No row is wanted whose computed score is at most this, given the cutoff `distance`.

    It may be NaN, which rules nothing out.
    """
    traits = metric.traits
    if not wins_ties and distance == 0 and not traits.can_be_negative:
        return math.inf
    if math.isnan(scorer.size):
        return math.nan
    if scores_angles(metric):
        return 0.0 if distance == 1 and not wins_ties else _least_cosine(metric, distance) - SLACK
    if traits.operation == PRODUCT:
        score = -distance * scorer.unit * scorer.own_unit
        slack = 0.0 if distance == 0 and not wins_ties else SLACK * abs(score) + _UNDERFLOW
        return min(score - slack, _HIGHEST_FLOOR)
    length = to_length(metric, distance, scorer.unit)
    size = length if takes_minima(metric) else length * length
    return (scorer.size - size) / 2 - scorer.error * (scorer.size + size) - _UNDERFLOW
