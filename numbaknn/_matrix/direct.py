"""The reference distance in every cell. It takes any metric, and is the fastest for few cells."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._matrix.cells import Matrix, transposed, write_cells
from numbaknn._matrix.direct_plan import MOST_QUERIES, STACK_CELLS, block_on_stack, plan_direct
from numbaknn._matrix.strips import LONG_STRIP, carve_strip, measure_strip, strip_length
from numbaknn._metrics.metric import read_point
from numbaknn._rows.values import refuse_values
from numbaknn._runtime.arenas import allocate_arenas, cursor_at, position
from numbaknn._runtime.grid import Grid, locate
from numbaknn._runtime.jit import driver, formula, inline, kernel, remembered_formula
from numbaknn._runtime.launch import run
from numbaknn._runtime.memory import Array, ceil_div
from numbaknn._runtime.pointers import address_in, refer, stack_buffer, view
from numbaknn._runtime.progress import Bar


class Direct(NamedTuple):
    """The job of one direct matrix."""

    matrix: Matrix
    strip_length: int
    grid: Grid
    arenas: Array


@remembered_formula
def _arena(queries: int, width: int, length: int) -> int:
    cursor = cursor_at(0)
    carve_strip(cursor, queries, width, length)
    return position(cursor)


@kernel
def _direct_item(job: Direct, item: int, worker: int) -> int:
    matrix, metric, length = job.matrix, job.matrix.metric, job.strip_length
    queries, rows = locate(job.grid, item, matrix.queries.size, matrix.train.size)
    cursor = cursor_at(address_in(job.arenas[worker]))
    strip, good = refer(carve_strip(cursor, len(queries), matrix.train.width, length)), True
    for slot in range(len(queries)):
        good &= read_point(metric, matrix.queries, queries.start + slot, strip.points[slot])
    for first in range(rows.start, rows.stop, length):
        size = min(length, rows.stop - first)
        for place in range(size):
            strip.rows[place] = first + place
        if not (good and measure_strip(metric, matrix.train, strip, size)):
            return 1
        for slot in range(len(queries)):
            write_cells(matrix.out, queries.start + slot, first, strip.distances[slot, :size])
            for place in range(size if metric.function else 0):
                good &= not math.isnan(strip.distances[slot, place])
    return int(not good)


@formula
def _with_few_held(matrix: Matrix) -> Matrix:
    """The rows are read again for each block of queries, so a few of them act as the queries."""
    is_tall = matrix.train.size <= MOST_QUERIES < matrix.queries.size
    return transposed(matrix) if is_tall and not matrix.metric.function else matrix


@inline
def fill_on_stack(matrix: Matrix) -> bool:
    """Fill a matrix on this thread, without allocating. False for a bad value or very wide rows."""
    matrix = _with_few_held(matrix)
    queries, width = matrix.queries.size, matrix.train.width
    block = block_on_stack(queries, (_arena(1, width, LONG_STRIP), _arena(2, width, LONG_STRIP)))
    if block == 0 or _arena(block, width, LONG_STRIP) > 8 * STACK_CELLS:
        return False
    arenas = view(stack_buffer(STACK_CELLS), (1, 8 * STACK_CELLS), np.uint8)
    job = refer(Direct(matrix, LONG_STRIP, Grid(block, 1, ceil_div(queries, block)), arenas))
    faults = 0
    for item in range(job.grid.items):
        faults += _direct_item(job, item, 0)
    return faults == 0


@driver
def fill_directly(matrix: Matrix, budget: int, bar: Bar) -> None:
    turned = _with_few_held(matrix)
    queries, train, length = turned.queries, turned.train, strip_length(budget)
    if queries.size and train.size:
        sizes = _arena(1, train.width, length), _arena(2, train.width, length)
        plan = plan_direct(matrix.metric, queries.size, train, sizes, budget)
        arenas = allocate_arenas(plan.work.workers, _arena(plan.grid.block, train.width, length))
        job = Direct(turned, length, plan.grid, arenas)
        if not run(_direct_item, job, plan.work, bar):
            refuse_values(matrix.queries, matrix.train, matrix.metric.traits.domain)
