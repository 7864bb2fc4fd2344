"""Cut space into regions, for more rows than one tree can hold within the budget.

Trees over runs of row numbers each span all of space, so every query would walk them all. A tree
over one region is enough for nearly all the queries in it. The few whose answer may reach past the
region's border then visit the regions that they reach. All that is kept for a row is one byte.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.sample import sample_row
from numbaknn._metrics.metric import (
    KernelMetric,
    coordinate_count,
    read_coordinates,
    to_length,
)
from numbaknn._rows.rows import Rows, padded
from numbaknn._runtime.arenas import allocate_arenas
from numbaknn._runtime.jit import driver, entry_kernel, formula, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div
from numbaknn._runtime.pointers import address_in, refer, view
from numbaknn._search.collect.collector import cutoff
from numbaknn._search.problem import Problem
from numbaknn._simd.costs import LOCATE_ROW

MOST_REGIONS = 128
NOWHERE = MOST_REGIONS  # The label of a row that no query wants, or of a query that is not served.
VISITING, _AT_BORDER = NOWHERE + 1, NOWHERE + 2  # Of queries that may want other regions' rows.
_SAMPLE_PER_REGION = 256
_ROWS_PER_ITEM = 1 << 14


class Borders(NamedTuple):
    """A binary tree of planes. Node i has children 2i and 2i + 1, and the root is node 1."""

    columns: Array
    values: Array  # A point goes to the second child if its coordinate is above this.


class Map(NamedTuple):
    """Where the rows and the queries of a search lie."""

    borders: Borders
    row_labels: Array
    query_labels: Array
    error: float  # The greatest of any row's coordinates.


class _Job(NamedTuple):
    problem: Problem
    rows: Rows
    labels: Array
    borders: Borders
    allowance: float  # A length, whose meaning each task gives.
    region: int
    greatest: Array  # What a task finds for each item.
    arenas: Array


@formula
def border_bytes(width: int, regions: int) -> int:
    """The memory that finding borders takes."""
    return _SAMPLE_PER_REGION * regions * 8 * (padded(width) + 1)


@entry_kernel
def _read_sample(metric: KernelMetric, rows: Rows, labels: Array, sample: Array) -> None:
    number = 0
    for place in range(len(sample)):
        for _ in range(64):  # Rows that are left out would unbalance the regions.
            number += 1
            if labels[sample_row(number, rows.size)] != NOWHERE:
                break
        read_coordinates(refer(metric), refer(rows), sample_row(number, rows.size), sample[place])


@entry_kernel
def _split_sample(sample: Array, nodes: Array, borders: Borders) -> None:
    """Split each node at about the median of its widest column. `nodes` starts full of 1."""
    for node in range(1, borders.columns.size):
        column, low, high, count = 0, 0.0, -1.0, 0
        for other in range(sample.shape[1]):
            least, greatest, count = math.inf, -math.inf, 0
            for place in range(len(sample)):
                if nodes[place] == node:
                    least, greatest = (
                        min(least, sample[place, other]),
                        max(greatest, sample[place, other]),
                    )
                    count += 1
            if greatest - least > high - low:
                column, low, high = other, least, greatest
        for _ in range(40):
            middle, above = low / 2 + high / 2, 0
            for place in range(len(sample)):
                above += nodes[place] == node and sample[place, column] > middle
            low, high = (middle, high) if 2 * above > count else (low, middle)
        borders.columns[node], borders.values[node] = column, high
        for place in range(len(sample)):
            if nodes[place] == node:
                nodes[place] = 2 * node + (sample[place, column] > high)


@driver
def _find_borders(metric: KernelMetric, rows: Rows, labels: Array, regions: int) -> Borders:
    """Borders that give `regions`, a power of two, about equal shares of the labelled rows."""
    size = _SAMPLE_PER_REGION * regions
    sample = allocate((size, padded(coordinate_count(metric, rows.width))), np.float64)
    borders = Borders(np.zeros(regions, np.int64), np.zeros(regions))
    _read_sample(metric, rows, labels, sample)
    _split_sample(sample, np.ones(size, np.int64), borders)
    return borders


@inline
def _read(job: _Job, row: int, worker: int) -> tuple[Array, float]:
    """A row's coordinates and their error."""
    point = view(address_in(job.arenas[worker]), (job.arenas.shape[1] // 8,), np.float64)
    return point, read_coordinates(job.problem.metric, job.rows, row, point)


@inline
def _locate(borders: Borders, point: Array) -> tuple[int, float]:
    """A point's region, and its distance from the nearest plane on the way there."""
    node, clearance = 1, math.inf
    while node < borders.columns.size:
        gap = point[borders.columns[node]] - borders.values[node]
        node, clearance = 2 * node + (gap > 0), min(clearance, abs(gap))
    return node - borders.columns.size, clearance


@inline
def _distance_to(borders: Borders, point: Array, region: int) -> float:
    """How far a point is beyond any plane that bounds a region."""
    node, distance = borders.columns.size + region, 0.0
    while node > 1:
        gap = point[borders.columns[node // 2]] - borders.values[node // 2]
        node, distance = node // 2, max(distance, -gap if node & 1 else gap)
    return distance


@inline
def _reach(job: _Job, query: int, error: float) -> float:
    """No wanted row differs from a query by more in any coordinate. The rows' error is allowed."""
    length = to_length(job.problem.metric, cutoff(job.problem.collector, query), 1 + 2.0**-20)
    reach = length + error + job.allowance + 2.0**-500  # The last covers squares that underflow.
    return reach if reach < math.inf else math.inf


@inline
def _rows_of(job: _Job, item: int) -> range:
    return range(item * _ROWS_PER_ITEM, min((item + 1) * _ROWS_PER_ITEM, job.rows.size))


@kernel
def _label_rows(job: _Job, item: int, worker: int) -> int:
    """Rows that are farther than the allowance from every plane are left out."""
    greatest = 0.0
    for row in _rows_of(job, item):
        if job.labels[row] != NOWHERE:
            point, error = _read(job, row, worker)
            region, clearance = _locate(job.borders, point)
            job.labels[row] = NOWHERE if clearance > job.allowance else region
            greatest = max(greatest, error)
    job.greatest[item] = greatest
    return 0


@kernel
def _find_border_queries(job: _Job, item: int, worker: int) -> int:
    greatest = 0.0
    for query in _rows_of(job, item):
        if job.labels[query] != NOWHERE:
            point, error = _read(job, query, worker)
            reach = _reach(job, query, error)
            if not _locate(job.borders, point)[1] > reach:
                job.labels[query], greatest = _AT_BORDER, max(greatest, reach)
    job.greatest[item] = greatest
    return 0


@kernel
def _find_visitors(job: _Job, item: int, worker: int) -> int:
    for query in _rows_of(job, item):
        if job.labels[query] > NOWHERE:
            point, error = _read(job, query, worker)
            is_far = _distance_to(job.borders, point, job.region) > _reach(job, query, error)
            stays = is_far or _locate(job.borders, point)[0] == job.region
            job.labels[query] = _AT_BORDER if stays else VISITING
    return 0


@driver
def _open_job(
    problem: Problem, rows: Rows, labels: Array, borders: Borders, allowance: float, region: int
) -> tuple[_Job, Work]:
    width, items = coordinate_count(problem.metric, rows.width), ceil_div(rows.size, _ROWS_PER_ITEM)
    cycles = rows.size * (LOCATE_ROW + width)
    work = Work(items, threads_for(cycles), cycles, 0)
    arenas = allocate_arenas(work.workers, 8 * padded(width))
    return _Job(problem, rows, labels, borders, allowance, region, np.zeros(items), arenas), work


@driver
def _relabel(problem: Problem, rows: Rows, labels: Array, borders: Borders, depth: float) -> float:
    """Label the rows within `depth` of a border, and return their greatest error."""
    job, work = _open_job(problem, rows, labels, borders, depth, 0)
    run(_label_rows, job, work, None)
    return float(job.greatest.max())


@driver
def draw_map(problem: Problem, row_labels: Array, regions: int) -> Map:
    """`row_labels` starts as 0, or as NOWHERE for rows to leave out."""
    borders = _find_borders(problem.metric, problem.train, row_labels, regions)
    query_labels, error = np.zeros(problem.queries.size, np.uint8), 0.0
    if regions > 1:
        error = _relabel(problem, problem.train, row_labels, borders, math.inf)
        _relabel(problem, problem.queries, query_labels, borders, math.inf)
    return Map(borders, row_labels, query_labels, error)


@driver
def narrow_to_borders(problem: Problem, map_: Map) -> None:
    """Mark the queries that may want rows of other regions, and keep only the rows that may be."""
    job, work = _open_job(problem, problem.queries, map_.query_labels, map_.borders, map_.error, 0)
    run(_find_border_queries, job, work, None)
    _relabel(problem, problem.train, map_.row_labels, map_.borders, float(job.greatest.max()))


@driver
def mark_visitors(problem: Problem, map_: Map, region: int) -> None:
    """Of the queries at borders, label as VISITING those from elsewhere that reach a region."""
    queries, labels = problem.queries, map_.query_labels
    job, work = _open_job(problem, queries, labels, map_.borders, map_.error, region)
    run(_find_visitors, job, work, None)
