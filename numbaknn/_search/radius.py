"""Turn what a radius search has collected into each query's sorted rows."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._rows.rows import slice_rows
from numbaknn._runtime.arenas import allocate_arenas, cursor_at, position
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, entry_kernel, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import (
    Array,
    address_of,
    allocate,
    ceil_div,
    check_result_fits,
)
from numbaknn._runtime.pointers import address_in, refer
from numbaknn._search.collect.collector import Within, radius_collector
from numbaknn._search.collect.filters import Filters, labels_from
from numbaknn._search.collect.sorting import Pairs, carve_sorter, slice_pairs, sort_pairs
from numbaknn._search.ladder import Request, search
from numbaknn._search.prepared import Prepared

_LOG_ENTRY_BYTES = 32
_CELLS_PER_ITEM = 4096


class _Ordering(NamedTuple):
    pairs: Pairs
    starts: Array
    step: int
    room: int
    arenas: Array


@kernel
def _order_queries(job: _Ordering, item: int, worker: int) -> int:
    cursor, starts = cursor_at(address_in(job.arenas[worker])), job.starts
    sorter = refer(carve_sorter(cursor, job.room))
    for query in range(item * job.step, min((item + 1) * job.step, starts.size - 1)):
        sort_pairs(slice_pairs(job.pairs, starts[query], starts[query + 1] - starts[query]), sorter)
    return 0


@driver
def _put_in_order(pairs: Pairs, starts: Array, budget: int) -> None:
    queries, cells, cursor = starts.size - 1, pairs.indices.size, cursor_at(0)
    step, workers = max(1, _CELLS_PER_ITEM * queries // max(cells, 1)), threads_for(20.0 * cells)
    room = min(cells, budget // workers // 32)
    carve_sorter(cursor, room)
    job = _Ordering(pairs, starts, step, room, allocate_arenas(workers, position(cursor)))
    run(_order_queries, job, Work(ceil_div(queries, step), workers, 20.0 * cells, 0), None)


@entry_kernel
def _place_logged(log: Pairs, places: Array, starts: Array, result: Pairs) -> None:
    """Rows that were retracted come earlier in the log, so their replacements overwrite them."""
    for entry in range(len(places)):
        cell = starts[places[entry, 0]] + places[entry, 1]
        result.distances[cell], result.indices[cell] = log.distances[entry], log.indices[entry]


@driver
def _new_pairs(size: int) -> Pairs:
    return Pairs(allocate((size,), np.float64), allocate((size,), np.int64))


@entry_kernel
def _accumulate(counts: Array) -> None:
    for cell in range(1, counts.size):
        counts[cell] += counts[cell - 1]


@driver
def _search_into(
    request: Request, prepared: Prepared | None, radius: float, result: Pairs, starts: Array
) -> None:
    """Search again, now that each query's place in the result is known."""
    metric, queries, train, filters, budget, progress = request
    step = max(1, budget // 128)
    for first in range(0, queries.size, step):
        part = slice_rows(queries, first, first + step)
        counts = np.zeros(part.size + 1, np.int64)
        groups, own_row = labels_from(filters.groups, first), filters.own_row + first
        shifted = Filters(filters.mask, groups, filters.train_groups, own_row)
        within = Within(radius, address_of(counts), address_of(starts) + 8 * first, 0)
        again = Request(metric, part, train, shifted, budget, progress)
        search(again, prepared, radius_collector(result, within), budget // 2)
        _accumulate(counts)
        if (counts + starts[first] != starts[first : first + counts.size]).any():
            raise InputError("the rows changed during the search, or metric is not repeatable")


@driver
def within_radius(
    request: Request, prepared: Prepared | None, radius: float
) -> tuple[Array, Array, Array]:
    """Every row within the radius of each query, as distances, indices and offsets."""
    if math.isnan(radius) or (radius < 0 and not request.metric.traits.can_be_negative):
        raise InputError("radius must be a number that is not negative, not {}", radius)
    queries, budget = request.queries.size, request.budget - request.budget // 3
    room = min(request.budget // 3 // _LOG_ENTRY_BYTES, queries * request.train.size)
    starts = np.zeros(queries + 1, np.int64)
    places, log = allocate((room, 2), np.int64), _new_pairs(room)
    within = Within(radius, address_of(starts), 0, address_of(places))
    search(request, prepared, radius_collector(log, within), budget)
    logged, starts[0] = starts[0], 0
    _accumulate(starts)
    check_result_fits(16.0 * starts[-1], "use a smaller radius, or pass fewer queries at a time")
    result = _new_pairs(int(starts[-1]))
    if logged <= room:
        _place_logged(log, places[:logged], starts, result)
    else:
        _search_into(request, prepared, radius, result, starts)
    _put_in_order(result, starts, budget)
    return result.distances, result.indices, starts
