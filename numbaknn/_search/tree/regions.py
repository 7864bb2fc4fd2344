"""Cut space into regions, for more rows than one tree can hold within the budget.

Trees over runs of row numbers each span all of space, so every query would walk them all. A tree
over one region is enough for nearly all the queries in it. The few whose answer may reach past the
region's border are searched again. All that is kept for a row is its region, in one byte.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.sample import sample_row
from numbaknn._metrics.metric import (
    KernelMetric,
    coordinate_count,
    read_coordinates,
    stretch_for,
    to_length,
)
from numbaknn._rows.rows import Rows, padded
from numbaknn._runtime.arenas import allocate_arenas
from numbaknn._runtime.jit import driver, entry_kernel, formula, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div
from numbaknn._runtime.pointers import address_in, refer, view
from numbaknn._search.collect.collector import cutoff, retract
from numbaknn._search.problem import Problem
from numbaknn._simd.vectors import load, lowest_bit, without_lowest_bit

MOST_REGIONS = 128
NOWHERE = MOST_REGIONS  # The label of a row that no query wants, or of a query that is not served.
_SAMPLE_PER_REGION = 256
_ROWS_PER_ITEM = 1 << 14
_LABELS_PER_LOOK = 32


class Borders(NamedTuple):
    """A binary tree of planes. Node i has children 2i and 2i + 1, and the root is node 1."""

    columns: Array
    values: Array  # A point goes to the second child if its coordinate is above this.


class _Job(NamedTuple):
    problem: Problem
    rows: Rows
    borders: Borders
    labels: Array
    errors: Array  # For each item, the greatest error of its rows' coordinates.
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
def find_borders(metric: KernelMetric, rows: Rows, labels: Array, regions: int) -> Borders:
    """Borders that give `regions`, a power of two, about equal shares of the labelled rows."""
    size = _SAMPLE_PER_REGION * regions
    sample = allocate((size, padded(coordinate_count(metric, rows.width))), np.float64)
    borders = Borders(np.zeros(regions, np.int64), np.zeros(regions))
    _read_sample(metric, rows, labels, sample)
    _split_sample(sample, np.ones(size, np.int64), borders)
    return borders


@inline
def _locate(job: _Job, row: int, worker: int) -> tuple[int, float, float]:
    """A row's region, its distance from the nearest border, and the error of its coordinates."""
    metric, borders, node, clearance = job.problem.metric, job.borders, 1, math.inf
    point = view(address_in(job.arenas[worker]), (job.arenas.shape[1] // 8,), np.float64)
    error = read_coordinates(metric, job.rows, row, point)
    while node < borders.columns.size:
        gap = point[borders.columns[node]] - borders.values[node]
        node, clearance = 2 * node + (gap > 0), min(clearance, abs(gap))
    return node - borders.columns.size, clearance, error


@kernel
def _label_rows(job: _Job, item: int, worker: int) -> int:
    greatest = 0.0
    for row in range(item * _ROWS_PER_ITEM, min((item + 1) * _ROWS_PER_ITEM, job.rows.size)):
        if job.labels[row] != NOWHERE:
            job.labels[row], _, error = _locate(job, row, worker)
            greatest = max(greatest, error)
    job.errors[item] = greatest
    return 0


@kernel
def _recall_queries(job: _Job, item: int, worker: int) -> int:
    problem, metric = job.problem, job.problem.metric
    stretch = stretch_for(metric, coordinate_count(metric, job.rows.width)) * (1 + 2.0**-20)
    for query in range(item * _ROWS_PER_ITEM, min((item + 1) * _ROWS_PER_ITEM, job.rows.size)):
        _, clearance, error = _locate(job, query, worker)
        reach = to_length(metric, cutoff(problem.collector, query), 1.0) * stretch
        # The constant covers squared distances that underflow.
        is_inside = clearance > reach + error + job.errors[0] + 2.0**-500
        if job.labels[query] == NOWHERE or not is_inside:
            job.labels[query] = NOWHERE
            retract(problem.collector, query, problem.train.size)
    return 0


@driver
def _open_job(
    problem: Problem, rows: Rows, borders: Borders, labels: Array, error: float
) -> tuple[_Job, Work]:
    width, items = coordinate_count(problem.metric, rows.width), ceil_div(rows.size, _ROWS_PER_ITEM)
    cycles = rows.size * (60.0 + width)
    work = Work(items, threads_for(cycles), cycles, 0)
    arenas = allocate_arenas(work.workers, 8 * padded(width))
    return _Job(problem, rows, borders, labels, np.full(items, error), arenas), work


@driver
def label_rows(problem: Problem, rows: Rows, borders: Borders, labels: Array) -> float:
    """Write each row's region, unless it is NOWHERE. Return the greatest error of a row."""
    job, work = _open_job(problem, rows, borders, labels, 0.0)
    run(_label_rows, job, work, None)
    return float(job.errors.max())


@driver
def recall_border_queries(problem: Problem, borders: Borders, labels: Array, error: float) -> None:
    """Retract the queries that may want rows of another region, and label them NOWHERE."""
    job, work = _open_job(problem, problem.queries, borders, labels, error)
    run(_recall_queries, job, work, None)


@entry_kernel
def _gather(labels: Array, label: int, start: int, members: Array) -> int:
    count = 0
    while start < labels.size and count < members.size:
        if start + _LABELS_PER_LOOK <= labels.size:
            found, step = load(labels, start, _LABELS_PER_LOOK) == label, _LABELS_PER_LOOK
        else:
            found, step = int(labels[start] == label), 1
        while found and count < members.size:
            members[count], found = start + lowest_bit(found), without_lowest_bit(found)
            count += 1
        start += step
    return count


@driver
def members_of(labels: Array, label: int, start: int, most: int) -> Array:
    """The first `most` rows from `start` on that have a label."""
    members = allocate((max(0, min(most, labels.size - start)),), np.int64)
    return members[: _gather(labels, label, start, members)]
