"""Euclidean distance over the columns that both rows have, scaled up to the full width."""

import math

from numbaknn._metrics.metric import Metric, reference
from numbaknn._metrics.sums import RESCALE, SAFE_SUM
from numbaknn._runtime.jit import inline
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import count_bits, larger, load, splat, total
from numbaknn._simd.widen import LANES


@inline
def _scaled_up_squares(x: Array, y: Array, width: int, scale: float) -> float:
    """NaN if the rows have no column in common."""
    sums, shared = splat(0.0, LANES), width - x.size  # The padding will be counted as shared.
    for column in range(0, x.size, LANES):
        gaps = (load(x, column, LANES) - load(y, column, LANES)) * scale
        sums, shared = sums + larger(gaps * gaps, 0.0), shared + count_bits(gaps == gaps)
    return total(sums) * (width / shared)


@reference
def nan_euclidean(metric: Metric, x: Array, y: Array, width: int) -> float:
    squares = _scaled_up_squares(x, y, width, 1.0)
    if SAFE_SUM < squares < math.inf:
        return math.sqrt(squares)
    if math.isnan(squares):
        return math.inf
    scale = RESCALE if squares < 1 else 1 / RESCALE
    return math.sqrt(_scaled_up_squares(x, y, width, scale)) / scale
