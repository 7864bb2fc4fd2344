"""Find the donors of each gap: the nearest rows, by `nan_euclidean`, that have its column.

A query meets each training row once, however many gaps it has. A float32 screen takes a panel of
rows at a time, and only rows that may enter some gap's list get the reference distance.
docs/guarantees.md derives the screen's limit.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._api.metrics import as_metric
from numbaknn._metrics.metric import KernelMetric, read_point, reference_distance
from numbaknn._rows.dense import describe
from numbaknn._rows.rows import Rows, padded
from numbaknn._runtime.arenas import allocate_arenas
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, ceil_div
from numbaknn._search.collect.sorting import precedes
from numbaknn._search.report import count_pairs
from numbaknn._simd.vectors import (
    Vector,
    larger,
    load,
    lowest_bit,
    multiply_add,
    splat,
    without_lowest_bit,
)

_PANEL = 64  # Training rows that are screened together, one a lane.
_QUERIES_PER_ITEM = 64  # They share each panel while it is in cache.
_LARGEST_EXPONENT = 40  # Scaled values are below 2**40, so sums of their squares fit float32.
_ROUNDING = 2.0**-24
_UNDERFLOW = 2.0**-60  # More than a scaled gap can lose to underflow.
_SAMPLE = 1024


class Pool(NamedTuple):
    """Training rows, with NaN for their gaps, and their form for the screen."""

    rows: Array
    scale: float  # A power of two.
    centre: Array  # After scaling.
    panels: Array  # (panel, column, lane). Lanes past the last row are NaN.
    num_present: Array  # (panel, lane)


class Donors(NamedTuple):
    """Up to k rows for each gap, nearest first. Places that are left over hold inf and -1."""

    distances: Array
    indices: Array


def prepare_pool(rows: Array) -> Pool:
    """Centre and scale the rows, so that float32 keeps the gaps between them."""
    size, width = rows.shape
    largest = max(np.nanmax(rows, initial=0), -np.nanmin(rows, initial=0))
    scale = math.ldexp(1.0, min(_LARGEST_EXPONENT - math.frexp(largest)[1], 1000))
    sample = np.sort(rows[:: ceil_div(size, _SAMPLE)], axis=0)  # NaN sorts last.
    middles = sample[np.count_nonzero(sample == sample, axis=0) // 2, np.arange(width)]
    centre = np.nan_to_num(middles).astype(np.float64) * scale
    count = ceil_div(size, _PANEL)
    panels = allocate_arenas(count, 4 * width * _PANEL).view(np.float32).reshape(count, width, -1)
    step = max(1, _SAMPLE**2 // (width * _PANEL))  # In parts, since the float64 form is large.
    for start in range(0, count, step):
        part, out = rows[start * _PANEL : (start + step) * _PANEL], panels[start : start + step]
        lanes = np.full((len(out) * _PANEL, width), np.nan, np.float32)
        lanes[: len(part)] = part * np.float64(scale) - centre
        out[:] = lanes.reshape(-1, _PANEL, width).transpose(0, 2, 1)
    return Pool(rows, scale, centre, panels, (panels == panels).sum(axis=1, dtype=np.float32))


class _Search(NamedTuple):
    metric: KernelMetric
    queries: Rows
    train: Rows
    panels: Array
    num_present: Array
    order: Array  # Of the panels. In sorted data, each row might otherwise beat the one before.
    columns: Array  # Each query's columns: those that it has, and then its gaps.
    values: Array  # Its values for the screen, in that order.
    first_gaps: Array  # Query q owns gaps first_gaps[q] to first_gaps[q + 1].
    scale: float
    slack: Array  # For each query, what rounding its values and a row's can add to a gap.
    limits: Array  # For each gap: its next donor's mean squared gap on the screen is below this.
    donors: Donors
    points: Array  # Scratch: two rows for each worker.
    rechecked: Array  # For each item.


def find_donors(queries: Array, pool: Pool, k: int) -> Donors:
    """The donors of the NaN cells of `queries`, which are taken row by row."""
    (size, width), is_gap = queries.shape, np.isnan(queries)
    first_gaps = np.append(0, is_gap.sum(axis=1).cumsum())
    columns = np.ascontiguousarray(np.argsort(is_gap, axis=1, kind="stable"), np.int64)
    values, slack = _for_screen(queries, pool)
    shape, items = (first_gaps[-1], k), ceil_div(size, _QUERIES_PER_ITEM)
    cycles = size * pool.panels.size / 8
    work = Work(items, min(threads_for(cycles), items), cycles, 0)
    job = _Search(
        as_metric("nan_euclidean", 2),
        describe(queries),
        describe(pool.rows),
        pool.panels,
        pool.num_present,
        np.random.default_rng(0).permutation(len(pool.panels)),
        columns,
        np.ascontiguousarray(np.take_along_axis(values, columns, axis=1)),
        first_gaps,
        pool.scale,
        slack,
        np.full(shape[0], np.inf, np.float32),
        Donors(np.full(shape, np.inf), np.full(shape, -1, np.int64)),
        np.zeros((work.workers, 2, padded(width))),
        np.zeros(items, np.int64),
    )
    run(_search_item, job, work)
    count_pairs(size * len(pool.rows), job.rechecked.sum())
    return job.donors


def _for_screen(queries: Array, pool: Pool) -> tuple[Array, Array]:
    """The queries as the screen takes them, and their slack."""
    with np.errstate(over="ignore"):
        values = queries * np.float64(pool.scale) - pool.centre
    # Moving a value towards all the training values shortens its gaps, which is safe.
    bound = 2.0 ** (_LARGEST_EXPONENT + 2)
    values = values.clip(-bound, bound)
    largest = np.nanmax(np.abs(values), axis=1, initial=0)
    return values.astype(np.float32), 2 * _ROUNDING * largest + _UNDERFLOW


@kernel
def _search_item(job: _Search, item: int, worker: int) -> int:
    start = item * _QUERIES_PER_ITEM
    stop, rechecked = min(start + _QUERIES_PER_ITEM, job.queries.size), 0
    x, y = job.points[worker, 0], job.points[worker, 1]
    for panel in job.order:
        for query in range(start, stop):
            lanes = _screen(job, query, panel)
            if lanes:
                read_point(job.metric, job.queries, query, x)
            while lanes:
                row = panel * _PANEL + lowest_bit(lanes)
                read_point(job.metric, job.train, row, y)
                _offer(job, query, row, reference_distance(job.metric, x, y, job.train.width), y)
                lanes, rechecked = without_lowest_bit(lanes), rechecked + 1
    job.rechecked[item] = rechecked
    return 0


@inline
def _presence(values: Vector) -> Vector:
    """1 for a value and 0 for NaN."""
    return larger(multiply_add(values, 0.0, 1.0), 0.0)


@inline
def _screen(job: _Search, query: int, panel: int) -> int:
    """A bit for each row of the panel that may be a donor for one of the query's gaps."""
    panels, columns, values = job.panels, job.columns, job.values
    first, stop = job.first_gaps[query], job.first_gaps[query + 1]
    num_values = job.train.width - (stop - first)
    squares = splat(np.float32(0), _PANEL)
    for place in range(num_values):
        gaps = load(panels, (panel, columns[query, place], 0), _PANEL) - values[query, place]
        squares += larger(gaps * gaps, 0.0)  # NaN adds 0.
    shared, loosest = load(job.num_present, (panel, 0), _PANEL), np.float32(0)
    for gap in range(first, stop):
        column = columns[query, num_values + gap - first]
        shared -= _presence(load(panels, (panel, column, 0), _PANEL))
        loosest = max(loosest, job.limits[gap])
    lanes = 0
    if squares < shared * loosest:  # Never where no column is shared.
        for gap in range(first, stop):
            offered = load(panels, (panel, columns[query, num_values + gap - first], 0), _PANEL)
            if _beats(0.0, panel * _PANEL, job.donors, gap, -1):  # Not once copies fill the list.
                lanes |= (squares < shared * job.limits[gap]) & (offered == offered)
    return lanes


@inline
def _beats(distance: float, row: int, donors: Donors, gap: int, place: int) -> bool:
    return precedes(distance, row, donors.distances[gap, place], donors.indices[gap, place])


@inline
def _offer(job: _Search, query: int, row: int, distance: float, values: Array) -> None:
    """Put a row in the list of each gap that it can fill, if it is near enough."""
    distances, indices, stop = job.donors.distances, job.donors.indices, job.first_gaps[query + 1]
    width, last = job.train.width, distances.shape[1] - 1
    for gap in range(job.first_gaps[query], stop):
        value = values[job.columns[query, width - (stop - gap)]]
        if _beats(distance, row, job.donors, gap, last) and not math.isnan(value):
            place = last
            while place > 0 and _beats(distance, row, job.donors, gap, place - 1):
                distances[gap, place] = distances[gap, place - 1]
                indices[gap, place] = indices[gap, place - 1]
                place -= 1
            distances[gap, place], indices[gap, place] = distance, row
            job.limits[gap] = _limit(distances[gap, last] * job.scale, job.slack[query], width)


@inline
def _limit(cutoff: float, slack: float, width: int) -> float:
    """Exceeds the screen's mean squared gap for any row that is within a scaled cutoff."""
    gap = cutoff / math.sqrt(width) + slack
    return gap * gap * math.exp(2 * (width + 16) * _ROUNDING)
