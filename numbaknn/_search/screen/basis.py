"""Find the directions that hold most of the variance, for a screen to project on.

Any orthonormal basis gives a valid bound, so a rough one from a sample will do. How far it is from
orthonormal is measured, and becomes part of every row's error.
"""

import math

import numpy as np

from numbaknn._encoding.codes import LEADING, Encoding, panel_size, projection_tile, tile_for
from numbaknn._encoding.encode import read_scaled
from numbaknn._encoding.sample import sample_row
from numbaknn._matrix.product import negated_product
from numbaknn._metrics.sums import sum_of_products
from numbaknn._rows.rows import Rows
from numbaknn._runtime.arenas import allocate_arenas
from numbaknn._runtime.jit import driver, entry_kernel, formula, inline
from numbaknn._runtime.memory import Array, allocate, ceil_div
from numbaknn._runtime.pointers import address_in, refer, view
from numbaknn._simd.contract import BYTES, PRODUCT, SINGLES
from numbaknn._simd.costs import COSTS, encoding_cycles
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import relative_error
from numbaknn._simd.vectors import load, multiply_add, store
from numbaknn._simd.widen import LANES

WIDTH_STEP = 32  # A projected row has a multiple of this many columns.
SMALL_SAMPLE, LARGE_SAMPLE = 1024, 4096
_TRIAL_ROWS = 2048  # About what the pilot costs, in rows that are projected.
_ROUNDS, _WIDEST = 2, 256


@formula
def widest_projection(width: int) -> int:
    """The most directions worth finding, and one more column for the norm of what they leave."""
    return min(_WIDEST, max(width // 2 // WIDTH_STEP, 1) * WIDTH_STEP)


@formula
def basis_bytes(width: int, sample: int) -> int:
    """Roughly the memory that finding a basis and trying it take."""
    return 8 * (sample + _TRIAL_ROWS) * (width + _WIDEST)


@formula
def projection_cycles(width: int, columns: int) -> float:
    """For one row."""
    return width * columns * COSTS.word[SINGLES] / PANEL + 2 * encoding_cycles(columns)


@formula
def basis_cycles(width: int, sample: int) -> float:
    """For finding a basis and trying it."""
    columns = widest_projection(width)
    products = (2 * _ROUNDS * sample + _TRIAL_ROWS) * (
        projection_cycles(width, columns) + encoding_cycles(width)
    )
    return 4 * COSTS.setup + products + _ROUNDS * columns * columns * width / 2


@inline
def _combine(target: Array, weight: float, other: Array, other_weight: float) -> None:
    for column in range(0, target.size, LANES):
        scaled = load(target, column, LANES) * weight
        store(target, column, multiply_add(load(other, column, LANES), other_weight, scaled))


@inline
def _normalise(vector: Array) -> None:
    square = sum_of_products(vector, vector, 1.0)
    if 1e-200 < square < 1e200:
        _combine(vector, 1 / math.sqrt(square), vector, 0.0)
    else:
        for column in range(vector.size):
            vector[column] = 0


@entry_kernel
def _read_sample(
    encoding: Encoding, rows: Rows, first: int, point: Array, sample: Array, norms: Array
) -> None:
    for place in range(len(sample)):
        read_scaled(refer(encoding), refer(rows), sample_row(first + place, rows.size), point)
        norms[place] = min(math.sqrt(sum_of_products(point, point, 1.0)), 1e100)
        _normalise(point)
        for column in range(0, point.size, LANES):
            store(sample, (place, column), load(point, column, LANES))


@driver
def unit_sample(encoding: Encoding, rows: Rows, first: int, size: int) -> tuple[Array, Array]:
    """Part of the fixed sample, at unit length so that no outlier takes over, and its norms."""
    point, norms = allocate((encoding.centre.size,), np.float64), allocate((size,), np.float64)
    sample = allocate((size, point.size), np.float32)
    _read_sample(encoding, rows, first, point, sample, norms)
    return sample, norms


@entry_kernel
def _orthonormalise(directions: Array, width: int, exact: Array) -> None:
    """Gram-Schmidt in float64. A little noise keeps rows of low rank independent."""
    for row in range(len(exact)):
        vector = exact[row]
        for column in range(vector.size):
            vector[column] = directions[row, column]
        _normalise(vector)
        for column in range(width):
            vector[column] += 1e-7 * (sample_row(row * width + column, 1024) / 512 - 1)
        for earlier in range(row):
            _combine(vector, 1.0, exact[earlier], -sum_of_products(vector, exact[earlier], 1.0))
        _normalise(vector)
        for column in range(vector.size):
            directions[row, column] = vector[column]


@driver
def find_directions(plain: Encoding, rows: Rows, size: int, room: int) -> Array:
    """Directions in about the order of their variance, by subspace iteration on a sample."""
    sample, _ = unit_sample(plain, rows, 0, size)
    directions = sample[: widest_projection(plain.width) - 1]
    exact = allocate(directions.shape, np.float64)
    for _ in range(_ROUNDS):
        directions = negated_product(negated_product(directions, sample, room), sample.T, room)
        _orthonormalise(directions, plain.width, exact)
    return directions


@entry_kernel
def _pack(basis: Array, panels: Array) -> float:
    """Write a basis of float32 values as panels, and return how far it is from orthonormal."""
    count, width = basis.shape
    words, defect = view(address_in(panels), (len(panels), width, PANEL), np.float32), 0.0
    for row in range(len(panels) * PANEL):
        for column in range(width):
            words[row // PANEL, column, row % PANEL] = basis[row, column] if row < count else 0.0
    for row in range(count):
        for other in range(row + 1):
            defect += 2 * (sum_of_products(basis[row], basis[other], 1.0) - (row == other)) ** 2
    return math.sqrt(defect)


@driver
def with_basis(plain: Encoding, directions: Array, columns: int) -> Encoding:
    """An encoding that projects rows to `columns` columns, the last being the norm left over."""
    tile, basis = projection_tile(plain.centre.size), directions[: columns - 1].astype(np.float64)
    panels = allocate_arenas(ceil_div(columns, PANEL), panel_size(tile))
    rounding = (relative_error(tile) + 2.0**-23) * math.sqrt(columns)
    error = 1.01 * (_pack(basis, panels) + rounding)
    error = error if error < 0.01 else math.inf  # Then every row is unbounded.
    rest = plain.centre, plain.scaling, plain.rotates, panels, basis[:LEADING].copy(), error
    return Encoding(plain.metric, tile_for(BYTES, PRODUCT, columns), plain.width, *rest)
