"""Find the directions that hold most of the variance, for a screen to project on.

Any orthonormal basis gives a valid bound, so a rough one from a sample will do. How far it is from
orthonormal is measured, and becomes part of every row's error.
"""

import math

import numpy as np

from numbaknn._encoding.codes import Encoding, panel_size, projection_tile, tile_for
from numbaknn._encoding.encode import read_scaled
from numbaknn._encoding.sample import sample_row
from numbaknn._matrix.product import negated_product
from numbaknn._metrics.sums import sum_of_products
from numbaknn._rows.rows import Rows
from numbaknn._runtime.arenas import allocate_arenas
from numbaknn._runtime.jit import driver, entry_kernel, formula, inline
from numbaknn._runtime.memory import Array, allocate
from numbaknn._runtime.pointers import address_in, refer, view
from numbaknn._simd.contract import BYTES, PRODUCT
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import relative_error
from numbaknn._simd.vectors import load, multiply_add, store
from numbaknn._simd.widen import LANES

_SAMPLE, _HELD_OUT, _ROUNDS, _LEADING = 1024, 32, 2, 6


@formula
def projected_width(width: int) -> int:
    """The directions, and one more column for the norm of what they leave."""
    return 128 if width >= 512 else 64


@formula
def basis_bytes(width: int) -> int:
    """Roughly the memory that finding a basis takes."""
    return 16 * _SAMPLE * (width + 256)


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
def _read_sample(encoding: Encoding, rows: Rows, point: Array, sample: Array) -> None:
    """Rows of unit length, so that no outlier takes over."""
    for number in range(len(sample)):
        read_scaled(refer(encoding), refer(rows), sample_row(number, rows.size), point)
        _normalise(point)
        for column in range(0, point.size, LANES):
            store(sample, (number, column), load(point, column, LANES))


@entry_kernel
def _orthonormalise(rough: Array, width: int, basis: Array) -> None:
    """Gram-Schmidt, twice over. A little noise keeps rows of low rank independent."""
    for row in range(len(basis)):
        vector = basis[row]
        for column in range(vector.size):
            vector[column] = rough[row, column]
        _normalise(vector)
        for column in range(width):
            vector[column] += 1e-12 * (sample_row(row * width + column, 1024) - 511.5)
        for earlier in range(2 * row):
            other = basis[earlier % row]
            _combine(vector, 1.0, other, -sum_of_products(vector, other, 1.0))
        _normalise(vector)
        for column in range(vector.size):
            rough[row, column] = vector[column]


@entry_kernel
def _mix_and_pack(basis: Array, panels: Array) -> float:
    """Round the basis into panels, and return how far it then is from orthonormal.

    Hadamard rotations first spread the variance over the directions, which suits 8-bit codes.
    """
    count, width = basis.shape
    for step in (1, 2, 4, 8, 16, 32, 64):
        for row in range(count - step):
            if row & step == 0:
                _combine(basis[row], math.sqrt(0.5), basis[row + step], math.sqrt(0.5))
                _combine(basis[row + step], -math.sqrt(2), basis[row], 1.0)
    words, defect = view(address_in(panels), (len(panels), width, PANEL), np.float32), 0.0
    for row in range(count):
        for column in range(width):
            basis[row, column] = words[row // PANEL, column, row % PANEL] = np.float32(
                basis[row, column]
            )
        for other in range(row + 1):
            defect += 2 * (sum_of_products(basis[row], basis[other], 1.0) - (row == other)) ** 2
    for column in range(width):
        words[-1, column, -1] = 0
    return math.sqrt(defect)


@entry_kernel
def _share_left(coordinates: Array) -> float:
    kept = 0.0
    for row in range(coordinates.shape[0]):
        for column in range(coordinates.shape[1]):
            kept += coordinates[row, column] ** 2
    return 1 - kept / len(coordinates)


@driver
def with_basis(plain: Encoding, rows: Rows, room: int) -> tuple[Encoding, float]:
    """An encoding that projects, and the share of the variance that it leaves out."""
    width, lanes = plain.centre.size, projected_width(plain.width)
    everything = allocate((_SAMPLE + _HELD_OUT, width), np.float32)
    _read_sample(plain, rows, allocate((width,), np.float64), everything)
    sample, basis = everything[:_SAMPLE], allocate((lanes - 1, width), np.float64)
    rough = sample[: lanes - 1]
    for _ in range(_ROUNDS):  # Subspace iteration.
        rough = negated_product(negated_product(rough, sample, room), sample.T, room)
        _orthonormalise(rough, plain.width, basis)
    share_left = _share_left(negated_product(everything[_SAMPLE:], rough, room))
    leading = basis[:_LEADING].copy()
    panels = allocate_arenas(lanes // PANEL, panel_size(projection_tile(width)))
    rounding = (relative_error(projection_tile(width)) + 2.0**-23) * math.sqrt(lanes)
    error = 1.01 * (_mix_and_pack(basis, panels) + rounding)
    error = error if error < 0.01 else math.inf  # Then every row is unbounded.
    rest = plain.width, plain.centre, plain.scaling, panels, leading, error
    return Encoding(plain.metric, tile_for(BYTES, PRODUCT, lanes), *rest), share_left
