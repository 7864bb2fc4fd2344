"""Euclidean distance over the columns that both rows have, scaled up to the full width."""

import math

from numbaknn._metrics.across import LANES_FOR_TWO_SUMS, Sums, across, zero_for_nan
from numbaknn._metrics.metric import KernelMetric, reference
from numbaknn._metrics.sums import RESCALE, SAFE_SUM, safe_or_nan
from numbaknn._runtime.jit import inline
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import Vector, count_bits, load, splat, square_root, total
from numbaknn._simd.widen import LANES


@inline
def _scaled_up_squares(x: Array, y: Array, width: int, scale: float) -> float:
    """NaN if the rows have no column in common."""
    sums, shared = splat(0.0, LANES), width - x.size  # The padding will be counted as shared.
    for column in range(0, x.size, LANES):
        gaps = (load(x, column, LANES) - load(y, column, LANES)) * scale
        sums, shared = sums + zero_for_nan(gaps * gaps, gaps), shared + count_bits(gaps == gaps)
    return total(sums) * (width / shared)


@reference
def nan_euclidean(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    squares = _scaled_up_squares(x, y, width, 1.0)
    if SAFE_SUM < squares < math.inf:
        return math.sqrt(squares)
    if math.isnan(squares):
        return math.inf
    scale = RESCALE if squares < 1 else 1 / RESCALE
    return math.sqrt(_scaled_up_squares(x, y, width, scale)) / scale


@inline
def _squares_and_shared(metric: KernelMetric, column: int, x: Vector, y: Vector) -> Sums:
    gaps = x - y
    return zero_for_nan(gaps * gaps, gaps), zero_for_nan(splat(1.0, LANES_FOR_TWO_SUMS), gaps)


@inline
def _scaled_up_root(metric: KernelMetric, sums: Sums, width: int) -> Vector:
    return square_root(safe_or_nan(sums[0] * (width / sums[1])))


nan_euclidean_across = across(_squares_and_shared, _scaled_up_root, LANES_FOR_TWO_SUMS)
