"""The reference distance in every cell. It takes any metric, and is the fastest for few cells."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._matrix.cells import Matrix, write_cell
from numbaknn._matrix.direct_plan import MOST_QUERIES, plan_direct
from numbaknn._metrics.metric import read_point, reference_distances
from numbaknn._rows.rows import padded
from numbaknn._rows.values import refuse_values
from numbaknn._runtime.arenas import Cursor, allocate_arenas, carve, cursor_at, position
from numbaknn._runtime.grid import Grid, locate
from numbaknn._runtime.jit import driver, formula, kernel
from numbaknn._runtime.launch import run
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in
from numbaknn._runtime.progress import Bar


class Direct(NamedTuple):
    """The job of one direct matrix."""

    matrix: Matrix
    grid: Grid
    arenas: Array


@formula
def _carve_points(cursor: Cursor, queries: int, width: int) -> tuple[Array, Array, Array]:
    points = carve(cursor, (queries, padded(width)), np.float64)
    point = carve(cursor, (padded(width),), np.float64)
    return points, point, carve(cursor, (MOST_QUERIES,), np.float64)


@formula
def direct_arena(queries: int, width: int) -> int:
    cursor = cursor_at(0)
    _carve_points(cursor, queries, width)
    return position(cursor)


@kernel
def direct_item(job: Direct, item: int, worker: int) -> int:
    matrix, metric, width = job.matrix, job.matrix.metric, job.matrix.train.width
    queries, rows = locate(job.grid, item, matrix.queries.size, matrix.train.size)
    cursor = cursor_at(address_in(job.arenas[worker]))
    points, point, distances = _carve_points(cursor, len(queries), width)
    good = True
    for slot in range(len(queries)):
        good &= read_point(metric, matrix.queries, queries.start + slot, points[slot])
    for row in rows:
        good &= read_point(metric, matrix.train, row, point)
        reference_distances(metric, points, point, width, distances)
        for slot in range(len(queries)):
            write_cell(matrix.out, queries.start + slot, row, distances[slot])
            good &= not math.isnan(distances[slot])
    return int(not good)


@driver
def fill_directly(matrix: Matrix, budget: int, bar: Bar) -> None:
    queries, train = matrix.queries, matrix.train
    if queries.size and train.size:
        sizes = direct_arena(1, train.width), direct_arena(2, train.width)
        plan = plan_direct(matrix.metric, queries.size, train, sizes, budget)
        job = Direct(matrix, plan.grid, allocate_arenas(plan.work.workers, plan.arena))
        if not run(direct_item, job, plan.work, bar):
            refuse_values(queries, train, matrix.metric.traits.domain)
