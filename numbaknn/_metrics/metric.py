"""The metrics: each one's reference distance, and what the fast paths may assume about it.

A reference distance works on float64 rows padded with zeros. Column c goes to partial sum c % 16,
and the sixteen sums are added in a fixed tree, so the bits are the same on every CPU.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from numbaknn._rows.rows import Rows, padded, read_row
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import INT64, address_in, peek, stack_cell, view
from numbaknn._simd import tile
from numbaknn._simd.vectors import absolute, larger, largest, load, splat, store, total
from numbaknn._simd.widen import LANES

NAMES = (
    "euclidean",
    "sqeuclidean",
    "cosine",
    "inner_product",
    "manhattan",
    "chebyshev",
    "minkowski",
)
EUCLIDEAN, SQEUCLIDEAN, COSINE, INNER_PRODUCT, MANHATTAN, CHEBYSHEV, MINKOWSKI, CUSTOM = range(8)

# A sum at least this large has lost nothing that matters to underflow.
SAFE_SUM = 2.0**-900
_RESCALE = 2.0**600
_LARGEST_MULTIPLIED_POWER = 16


class Metric(NamedTuple):
    """A metric, as kernels see it."""

    kind: int
    p: float
    function: int  # For CUSTOM, the address of a C function (x, y, width) -> float64.


@formula
def operation_for(metric: Metric) -> int:
    """The tile operation that computes this metric or, for Minkowski, a lower bound on it."""
    if metric.kind == INNER_PRODUCT:
        return tile.PRODUCT
    if metric.kind == MANHATTAN or (metric.kind == MINKOWSKI and metric.p < 2):
        return tile.GAP
    if metric.kind == CHEBYSHEV or (metric.kind == MINKOWSKI and metric.p > 8):
        return tile.LARGEST_GAP
    return tile.SQUARED_GAP


@formula
def stretch_for(metric: Metric, width: int) -> float:
    """How many times longer than the metric its operation's norm can be (Hölder's inequality)."""
    operation = operation_for(metric)
    if metric.kind != MINKOWSKI or metric.p < 1 or operation == tile.LARGEST_GAP:
        return 1.0
    return float(width) ** ((1.0 if operation == tile.GAP else 0.5) - 1 / metric.p)


@formula
def has_bounds(metric: Metric) -> bool:
    """Whether tiles can rule rows out. A tiny p magnifies the rounding of Minkowski's root."""
    return metric.kind < MINKOWSKI or (metric.kind == MINKOWSKI and metric.p > 0.01)


@inline
def to_length(metric: Metric, distance: float, unit: float) -> float:
    """A distance as the screens measure it: a length (or a product) of rows scaled by `unit`."""
    if metric.kind == SQEUCLIDEAN:
        return math.sqrt(distance) * unit
    if metric.kind == COSINE:
        return math.sqrt(2 * distance) * unit
    return distance * unit * unit if metric.kind == INNER_PRODUCT else distance * unit


@formula
def cycles_per_pair(metric: Metric, width: int) -> float:
    """Roughly what one reference distance costs."""
    if metric.kind == CUSTOM or metric.kind == MINKOWSKI:
        return 100.0 + 30.0 * width
    return 10.0 + width / 5


@inline
def _sum_of_squares(x: Array, y: Array, scale: float) -> float:
    sums = splat(0.0, LANES)
    for column in range(0, x.size, LANES):
        gap = (load(x, column, LANES) - load(y, column, LANES)) * scale
        sums += gap * gap
    return total(sums)


@inline
def sum_of_products(x: Array, y: Array, scale: float) -> float:
    sums = splat(0.0, LANES)
    for column in range(0, x.size, LANES):
        sums += (load(x, column, LANES) * scale) * (load(y, column, LANES) * scale)
    return total(sums)


@inline
def _safe_sum_of_squares(x: Array, y: Array) -> tuple[float, float]:
    """The sum of squared differences after scaling by a power of two, and that power's inverse."""
    squares = _sum_of_squares(x, y, 1.0)
    if SAFE_SUM < squares < math.inf:
        return squares, 1.0
    scale = _RESCALE if squares < 1 else 1 / _RESCALE
    return _sum_of_squares(x, y, scale), 1 / scale


@inline
def euclidean(x: Array, y: Array) -> float:
    squares, scale = _safe_sum_of_squares(x, y)
    return math.sqrt(squares) * scale


@inline
def _cosine(x: Array, y: Array, squares: float) -> float:
    # A zero row and a unit row are about 1 apart, so only then is it worth looking for one.
    if 0.99 < squares < 1.01 and min(sum_of_products(x, x, 1.0), sum_of_products(y, y, 1.0)) == 0:
        return 1.0
    return squares / 2


@inline
def _inner_product(x: Array, y: Array) -> float:
    product = sum_of_products(x, y, 1.0)
    if not abs(product) < math.inf:
        product = sum_of_products(x, y, 2.0**-540) * 2.0**540 * 2.0**540
    return 0.0 - product


@inline
def _manhattan(x: Array, y: Array) -> float:
    sums = splat(0.0, LANES)
    for column in range(0, x.size, LANES):
        sums += absolute(load(x, column, LANES) - load(y, column, LANES))
    return total(sums)


@inline
def chebyshev(x: Array, y: Array) -> float:
    gaps = splat(0.0, LANES)
    for column in range(0, x.size, LANES):
        gaps = larger(gaps, absolute(load(x, column, LANES) - load(y, column, LANES)))
    return largest(gaps)


@inline
def _sum_of_powers(x: Array, y: Array, p: float, divisor: float) -> float:
    if p <= _LARGEST_MULTIPLIED_POWER and p == int(p):
        sums = splat(0.0, LANES)
        for column in range(0, x.size, LANES):
            power = gap = absolute(load(x, column, LANES) - load(y, column, LANES)) / divisor
            for _ in range(1, int(p)):
                power *= gap
            sums += power
        return total(sums)
    powers = 0.0
    for column in range(x.size):
        if x[column] != y[column]:
            powers += (abs(x[column] - y[column]) / divisor) ** p
    return powers


@inline
def _minkowski(x: Array, y: Array, p: float) -> float:
    powers, scale = _sum_of_powers(x, y, p, 1.0), 1.0
    if not SAFE_SUM < powers < math.inf:
        scale = chebyshev(x, y)
        powers = _sum_of_powers(x, y, p, scale) if 0 < scale < math.inf else 1.0
    return powers ** (1 / p) * scale


@intrinsic
def _call_custom(_: Any, function: Any, x: Any, y: Any, width: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prototype = ir.FunctionType(ir.DoubleType(), [INT64] * 3)
        return builder.call(builder.inttoptr(values[0], prototype.as_pointer()), values[1:])

    return types.float64(*[types.int64] * 4), build


@inline
def _distance(metric: Metric, kind: int, x: Array, y: Array, width: int) -> float:
    if kind == EUCLIDEAN:
        return euclidean(x, y)
    if kind <= COSINE:
        squares, scale = _safe_sum_of_squares(x, y)
        squares = squares * scale * scale
        return squares if kind == SQEUCLIDEAN else _cosine(x, y, squares)
    if kind == INNER_PRODUCT:
        return _inner_product(x, y)
    if kind == MANHATTAN:
        return _manhattan(x, y)
    if kind == CHEBYSHEV:
        return chebyshev(x, y)
    if kind == MINKOWSKI:
        return _minkowski(x, y, metric.p)
    return _call_custom(metric.function, address_in(x), address_in(y), width)


@kernel
def _measure(metric: Metric, points: int, count: int, point: int, width: int, out: int) -> None:
    xs, y = (
        view(points, (count, padded(width)), np.float64),
        view(point, (padded(width),), np.float64),
    )
    distances, kind = view(out, (count,), np.float64), metric.kind
    for slot in range(count):
        distances[slot] = _distance(metric, kind, xs[slot], y, width)


@inline
def reference_distances(metric: Metric, xs: Array, y: Array, width: int, out: Array) -> None:
    """From each row of `xs` to `y`, all from `read_point`. NaN only if a custom metric fails."""
    _measure(metric, address_in(xs), len(xs), address_in(y), width, address_in(out))


@inline
def reference_distance(metric: Metric, x: Array, y: Array, width: int) -> float:
    cell = stack_cell(0)
    _measure(metric, address_in(x), 1, address_in(y), width, cell)
    return peek(cell, np.float64)


@kernel
def _normalise(x: Array) -> None:
    scale, squares = 1.0, sum_of_products(x, x, 1.0)
    if not SAFE_SUM < squares < math.inf:
        scale = _RESCALE if squares < 1 else 1 / _RESCALE
        squares = sum_of_products(x, x, scale)
    if squares > 0:
        norm = math.sqrt(squares)
        for column in range(0, x.size, LANES):
            store(x, column, load(x, column, LANES) * scale / norm)


@inline
def read_point(metric: Metric, rows: Rows, row: int, out: Array) -> bool:
    """Read a row as the metric sees it: under cosine, as a unit vector. False for a bad value."""
    good = read_row(rows, row, out)
    if metric.kind == COSINE:
        _normalise(out)
    return good
