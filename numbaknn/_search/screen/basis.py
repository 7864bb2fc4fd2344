"""Find the directions that hold most of the variance, for a screen to project on.

Any orthonormal basis gives a valid bound, so a rough one from a sample will do. How far it is from
orthonormal is measured, and becomes part of every row's error.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import LEADING, Encoding, panel_size, projection_tile, tile_for
from numbaknn._encoding.encode import read_scaled
from numbaknn._encoding.sample import sample_row
from numbaknn._matrix.product import negated_product
from numbaknn._metrics.sums import sum_of_products
from numbaknn._rows.rows import Rows
from numbaknn._runtime.arenas import allocate_arenas
from numbaknn._runtime.jit import driver, entry_kernel, formula, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div
from numbaknn._runtime.pointers import address_in, view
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
_GROUP = 12  # The rows or directions in one item of work.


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


class _Sampling(NamedTuple):
    encoding: Encoding
    rows: Rows
    first: int
    sample: Array
    norms: Array
    points: Array  # One for each worker.


@kernel
def _read_sample(job: _Sampling, item: int, worker: int) -> int:
    point, sample = job.points[worker], job.sample
    for place in range(item * _GROUP, min((item + 1) * _GROUP, len(sample))):
        read_scaled(job.encoding, job.rows, sample_row(job.first + place, job.rows.size), point)
        job.norms[place] = min(math.sqrt(sum_of_products(point, point, 1.0)), 1e100)
        _normalise(point)
        for column in range(0, point.size, LANES):
            store(sample, (place, column), load(point, column, LANES))
    return 0


@driver
def unit_sample(encoding: Encoding, rows: Rows, first: int, size: int) -> tuple[Array, Array]:
    """Part of the fixed sample, at unit length so that no outlier takes over, and its norms."""
    columns, items = encoding.centre.size, ceil_div(size, _GROUP)
    sample, norms = allocate((size, columns), np.float32), allocate((size,), np.float64)
    cycles = size * encoding_cycles(columns)
    work = Work(items, min(threads_for(cycles), items), cycles, 0)
    points = allocate((work.workers, columns), np.float64)
    run(_read_sample, _Sampling(encoding, rows, first, sample, norms, points), work, None)
    return sample, norms


class _Sweep(NamedTuple):
    """One step of Gram-Schmidt, in float64."""

    directions: Array
    width: int
    exact: Array
    done: int  # The directions before this are final, and the rest are clear of all but a group.


@inline
def _take_out(vector: Array, others: Array) -> None:
    for other in others:
        _combine(vector, 1.0, other, -sum_of_products(vector, other, 1.0))


@inline
def _start_from(job: _Sweep, row: int) -> None:
    """A little noise keeps rows of low rank independent."""
    vector = job.exact[row]
    for column in range(vector.size):
        vector[column] = job.directions[row, column]
    _normalise(vector)
    for column in range(job.width):
        vector[column] += 1e-7 * (sample_row(row * job.width + column, 1024) / 512 - 1)


@kernel
def _sweep_group(job: _Sweep, item: int, worker: int) -> int:
    """Clear one group of the last final one. The first item then makes its own group final."""
    exact, first = job.exact, job.done + item * _GROUP
    for row in range(first, min(first + _GROUP, len(exact))):
        if job.done == 0:
            _start_from(job, row)
        _take_out(exact[row], exact[max(0, job.done - _GROUP) : row if item == 0 else job.done])
        if item == 0:
            _normalise(exact[row])
            for column in range(0, exact.shape[1], LANES):
                store(job.directions, (row, column), load(exact, (row, column), LANES))
    return 0


@driver
def _orthonormalise(directions: Array, width: int) -> None:
    exact = allocate(directions.shape, np.float64)
    for done in range(0, len(exact), _GROUP):
        left = len(exact) - done
        items, cycles = ceil_div(left, _GROUP), left * _GROUP * width / 2
        work = Work(items, threads_for(cycles), cycles, 0)
        run(_sweep_group, _Sweep(directions, width, exact, done), work, None)


@driver
def find_directions(plain: Encoding, rows: Rows, size: int, room: int) -> Array:
    """Directions in about the order of their variance, by subspace iteration on a sample."""
    sample, _ = unit_sample(plain, rows, 0, size)
    directions = sample[: widest_projection(plain.width) - 1]
    for _ in range(_ROUNDS):
        directions = negated_product(negated_product(directions, sample, room), sample.T, room)
        _orthonormalise(directions, plain.width)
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
