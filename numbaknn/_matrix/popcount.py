"""Matrices of the yes-or-no metrics, by popcount. Every cell is the reference distance."""

from typing import NamedTuple

import numpy as np

from numbaknn._encoding.bits import (
    BitPanels,
    carve_bit_panels,
    popcount_distances,
    read_run,
    reading_cycles,
    words_in,
)
from numbaknn._matrix.cells import Matrix, write_cell
from numbaknn._matrix.direct_plan import DirectPlan
from numbaknn._rows.rows import Rows
from numbaknn._rows.values import refuse_values
from numbaknn._runtime.arenas import Cursor, allocate_arenas, carve, cursor_at, position
from numbaknn._runtime.grid import Grid, locate, plan_grid
from numbaknn._runtime.jit import driver, formula, kernel, remembered_formula
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, refer
from numbaknn._runtime.progress import Bar
from numbaknn._simd.bitwise import LINE

_MOST_QUERIES = 256
_STRETCH_WORDS = 1024  # Training rows that stay in the nearest cache while the queries go by.
_LONGEST_STRETCH = 256


class BitScan(NamedTuple):
    """A worker's block of queries, the stretch of rows that it is at, and one query's distances."""

    queries: BitPanels
    train: BitPanels
    distances: Array


class _Job(NamedTuple):
    matrix: Matrix
    grid: Grid
    arenas: Array


@formula
def carve_bit_scan(cursor: Cursor, queries: int, width: int) -> BitScan:
    stretch = max(LINE, min(_STRETCH_WORDS // words_in(width), _LONGEST_STRETCH) & -LINE)
    return BitScan(
        carve_bit_panels(cursor, queries, width),
        carve_bit_panels(cursor, stretch, width),
        carve(cursor, (stretch,), np.float64),
    )


@formula
def popcount_cycles(queries: int, train: Rows) -> float:
    return train.size * (reading_cycles(train) + queries * (2 + 0.6 * words_in(train.width)))


@driver
def plan_bit_blocks(
    queries: int, rows: int, cycles: float, sizes: tuple[int, int], budget: int
) -> DirectPlan:
    """`sizes` are those of the arenas for one panel of queries and for two. The first must fit."""
    least, step = sizes[0], sizes[1] - sizes[0]
    workers = min(threads_for(cycles), budget // least)
    most = min(_MOST_QUERIES, LINE * ((budget // workers - least) // step + 1))
    grid = plan_grid(queries, most, 1, cycles, workers)
    work = Work(grid.items, workers, cycles, queries * rows)
    return DirectPlan(grid, work)


@remembered_formula
def _arena(queries: int, width: int) -> int:
    cursor = cursor_at(0)
    carve_bit_scan(cursor, queries, width)
    return position(cursor)


@kernel
def _fill_item(job: _Job, item: int, worker: int) -> int:
    matrix = job.matrix
    queries, rows = locate(job.grid, item, matrix.queries.size, matrix.train.size)
    cursor = cursor_at(address_in(job.arenas[worker]))
    scan = refer(carve_bit_scan(cursor, len(queries), matrix.train.width))
    good, distances = (
        read_run(matrix.queries, queries.start, len(queries), scan.queries),
        scan.distances,
    )
    for first in range(rows.start, rows.stop, distances.size):
        count = min(distances.size, rows.stop - first)
        good &= read_run(matrix.train, first, count, scan.train)
        for slot in range(len(queries)):
            popcount_distances(matrix.metric, scan.queries, slot, scan.train, count, distances)
            for place in range(count):
                write_cell(matrix.out, queries.start + slot, first + place, distances[place])
    return int(not good)


@driver
def fill_by_popcount(matrix: Matrix, budget: int, bar: Bar) -> bool:
    """Fill a matrix of rows that read as bits. False if the budget is too small for that."""
    queries, train = matrix.queries, matrix.train
    sizes = _arena(LINE, train.width), _arena(2 * LINE, train.width)
    if sizes[0] > budget or queries.size * train.size == 0:
        return False
    cycles = popcount_cycles(queries.size, train)
    plan = plan_bit_blocks(queries.size, train.size, cycles, sizes, budget)
    arenas = allocate_arenas(plan.work.workers, _arena(plan.grid.block, train.width))
    job = _Job(matrix, plan.grid, arenas)
    if not run(_fill_item, job, plan.work, bar):
        refuse_values(queries, train)
    return True
