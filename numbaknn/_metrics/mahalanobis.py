"""Mahalanobis distance: the length of U(x - y), where U is a Cholesky factor of the matrix VI.

The parameters begin with two padded rows: the swaps that put columns in the factor's order, and the
norms of U's columns. U follows, LANES rows at a time, in the order in which a product reads it.
"""

import math

import numpy as np

from numbaknn._metrics.metric import KernelMetric, embedding, reference, transform
from numbaknn._metrics.sums import RESCALE, SAFE_SUM
from numbaknn._rows.rows import padded
from numbaknn._runtime.arenas import allocate_arenas
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import entry_kernel, inline
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import absolute, load, multiply_add, splat, store, total
from numbaknn._simd.widen import LANES

_SWAPS, _NORMS, _FACTOR = range(3)
_MOST_LEFT_OVER = 1e-6  # Of a unit diagonal. A matrix made in float32 is about this indefinite.


@entry_kernel
def _factorise(matrix: Array, swaps: Array) -> int:
    """Cholesky with pivoting, in place, which returns the rank. The diagonal holds 1 or 0.

    LAPACK's bits would depend on the CPU. Rows before the rank end as those of U, apart from their
    cells left of the diagonal, and the block after them as what U leaves unexplained.
    """
    width = len(matrix)
    for rank in range(width):
        pivot = rank
        for row in range(rank, width):
            pivot = row if matrix[row, row] > matrix[pivot, pivot] else pivot
        if not matrix[pivot, pivot] > width * 2.0**-52:
            return rank
        swaps[rank] = pivot
        for at in range(width):
            matrix[rank, at], matrix[pivot, at] = matrix[pivot, at], matrix[rank, at]
        for at in range(width):
            matrix[at, rank], matrix[at, pivot] = matrix[at, pivot], matrix[at, rank]
        root, done = math.sqrt(matrix[rank, rank]), matrix[rank, rank:]
        for at in range(done.size):
            done[at] /= root
        for row in range(rank + 1, width):
            rest, multiple = matrix[row, rank:], matrix[rank, row]
            for at in range(rest.size):
                rest[at] -= multiple * done[at]
    return width


def lay_out(VI: Array) -> Array:
    """The parameters for a square matrix. Only its symmetric part affects a distance."""
    width, order = len(VI), np.arange(len(VI))
    norms = np.sqrt(abs(VI.diagonal()))
    units = np.where(norms > 0, norms, 1.0)  # So that no column's unit of measure affects the rank.
    table, columns = np.zeros((_FACTOR, padded(width))), np.zeros((width, padded(width)))
    table[_SWAPS, :width] = order
    with np.errstate(over="ignore"):
        matrix = np.ascontiguousarray((VI / 2 + VI.T / 2) / np.outer(units, units))
    ignores_unused = not matrix[norms == 0].any()
    rank = _factorise(matrix, table[_SWAPS])
    if not (ignores_unused and (abs(matrix[rank:, rank:]) <= _MOST_LEFT_OVER).all()):
        raise InputError("VI must be positive semi-definite, as the inverse of a covariance is")
    for column, pivot in enumerate(table[_SWAPS, :width].astype(int)):
        order[column], order[pivot] = order[pivot], order[column]
    table[_NORMS, :width] = norms[order]
    columns[:, :rank] = (np.triu(matrix[:rank]) * norms[order]).T
    parts = [table, *(columns[start:, start : start + LANES] for start in range(0, width, LANES))]
    # A product waits on the cache, and takes half as long again if its loads straddle lines.
    aligned = allocate_arenas(1, sum(part.nbytes for part in parts))[0].view(np.float64)
    return np.concatenate(parts, axis=None, out=aligned)


@inline
def _parts(metric: KernelMetric, width: int) -> tuple[Array, Array, Array]:
    values, size = metric.parameters, padded(width)
    return values[:size], values[size : 2 * size], values[2 * size :]


@transform
def to_pivot_order(metric: KernelMetric, row: Array, width: int) -> None:
    swaps = _parts(metric, width)[_SWAPS]
    for column in range(width):
        pivot = np.uint64(np.int64(swaps[column]))
        row[column], row[pivot] = row[pivot], row[column]


@inline
def _sum_of_squares(
    factor: Array, x: Array, y: Array, width: int, before: float, after: float
) -> float:
    """With the rows scaled by `before`, and the product by `after`."""
    squares, cell = splat(0.0, LANES), 0
    for start in range(0, width, LANES):
        sums = splat(0.0, LANES)
        for column in range(start, width):
            at = np.uint64(column)
            sums += load(factor, cell, LANES) * (x[at] * before - y[at] * before)
            cell += LANES
        squares += (sums * after) * (sums * after)
    return total(squares)


@reference
def mahalanobis(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    factor = _parts(metric, width)[_FACTOR]
    squares = _sum_of_squares(factor, x, y, width, 1.0, 1.0)
    if SAFE_SUM < squares < math.inf:
        return math.sqrt(squares)
    before, after = (1.0, RESCALE) if squares < 1 else (1 / RESCALE, 1.0)
    return math.sqrt(_sum_of_squares(factor, x, y, width, before, after)) / (before * after)


@embedding
def to_whitened(metric: KernelMetric, point: Array, width: int) -> float:
    """The error covers this product and the reference's, whose terms may cancel too."""
    (_, norms, factor), sizes, cell = _parts(metric, width), splat(0.0, LANES), 0
    for start in range(0, point.size, LANES):
        sizes += absolute(load(point, start, LANES)) * load(norms, start, LANES)
        sums = splat(0.0, LANES)
        for column in range(start, width):
            sums = multiply_add(load(factor, cell, LANES), point[np.uint64(column)], sums)
            cell += LANES
        store(point, start, sums)
    return (width + 3) * 2.0**-52 * total(sizes)
