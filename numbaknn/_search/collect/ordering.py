"""Move each query's rows from the log to the result, and sort them, on all threads."""

from typing import NamedTuple

import numpy as np

from numbaknn._runtime.arenas import allocate_arenas, cursor_at, position
from numbaknn._runtime.jit import driver, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import CACHE_LINE, Array, allocate, ceil_div
from numbaknn._runtime.pointers import address_in, prefetch, refer
from numbaknn._search.collect.collector import NO_RUN, read_log
from numbaknn._search.collect.sorting import (
    Pairs,
    carve_sorter,
    rank_by_index,
    slice_pairs,
    sort_by_index,
    sort_pairs,
)
from numbaknn._simd.costs import SORT_PAIR
from numbaknn._simd.widen import LANES

_CELLS_PER_ITEM = 1 << 18
_RUNS_AHEAD, _LINES_AHEAD = 6, 3
_MOST_RANKED = 4 * LANES


class Log(NamedTuple):
    """What a LOGGED collector has found."""

    entries: Pairs  # Empty if the rows are in the result already.
    last_runs: Array
    starts: Array  # Where each query's rows go in the result, and where the last one's end.


class _Job(NamedTuple):
    log: Log
    result: Pairs
    by_index: bool
    step: int
    room: int
    arenas: Array


@inline
def _prefetch_run(entries: Pairs, first: int) -> None:
    for line in range(_LINES_AHEAD):
        prefetch(address_in(entries.distances) + 8 * first + CACHE_LINE * line)
        prefetch(address_in(entries.indices) + 8 * first + CACHE_LINE * line)


@inline
def _is_one_short_run(entries: Pairs, first: int, count: int) -> bool:
    has_spare = first + count + LANES <= entries.indices.size
    return count <= _MOST_RANKED and has_spare and entries.indices[first] == count


@kernel
def _order_queries(job: _Job, item: int, worker: int) -> int:
    sorter = refer(carve_sorter(cursor_at(address_in(job.arenas[worker])), job.room))
    entries, last_runs, starts = job.log.entries, job.log.last_runs, job.log.starts
    for query in range(item * job.step, min((item + 1) * job.step, last_runs.size)):
        count, last_run = starts[query + 1] - starts[query], last_runs[query]
        rows = slice_pairs(job.result, starts[query], count)
        if entries.indices.size:
            _prefetch_run(entries, last_runs[min(query + _RUNS_AHEAD, last_runs.size - 1)])
        if (
            count
            and job.by_index
            and entries.indices.size
            and _is_one_short_run(entries, last_run, count)
        ):
            rank_by_index(slice_pairs(entries, last_run + 1, count), rows)
        elif count:
            read_log(entries, last_run if entries.indices.size else NO_RUN, rows)
            if job.by_index:
                sort_by_index(rows, sorter)
            else:
                sort_pairs(rows, sorter)
    return 0


@driver
def _step_for(queries: int, cells: int) -> int:
    """Queries in one item. Two threads that first touch the same huge page would both clear it."""
    even = max(1, _CELLS_PER_ITEM * queries // max(cells, 1))
    return max(1, min(even, queries // (4 * threads_for(SORT_PAIR * cells))))


@driver
def put_in_order(log: Log, result: Pairs, by_index: bool, budget: int) -> None:
    """Order each query's rows by (distance, index), or by index alone."""
    queries, cells, cursor = log.last_runs.size, int(log.starts[-1] - log.starts[0]), cursor_at(0)
    step, workers = _step_for(queries, cells), threads_for(SORT_PAIR * cells)
    room = min(cells, budget // workers // 32)
    carve_sorter(cursor, room)
    job = _Job(log, result, by_index, step, room, allocate_arenas(workers, position(cursor)))
    run(_order_queries, job, Work(ceil_div(queries, step), workers, SORT_PAIR * cells, 0), None)


class _Naming(NamedTuple):
    starts: Array
    step: int
    queries: Array


@kernel
def _name_queries(job: _Naming, item: int, worker: int) -> int:
    starts = job.starts
    for query in range(item * job.step, min((item + 1) * job.step, starts.size - 1)):
        cells = job.queries[starts[query] : starts[query + 1]]
        for cell in range(cells.size):
            cells[cell] = query
    return 0


@driver
def query_of_each(starts: Array) -> Array:
    """For each cell of a result, the query whose row it holds."""
    queries, cells = starts.size - 1, int(starts[-1])
    step, cycles = _step_for(queries, cells), 4.0 * cells + 20.0 * queries
    job = _Naming(starts, step, allocate((cells,), np.int64))
    run(_name_queries, job, Work(ceil_div(queries, step), threads_for(cycles), cycles, 0), None)
    return job.queries
