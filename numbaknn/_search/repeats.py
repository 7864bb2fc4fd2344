"""Search once for queries that are copies of each other, and give them all the answer."""

from typing import Any, NamedTuple

import numpy as np

from numbaknn._rows.gather import gather_rows, stored_bytes
from numbaknn._rows.rows import SPARSE, padded
from numbaknn._runtime.jit import driver, entry_kernel, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div, keep_alive
from numbaknn._search.collect.filters import NO_LABELS, NOT_AMONG_ROWS
from numbaknn._search.collect.sorting import Pairs, copy_pairs, slice_pairs
from numbaknn._search.nearest import Lists, empty_lists, nearest
from numbaknn._search.planner import Demand, ladder_cycles
from numbaknn._search.report import count_served
from numbaknn._search.request import Request
from numbaknn._search.screen.copies import FEWEST_SAMPLED_FROM, weighed_rows
from numbaknn._search.segments import Segments
from numbaknn._search.strategies import REPEATS
from numbaknn._simd.costs import HASH_ROW

_CELLS_PER_ITEM = 1 << 15
_MOST_RISKED = 0.5  # If only a greater share of copies would pay, no sample is taken.


class _Distinct(NamedTuple):
    """A request without its repeated queries."""

    request: Request
    places: Array  # For each query as given, its place in that request. Empty if it is unchanged.
    arrays: Any  # They must outlive the search.


class _Job(NamedTuple):
    source: Pairs
    places: Array
    k: int
    step: int
    target: Pairs


@entry_kernel
def _number_firsts(weights: Array, firsts: Array) -> None:
    """List the rows that are kept, and turn each weight into a place in that list."""
    count = 0
    for row in range(weights.size):
        if weights[row] < 0:
            weights[row] = weights[~weights[row]]
        else:
            weights[row], firsts[count], count = count, row, count + 1


@driver
def _least_share(request: Request, lists: Lists) -> float:
    """The share of copies among the queries at which it pays to find them."""
    queries, filters, k = request.queries, request.filters, lists.k
    if queries.size < FEWEST_SAMPLED_FROM or queries.storage == SPARSE or k < 1:
        return 1.0
    if filters.groups.address or filters.own_row != NOT_AMONG_ROWS or lists.radii.size > 1:
        return 1.0  # Copies may want different rows.
    searching = ladder_cycles(Demand(request.metric, request.train, queries.size, k))
    return queries.size * (2 * HASH_ROW + 8.0 * padded(queries.width) + 4 * k) / searching


@driver
def _distinct(request: Request, lists: Lists) -> _Distinct:
    """A quarter of the budget goes to the distinct queries and their lists."""
    metric, queries, train, filters, budget, progress, is_sparse = request
    share, k = _least_share(request, lists), lists.k
    if share < _MOST_RISKED:
        kept, places = weighed_rows(metric, queries, NO_LABELS, share, budget // 4)
        count = int(np.count_nonzero(kept))
        if count and places.nbytes + count * (8 + stored_bytes(queries) + 16 * k) <= budget // 4:
            firsts = allocate((count,), np.int64)
            _number_firsts(places, firsts)
            rows, copies = gather_rows(queries, firsts)
            count_served(REPEATS, queries.size - count)
            budget -= budget // 4
            fewer = Request(metric, rows, train, filters, budget, progress, is_sparse)
            return _Distinct(fewer, places, copies)
    return _Distinct(request, np.empty(0, np.int32), np.empty((0, 0), np.uint8))


@kernel
def _copy_lists(job: _Job, item: int, worker: int) -> int:
    k, places = job.k, job.places
    for query in range(item * job.step, min((item + 1) * job.step, places.size)):
        found = slice_pairs(job.source, k * places[query], k)
        copy_pairs(found, slice_pairs(job.target, k * query, k))
    return 0


@driver
def _repeated(found: Pairs, k: int, places: Array) -> tuple[Array, Array]:
    """The lists of the queries as given, from those of the distinct ones."""
    distances, indices = empty_lists(places.size, k)
    step, cycles = ceil_div(_CELLS_PER_ITEM, k), places.size * (10 + 8.0 * k)
    job = _Job(found, places, k, step, Pairs(distances.ravel(), indices.ravel()))
    run(_copy_lists, job, Work(ceil_div(places.size, step), threads_for(cycles), cycles, 0), None)
    return distances, indices


@driver
def nearest_without_repeats(
    request: Request, index: Segments | None, lists: Lists
) -> tuple[Array, Array]:
    """What `nearest` gives."""
    distinct = _distinct(request, lists)
    distances, indices = nearest(distinct.request, index, lists)
    keep_alive(distinct)
    if distinct.places.size == 0:
        return distances, indices
    return _repeated(Pairs(distances.ravel(), indices.ravel()), lists.k, distinct.places)
