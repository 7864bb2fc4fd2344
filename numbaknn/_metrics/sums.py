"""The sums that reference distances are built from, over float64 rows padded with zeros.

Column c goes to partial sum c % 16, and the sixteen sums are added in a fixed tree, so the bits are
the same on every CPU.
"""

import math

from numbaknn._runtime.jit import inline
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import Vector, absolute, below_or, larger, largest, load, splat, total
from numbaknn._simd.widen import LANES

# A sum at least this large has lost nothing that matters to underflow.
SAFE_SUM = 2.0**-900
RESCALE = 2.0**600


@inline
def safe_or_nan(sums: Vector) -> Vector:
    """NaN in place of each sum that may have overflowed or underflowed."""
    return below_or(-1 * below_or(-1 * sums, -SAFE_SUM, math.nan), math.inf, math.nan)


@inline
def sum_of_products(x: Array, y: Array, scale: float) -> float:
    sums = splat(0.0, LANES)
    for column in range(0, x.size, LANES):
        sums += (load(x, column, LANES) * scale) * (load(y, column, LANES) * scale)
    return total(sums)


@inline
def _sum_of_squares(x: Array, y: Array, scale: float) -> float:
    sums = splat(0.0, LANES)
    for column in range(0, x.size, LANES):
        gap = (load(x, column, LANES) - load(y, column, LANES)) * scale
        sums += gap * gap
    return total(sums)


@inline
def _safe_sum_of_squares(x: Array, y: Array) -> tuple[float, float]:
    """The sum of squared differences after scaling by a power of two, and that power's inverse."""
    squares = _sum_of_squares(x, y, 1.0)
    if SAFE_SUM < squares < math.inf:
        return squares, 1.0
    scale = RESCALE if squares < 1 else 1 / RESCALE
    return _sum_of_squares(x, y, scale), 1 / scale


@inline
def squared_gap(x: Array, y: Array) -> float:
    squares, scale = _safe_sum_of_squares(x, y)
    return squares * scale * scale


@inline
def euclidean_gap(x: Array, y: Array) -> float:
    squares, scale = _safe_sum_of_squares(x, y)
    return math.sqrt(squares) * scale


@inline
def euclidean_norm(x: Array) -> float:
    squares = sum_of_products(x, x, 1.0)
    if SAFE_SUM < squares < math.inf:
        return math.sqrt(squares)
    scale = RESCALE if squares < 1 else 1 / RESCALE
    return math.sqrt(sum_of_products(x, x, scale)) / scale


@inline
def largest_gap(x: Array, y: Array) -> float:
    gaps = splat(0.0, LANES)
    for column in range(0, x.size, LANES):
        gaps = larger(gaps, absolute(load(x, column, LANES) - load(y, column, LANES)))
    return largest(gaps)
