"""Cosine distance, between rows that are scaled to unit length."""

import math

from numbaknn._metrics.metric import KernelMetric, reference, transform
from numbaknn._metrics.sums import RESCALE, SAFE_SUM, largest_gap, squared_gap, sum_of_products
from numbaknn._runtime.jit import inline
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import load, store
from numbaknn._simd.widen import LANES


@inline
def normalise(x: Array) -> None:
    """Scale to unit length. A zero row stays zero."""
    scale, squares = 1.0, sum_of_products(x, x, 1.0)
    if not SAFE_SUM < squares < math.inf:
        scale = RESCALE if squares < 1 else 1 / RESCALE
        squares = sum_of_products(x, x, scale)
    if squares > 0:
        norm = math.sqrt(squares)
        for column in range(0, x.size, LANES):
            store(x, column, load(x, column, LANES) * scale / norm)


@transform
def to_unit_length(metric: KernelMetric, row: Array, width: int) -> None:
    normalise(row)


@reference
def cosine(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    """The product keeps ties at 1 exact, and the difference keeps small distances accurate."""
    similarity = sum_of_products(x, y, 1.0)
    if similarity > 0.5:
        return squared_gap(x, y) / 2
    are_both_zero = similarity == 0 and largest_gap(x, y) == 0
    return 0.0 if are_both_zero else min(1 - similarity, 2.0)
