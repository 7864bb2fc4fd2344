"""Estimate the size of a radius search's answer from a random sample of pairs."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import KernelMetric, read_point, reference_cycles, reference_distance
from numbaknn._metrics.union import is_worth_merging
from numbaknn._rows.equality import mixed
from numbaknn._rows.rows import Rows, padded, prefetch_row
from numbaknn._runtime.jit import driver, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div
from numbaknn._runtime.pointers import address_in, atomic_add
from numbaknn._search.collect.collector import Reach, asks, radius_of
from numbaknn._search.collect.filters import Filters, may_match, passes_mask
from numbaknn._search.request import Request
from numbaknn._simd.costs import FETCH_ROW

_PAIRS_PER_ITEM, _PAIRS_AHEAD = 128, 8
_MOST_CYCLES = 1e9
_FEW_PAIRS = 16384  # These cost little beside any search that needs a sample.
# By Chernoff's bound, the root of a count of hits is this far above the root of its mean with a
# probability below exp(-6 * 6), or 2e-16.
_SAFE_MARGIN = 6.0


class Estimate(NamedTuple):
    """How many pairs a search will find."""

    likely: float
    least: float  # Safe to refuse the search on.


class _Census(NamedTuple):
    metric: KernelMetric
    queries: Rows
    train: Rows
    filters: Filters
    reach: Reach
    points: Array  # Room for two, for each worker.
    hits: Array


@inline
def _drawn(job: _Census, draw: int) -> tuple[int, int]:
    return mixed(2 * draw + 1) % job.queries.size, mixed(2 * draw + 2) % job.train.size


@kernel
def _count_hits(job: _Census, item: int, worker: int) -> int:
    metric, filters, hits = job.metric, job.filters, 0
    x, y = job.points[worker, 0], job.points[worker, 1]
    for draw in range(item * _PAIRS_PER_ITEM, (item + 1) * _PAIRS_PER_ITEM):
        query, row = _drawn(job, draw + _PAIRS_AHEAD)
        prefetch_row(job.queries, query)
        prefetch_row(job.train, row)
        query, row = _drawn(job, draw)
        is_eligible = passes_mask(filters.mask, row) and may_match(filters, query, row)
        if is_eligible and row >= job.reach.first_row + query and asks(filters, job.reach, query):
            read_point(metric, job.queries, query, x)
            read_point(metric, job.train, row, y)  # The search will report a bad value.
            hits += reference_distance(metric, x, y, job.train.width) <= radius_of(job.reach, query)
    atomic_add(address_in(job.hits), hits)
    return 0


@driver
def estimate_pairs(request: Request, reach: Reach, size: float) -> Estimate:
    """Sample enough pairs, if that is cheap, to tell whether the answer has about `size`."""
    metric, queries, train = request.metric, request.queries, request.train
    pairs, length = float(queries.size) * train.size, padded(train.width)
    each = FETCH_ROW + 2.0 * length + reference_cycles(metric, train.width)
    cheap = min(_FEW_PAIRS + (queries.size + train.size) / 8, _MOST_CYCLES / each)
    items = ceil_div(int(min(64 * pairs / size, cheap, pairs / 16)), _PAIRS_PER_ITEM)
    cycles = each * items * _PAIRS_PER_ITEM
    workers = min(threads_for(cycles), request.budget // (16 * length))
    if items == 0 or workers == 0 or is_worth_merging(metric, train):
        return Estimate(0.0, 0.0)
    points, hits = allocate((workers, 2, length), np.float64), np.zeros(1, np.int64)
    job = _Census(metric, queries, train, request.filters, reach, points, hits)
    run(_count_hits, job, Work(items, workers, cycles, 0), None)
    weight = pairs / (items * _PAIRS_PER_ITEM)
    return Estimate(weight * hits[0], weight * max(0.0, math.sqrt(hits[0]) - _SAFE_MARGIN) ** 2)
