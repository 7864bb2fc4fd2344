"""Choose how sparse rows are searched, and run that within a memory budget.

A third of the budget is for the workers, and the rest for the index of one chunk of rows.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._encoding.bits import reads_as_bits
from numbaknn._metrics.metric import KernelMetric
from numbaknn._metrics.union import is_worth_merging
from numbaknn._rows.nonzeros import NonzeroLimits, count_entries, extent_of
from numbaknn._rows.rows import SPARSE, Rows, slice_rows
from numbaknn._rows.values import check_values
from numbaknn._runtime.arenas import allocate_arenas
from numbaknn._runtime.grid import ITEMS_PER_WORKER, Grid, locate, lock_for, new_locks, plan_grid
from numbaknn._runtime.jit import driver, formula, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import DEFAULT_MEMORY, Array, ceil_div, check_budget
from numbaknn._runtime.pointers import address_in, atomic_add, refer
from numbaknn._runtime.progress import expect
from numbaknn._search.collect.collector import asks
from numbaknn._search.problem import Problem
from numbaknn._search.report import count_pairs, count_served
from numbaknn._search.request import Call
from numbaknn._search.sparse import merge, walk
from numbaknn._search.sparse.inverted import (
    MOST_ENTRIES,
    Inverted,
    invert,
    inverted_bytes,
    no_inverted,
)
from numbaknn._search.sparse.scores import has_scores
from numbaknn._search.sparse.sieve import LONGEST_QUERY
from numbaknn._search.strategies import INVERTED, MERGE, is_allowed, is_planned
from numbaknn._simd import costs

_BYTES_PER_NEIGHBOUR = 1024  # Of the budget, so that the workers' lists take a small part of it.
_CYCLES_PER_ITEM = 3e6


class _Job(NamedTuple):
    problem: Problem
    inverted: Inverted
    queries: NonzeroLimits
    train: NonzeroLimits
    k: int  # What the workers' lists are sized for.
    grid: Grid
    locks: Array
    rechecked: Array
    arenas: Array


@driver
def follows_nonzeros(metric: KernelMetric, train: Rows) -> bool:
    """Whether to search these rows here, rather than in their dense form."""
    if is_planned():
        return is_worth_merging(metric, train) and not reads_as_bits(metric, train)
    is_valid = train.storage == SPARSE and metric.traits.sparse_lanes > 0
    return is_valid and (is_allowed(INVERTED) or is_allowed(MERGE))


@driver
def inverted_for(metric: KernelMetric, train: Rows) -> Inverted:
    """The index that an `Index` keeps, of rows whose values have been checked. It may be empty."""
    inverts = follows_nonzeros(metric, train) and has_scores(metric)
    if inverts and 0 < count_entries(train) + train.size <= MOST_ENTRIES:
        return invert(metric, train, 0, train.size, DEFAULT_MEMORY)
    return no_inverted()


@kernel
def _walk_item(job: _Job, item: int, worker: int) -> int:
    scratch = walk.open_scratch(address_in(job.arenas[worker]), job.queries, job.inverted, job.k)
    space, rechecked = refer(scratch), 0
    for query in locate(job.grid, item, job.problem.queries.size, 0)[0]:
        if asks(job.problem.filters, job.problem.collector.reach, query):
            rechecked += walk.walk_index(job.problem, job.inverted, query, space)
    atomic_add(address_in(job.rechecked), rechecked)
    return 0


@kernel
def _merge_item(job: _Job, item: int, worker: int) -> int:
    scratch = merge.open_scratch(address_in(job.arenas[worker]), job.queries, job.train, job.k)
    queries, rows = locate(job.grid, item, job.problem.queries.size, job.problem.train.size)
    for query in queries:
        if asks(job.problem.filters, job.problem.collector.reach, query):
            lock = lock_for(job.grid, job.locks, query)
            measured = merge.merge_rows(job.problem, query, rows, refer(scratch), lock)
            atomic_add(address_in(job.rechecked), measured)
    return 0


@formula
def _room_for_neighbours(call: Call, workers: int) -> int:
    return min(call.problem.collector.k, call.budget // workers // _BYTES_PER_NEIGHBOUR)


@driver
def _arenas_for(call: Call, workers: int, size: int) -> Array:
    check_budget(call.budget * 2 // 3, 2 * size)  # A radius search has only half the user's budget.
    return allocate_arenas(min(workers, call.budget // 3 // size), size)


@driver
def _walk_all(call: Call, extent: NonzeroLimits, inverted: Inverted) -> None:
    problem, queries = call.problem, call.problem.queries.size
    pairs, length = queries * inverted.size, inverted.extent.total / inverted.size
    rechecks = queries * (problem.collector.k + 2) * costs.union_cycles(length)
    cycles = pairs * (costs.WALK_PAIR + costs.WALK_NONZERO * length) + rechecks
    workers = min(threads_for(cycles), queries)
    k = _room_for_neighbours(call, workers)
    arenas = _arenas_for(call, workers, walk.walk_arena(extent, inverted.extent, inverted.size, k))
    block = ceil_div(queries, max(int(cycles / _CYCLES_PER_ITEM), ITEMS_PER_WORKER * workers))
    grid, rechecked = Grid(block, 1, ceil_div(queries, block)), np.zeros(1, np.int64)
    job = _Job(
        problem, inverted, extent, inverted.extent, k, grid, new_locks(grid), rechecked, arenas
    )
    run(_walk_item, job, Work(grid.items, len(arenas), cycles, pairs), call.bar)
    count_pairs(pairs, rechecked[0])


@formula
def _scan_cycles(metric: KernelMetric, queries: NonzeroLimits, length: float) -> float:
    """For one query and one row of `length` nonzeros."""
    if has_scores(metric) and queries.longest <= LONGEST_QUERY:
        return costs.SIEVE_ROW + costs.SIEVE_NONZERO * length
    return costs.union_cycles(queries.longest + length)


@driver
def _merge_all(call: Call, extent: NonzeroLimits) -> None:
    problem, queries, train = call.problem, call.problem.queries.size, extent_of(call.problem.train)
    pairs = queries * problem.train.size
    cycles = pairs * _scan_cycles(problem.metric, extent, train.total / problem.train.size)
    workers = threads_for(cycles)
    k = _room_for_neighbours(call, workers)
    arenas = _arenas_for(call, workers, merge.merge_arena(extent, train, k))
    grid, rechecked = plan_grid(queries, 8, 1, cycles, len(arenas)), np.zeros(1, np.int64)
    job = _Job(problem, no_inverted(), extent, train, k, grid, new_locks(grid), rechecked, arenas)
    run(_merge_item, job, Work(grid.items, len(arenas), cycles, pairs), call.bar)
    count_pairs(pairs * has_scores(problem.metric), rechecked[0])


@driver
def _rows_that_fit(train: Rows, first: int, budget: int) -> int:
    """How many rows from `first` can be indexed at once. At least one is."""
    least, most = 1, train.size - first
    while least < most:
        size = most if least == 1 and most == train.size - first else (least + most + 1) // 2
        entries = count_entries(slice_rows(train, first, first + size))
        fits = (
            entries + size <= MOST_ENTRIES and inverted_bytes(train.width, size, entries) <= budget
        )
        least, most = (size, most) if fits else (least, size - 1)
    return least


@driver
def _walk_chunk(call: Call, extent: NonzeroLimits, first: int) -> int:
    size = _rows_that_fit(call.problem.train, first, call.budget * 2 // 3)
    _walk_all(
        call, extent, invert(call.problem.metric, call.problem.train, first, size, call.budget // 3)
    )
    return size


@driver
def _search(call: Call, prepared: Inverted) -> None:
    problem, metric, train = call.problem, call.problem.metric, call.problem.train
    if prepared.size == 0:
        check_values(train, "X_train", metric.traits.domain)
    queries, extent = problem.queries.size, extent_of(problem.queries)
    length = count_entries(train) / train.size
    scanning = queries * _scan_cycles(metric, extent, length)
    pays = prepared.size > 0 or scanning > costs.INVERT_ENTRY * (length + 1)
    inverts = has_scores(metric) and (pays if is_planned() else is_allowed(INVERTED))
    expect(call.bar, queries * train.size)
    if inverts and prepared.size:
        _walk_all(call, extent, prepared)
    elif inverts:
        first = 0
        while first < train.size:
            first += _walk_chunk(call, extent, first)
    else:
        _merge_all(call, extent)
    count_served(INVERTED if inverts else MERGE, queries)


@driver
def search_sparse(call: Call, prepared: Inverted) -> bool:
    """Serve all the queries, or return False. `prepared` indexes all the rows, or none."""
    problem = call.problem
    if not follows_nonzeros(problem.metric, problem.train):
        return False
    if problem.queries.size and problem.train.size:
        _search(call, prepared)
    return True
