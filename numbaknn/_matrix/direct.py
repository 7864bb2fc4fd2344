"""The reference distance in every cell. It takes any metric, and is the fastest for few cells."""

from typing import NamedTuple

import numpy as np

from numbaknn._matrix.cells import Matrix, write_cell
from numbaknn._metrics import read_point, reference_distance
from numbaknn._rows import padded, refuse_values
from numbaknn._runtime.grid import Grid, locate
from numbaknn._runtime.jit import driver, kernel
from numbaknn._runtime.launch import run
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, view
from numbaknn._runtime.progress import Bar
from numbaknn._sweep import plan_sweep


class Direct(NamedTuple):
    """The job of one direct matrix."""

    matrix: Matrix
    grid: Grid
    arenas: Array


@kernel
def direct_item(job: Direct, item: int, worker: int) -> int:
    matrix, metric, width = job.matrix, job.matrix.metric, job.matrix.train.width
    queries, rows = locate(job.grid, item, matrix.queries.size, matrix.train.size)
    points = view(address_in(job.arenas[worker]), (len(queries) + 1, padded(width)), np.float64)
    point, good = points[len(queries)], True
    for query in queries:
        good &= read_point(metric, matrix.queries, query, points[query - queries.start])
    for row in rows:
        good &= read_point(metric, matrix.train, row, point)
        for query in queries:
            distance = reference_distance(metric, points[query - queries.start], point, width)
            write_cell(matrix.out, query, row, distance)
            good &= distance == distance
    return int(not good)


@driver
def fill_directly(matrix: Matrix, budget: int, bar: Bar) -> None:
    if matrix.queries.size and matrix.train.size:
        sweep = plan_sweep(matrix.metric, matrix.queries.size, matrix.train, budget)
        if not run(direct_item, Direct(matrix, sweep.grid, sweep.arenas), sweep.work, bar):
            refuse_values(matrix.queries, matrix.train)
