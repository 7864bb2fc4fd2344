"""Matrices of sparse rows, in a time that follows their nonzeros."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.bits import reads_as_bits
from numbaknn._matrix.cells import Matrix, cell_address, transposed, write_cell
from numbaknn._matrix.shared_columns import QueryTable, carve_table, fill_table, write_trusted
from numbaknn._metrics.metric import KernelMetric
from numbaknn._metrics.union import (
    Union,
    carve_union,
    clear_union,
    distance_to,
    is_worth_merging,
    sums_shared_columns,
)
from numbaknn._rows.nonzeros import NonzeroLimits, extent_of, read_nonzeros
from numbaknn._rows.rows import SPARSE, Rows, padded, slice_rows
from numbaknn._rows.values import check_values
from numbaknn._runtime.arenas import Cursor, allocate_arenas, carve, cursor_at, position
from numbaknn._runtime.grid import Grid, locate, plan_grid
from numbaknn._runtime.jit import driver, formula, inline, kernel, remembered_formula
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import (
    DEFAULT_MEMORY,
    Array,
    allocate,
    ceil_div,
    check_budget,
)
from numbaknn._runtime.pointers import address_in, prefetch, refer
from numbaknn._runtime.progress import Bar
from numbaknn._simd.costs import union_cycles

_LONGEST_IN_TABLE = 1 << 17
_PAIRS_PER_ITEM = 256
_MOST_QUERIES, _MANY_QUERIES = 512, 32  # In one block. More than many must keep a table small:
_TABLE_NONZEROS = 1 << 17
_RUN = 8  # Rows whose cells are written together.


class _Shape(NamedTuple):
    queries: NonzeroLimits
    train: NonzeroLimits
    width: int
    has_table: bool  # Without one, every cell gets the reference distance.


class _Job(NamedTuple):
    matrix: Matrix
    shape: _Shape
    grid: Grid
    arenas: Array


class _Scratch(NamedTuple):
    union: Union
    table: QueryTable
    cells: Array  # By row of a run, and query.


@formula
def _carve_scratch(cursor: Cursor, shape: _Shape, block: int) -> _Scratch:
    return _Scratch(
        carve_union(cursor, shape.queries, shape.train),
        carve_table(cursor, block, shape.queries.longest if shape.has_table else 0, shape.width),
        carve(cursor, (_RUN, padded(block)), np.float64),
    )


@remembered_formula
def _arena_size(shape: _Shape, block: int) -> int:
    cursor = cursor_at(0)
    _carve_scratch(cursor, shape, block)
    return position(cursor)


@inline
def _measure_row(job: _Job, scratch: _Scratch, queries: range, row: int, cells: Array) -> None:
    matrix, metric, union, has_table = (
        job.matrix,
        job.matrix.metric,
        scratch.union,
        job.shape.has_table,
    )
    if has_table:
        tolerance = 0.9 * (1e-5 if matrix.out.itemsize == 4 else 1e-12)
        count = read_nonzeros(matrix.train, row, union.row)
        if write_trusted(metric, scratch.table, union.row, count, tolerance, cells):
            return
    for slot, query in enumerate(queries):
        if not has_table or math.isnan(cells[slot]):
            read_nonzeros(matrix.queries, query, union.query)
            cells[slot] = distance_to(metric, union, matrix.train, row)


@kernel
def _fill_item(job: _Job, item: int, worker: int) -> int:
    matrix, cursor = job.matrix, cursor_at(address_in(job.arenas[worker]))
    queries, rows = locate(job.grid, item, matrix.queries.size, matrix.train.size)
    scratch = refer(_carve_scratch(cursor, job.shape, job.grid.block))
    out, cells = slice_rows(matrix.out, 0, matrix.out.size), scratch.cells
    clear_union(scratch.union, scratch.union.x.size)
    if job.shape.has_table:
        fill_table(matrix.metric, scratch.table, matrix.queries, queries, scratch.union.row)
    for first in range(rows.start, rows.stop, _RUN):
        count = min(_RUN, rows.stop - first)
        for place in range(count):
            _measure_row(job, scratch, queries, first + place, cells[place, : len(queries)])
        for slot, query in enumerate(queries):
            prefetch(cell_address(out, query, first + 2 * _RUN))
            for place in range(count):
                write_cell(out, query, first + place, cells[np.uint64(place), np.uint64(slot)])
    return 0


@driver
def _fill(matrix: Matrix, has_table: bool, budget: int, bar: Bar) -> None:
    queries, train = matrix.queries, matrix.train
    shape = _Shape(extent_of(queries), extent_of(train), train.width, has_table)
    length, pairs = shape.train.total / train.size, queries.size * train.size
    cycles = pairs * (10 + length if has_table else union_cycles(length + shape.queries.longest))
    check_budget(budget, _arena_size(shape, 1))
    workers = min(threads_for(cycles), budget // _arena_size(shape, 1))
    fitting = _TABLE_NONZEROS // (shape.queries.longest + 1) if has_table else 0
    block = max(_MANY_QUERIES, min(fitting, _MOST_QUERIES))
    while workers * _arena_size(shape, block) > budget:
        block //= 2
    grid = plan_grid(queries.size, block, _MANY_QUERIES if has_table else 1, cycles, workers)
    job = _Job(matrix, shape, grid, allocate_arenas(workers, _arena_size(shape, grid.block)))
    run(_fill_item, job, Work(grid.items, workers, cycles, pairs), bar)


@driver
def fill_sparse(matrix: Matrix, queries: Rows, budget: int, bar: Bar) -> bool:
    """As `fill_matrix`, or False if the rows' dense forms would be faster."""
    metric, train = matrix.metric, matrix.train
    is_upright = train.storage == SPARSE  # The side that goes by row after row must be sparse.
    streamed, held = (train, queries) if is_upright else (queries, train)
    if not is_worth_merging(metric, streamed) or matrix.queries.size * train.size == 0:
        return False
    if reads_as_bits(metric, streamed):
        return False
    longest = extent_of(held).longest if held.storage == SPARSE else held.width
    has_table = sums_shared_columns(metric) and longest <= _LONGEST_IN_TABLE
    if held.storage != SPARSE and not has_table:
        return False
    check_values(train, "X_train", metric.traits.domain)
    _fill(matrix if is_upright else transposed(matrix), has_table, budget, bar)
    return True


class _Pairing(NamedTuple):
    metric: KernelMetric
    x: Rows
    y: Rows
    extents: tuple[NonzeroLimits, NonzeroLimits]
    out: Array
    arenas: Array


@kernel
def _write_pairs(job: _Pairing, item: int, worker: int) -> int:
    union = refer(carve_union(cursor_at(address_in(job.arenas[worker])), *job.extents))
    clear_union(union, union.x.size)
    for row in range(item * _PAIRS_PER_ITEM, min((item + 1) * _PAIRS_PER_ITEM, job.x.size)):
        read_nonzeros(job.x, row, union.query)
        job.out[row] = distance_to(job.metric, union, job.y, row)
    return 0


@driver
def measure_sparse_pairs(metric: KernelMetric, x: Rows, y: Rows, names: tuple[str, str]) -> Array:
    """The reference distance from each row of `x` to the same row of `y`."""
    check_values(x, names[0], metric.traits.domain)
    check_values(y, names[1], metric.traits.domain)
    extents, cursor = (extent_of(x), extent_of(y)), cursor_at(0)
    carve_union(cursor, extents[0], extents[1])
    cycles = x.size * union_cycles((extents[0].total + extents[1].total) / max(x.size, 1))
    items = ceil_div(x.size, _PAIRS_PER_ITEM)
    workers = max(1, min(threads_for(cycles), items, DEFAULT_MEMORY // position(cursor)))
    out, arenas = allocate((x.size,), np.float64), allocate_arenas(workers, position(cursor))
    run(
        _write_pairs,
        _Pairing(metric, x, y, extents, out, arenas),
        Work(items, workers, cycles, 0),
        None,
    )
    return out
