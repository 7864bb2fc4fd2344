"""The direct scan: the reference distance to every row. It takes any metric and any data."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._matrix.direct_plan import MOST_QUERIES, STACK_CELLS, block_on_stack, plan_direct
from numbaknn._matrix.strips import LONG_STRIP, Strip, carve_strip, measure_strip, strip_length
from numbaknn._metrics.metric import read_point
from numbaknn._rows.values import refuse_values
from numbaknn._runtime.arenas import Cursor, allocate_arenas, carve, cursor_at, position
from numbaknn._runtime.grid import Grid, locate, lock_for, new_locks
from numbaknn._runtime.jit import driver, formula, inline, kernel, remembered_formula
from numbaknn._runtime.launch import run
from numbaknn._runtime.memory import Array, round_up
from numbaknn._runtime.pointers import address_in, refer, stack_buffer, view
from numbaknn._runtime.progress import Bar, expect
from numbaknn._search.collect.collector import (
    cutoff,
    first_wanted_by_any,
    keeps_nearest,
    offer,
    wants_later_rows,
)
from numbaknn._search.collect.filters import NOT_AMONG_ROWS, may_match, passes_mask
from numbaknn._search.collect.sorting import Pairs, Sorter, carve_pairs, carve_sorter, slice_pairs
from numbaknn._search.problem import Problem
from numbaknn._search.report import count_pairs, count_served
from numbaknn._search.strategies import SCAN
from numbaknn._simd.vectors import (
    count_bits,
    first_bits,
    load,
    lowest_bit,
    smaller,
    smallest,
    splat,
    store,
    without_lowest_bit,
)
from numbaknn._simd.widen import LANES

_BITS = 64


class Lengths(NamedTuple):
    """The sizes of a scan's lists."""

    strip: int
    due: int  # Rows wait for their query, and are offered together once there are this many.
    room: int  # The most that can wait, since they are counted only at the end of a strip.


class Scan(NamedTuple):
    """The job of one direct scan."""

    problem: Problem
    pending: Array  # The queries to serve.
    lengths: Lengths
    grid: Grid
    locks: Array
    arenas: Array


class _Scratch(NamedTuple):
    strip: Strip
    cutoffs: Array
    counts: Array
    waiting: Pairs
    sorter: Sorter


@formula
def _lengths_for(strip: int, due: int) -> Lengths:
    return Lengths(strip, due, due + strip // 8)


@formula
def _carve_block(cursor: Cursor, queries: int, width: int, lengths: Lengths) -> _Scratch:
    return _Scratch(
        carve_strip(cursor, queries, width, lengths.strip),
        carve(cursor, (MOST_QUERIES,), np.float64),
        carve(cursor, (MOST_QUERIES,), np.int64),
        carve_pairs(cursor, queries * round_up(lengths.room, 8)),
        carve_sorter(cursor, lengths.room),
    )


@remembered_formula
def _arena_size(queries: int, width: int, lengths: Lengths) -> int:
    cursor = cursor_at(0)
    _carve_block(cursor, queries, width, lengths)
    return position(cursor)


@formula
def scan_arena(queries: int, width: int, k: int) -> int:
    """The size of the arena that `scan_here` needs."""
    return _arena_size(queries, width, _lengths_for(LONG_STRIP, k))


@kernel
def _offer_waiting(job: Scan, block: _Scratch, slot: int, query: int) -> None:
    found = slice_pairs(block.waiting, slot * job.lengths.room, block.counts[slot])
    offer(job.problem.collector, query, found, block.sorter, lock_for(job.grid, job.locks, query))
    block.counts[slot] = 0
    block.cutoffs[slot] = min(block.cutoffs[slot], cutoff(job.problem.collector, query))


@inline
def _first_cutoff(distances: Array, wanted: int) -> float:
    """A distance that `wanted` rows are within, and few more: the wanted-th of the lanes' least.

    Without it a query would keep every one of its first rows, and then sort most of them away.
    """
    least = splat(math.inf, LANES)
    for start in range(0, distances.size - LANES + 1, LANES):
        least = smaller(load(distances, start, LANES), least)
    if wanted == 1:
        return smallest(least)
    lanes, bound = view(stack_buffer(LANES), (LANES,), np.float64), math.inf
    store(lanes, 0, least)
    for distance in lanes:
        bound = min(bound, distance if count_bits(least <= distance) >= wanted else math.inf)
    return bound


@inline
def _keep_near(job: Scan, block: _Scratch, slot: int, query: int, size: int) -> bool:
    """Keep the strip's rows that are near a query. False if a distance is NaN."""
    distances, filters, room = block.strip.distances[slot], job.problem.filters, job.lengths.room
    wanted = job.problem.collector.k + (filters.own_row != NOT_AMONG_ROWS)
    is_first = keeps_nearest(job.problem.collector) and block.cutoffs[slot] == math.inf
    if is_first and wanted <= LANES <= size and not filters.groups.address:
        block.cutoffs[slot] = _first_cutoff(distances[:size], wanted)
    waiting, rows = slice_pairs(block.waiting, slot * room, room), block.strip.rows
    for start in range(0, size, _BITS):
        far, count, farthest = 0, min(_BITS, size - start), block.cutoffs[slot]
        for lane in range(0, count, LANES):
            far |= (load(distances, start + lane, LANES) > farthest) << lane
        near = ~far & first_bits(count)
        while near:
            place, near = np.uint64(start + lowest_bit(near)), without_lowest_bit(near)
            if may_match(filters, query, rows[place]):
                if math.isnan(distances[place]):
                    return False
                cell = np.uint64(block.counts[slot])
                waiting.distances[cell], waiting.indices[cell] = distances[place], rows[place]
                block.counts[slot] += 1
                if block.counts[slot] == room:
                    _offer_waiting(job, block, slot, query)
    if block.counts[slot] >= job.lengths.due:
        _offer_waiting(job, block, slot, query)
    return True


@kernel
def scan_item(job: Scan, item: int, worker: int) -> int:
    problem, metric, train = job.problem, job.problem.metric, job.problem.train
    places, rows = locate(job.grid, item, job.pending.size, train.size)
    queries = job.pending[places.start : places.stop]
    cursor = cursor_at(address_in(job.arenas[worker]))
    block = refer(_carve_block(cursor, queries.size, train.width, job.lengths))
    for slot in range(queries.size):
        if not read_point(metric, problem.queries, queries[slot], block.strip.points[slot]):
            return 1
        block.counts[slot], block.cutoffs[slot] = 0, cutoff(problem.collector, queries[slot])
    size = 0
    for row in range(max(rows.start, first_wanted_by_any(problem.collector, queries)), rows.stop):
        if passes_mask(problem.filters.mask, row):
            block.strip.rows[size], size = row, size + 1
        elif not read_point(metric, train, row, block.strip.batch[0]):
            return 1
        if size == job.lengths.strip or row == rows.stop - 1:
            if not measure_strip(metric, train, block.strip, size):
                return 1
            for slot in range(queries.size):
                if not _keep_near(job, block, slot, queries[slot], size):
                    return 1
            size = 0
    for slot in range(queries.size):
        if block.counts[slot]:
            _offer_waiting(job, block, slot, queries[slot])
    return 0


@inline
def scan_here(problem: Problem, pending: Array, arenas: Array) -> bool:
    """Scan for the k nearest rows of one block, on this thread. False for a bad value."""
    lengths, no_locks = _lengths_for(LONG_STRIP, problem.collector.k), pending[:0]
    job = Scan(problem, pending, lengths, Grid(pending.size, 1, 1), no_locks, arenas)
    return scan_item(refer(job), 0, 0) == 0


@inline
def scan_on_stack(problem: Problem) -> bool:
    """As `scan_here`, for all the queries. False also if one query's lists do not fit the stack."""
    queries, width, k = problem.queries.size, problem.train.width, problem.collector.k
    block = block_on_stack(queries, (scan_arena(1, width, k), scan_arena(2, width, k)))
    if block == 0 or scan_arena(block, width, k) > 8 * STACK_CELLS:
        return False
    arenas = view(stack_buffer(STACK_CELLS), (1, 8 * STACK_CELLS), np.uint8)
    for first in range(0, queries, block):
        pending = view(stack_buffer(MOST_QUERIES), (min(block, queries - first),), np.int64)
        for slot in range(pending.size):
            pending[slot] = first + slot
        if not scan_here(problem, pending, arenas):
            return False
    return True


@driver
def scan(problem: Problem, pending: Array, budget: int, bar: Bar) -> None:
    """Offer every training row to each pending query."""
    width, collector = problem.train.width, problem.collector
    due = min(collector.k if keeps_nearest(collector) else LANES, 1 + budget // 4096)
    lengths = _lengths_for(strip_length(budget), due)
    sizes = _arena_size(1, width, lengths), _arena_size(2, width, lengths)
    plan = plan_direct(problem.metric, pending.size, problem.train, sizes, budget)
    arenas = allocate_arenas(plan.work.workers, _arena_size(plan.grid.block, width, lengths))
    job = Scan(problem, pending, lengths, plan.grid, new_locks(plan.grid), arenas)
    expect(bar, plan.work.pairs)
    if not run(scan_item, job, plan.work, bar):
        refuse_values(problem.queries, problem.train, problem.metric.traits.domain)
    count_served(SCAN, pending.size)
    skipped = (pending + collector.reach.first_row).sum() if wants_later_rows(collector) else 0
    count_pairs(0, plan.work.pairs - skipped)
