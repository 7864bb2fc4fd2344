"""The direct scan: the reference distance to every row. It takes any metric and any data."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._matrix.direct_plan import MOST_QUERIES, plan_direct
from numbaknn._metrics.metric import read_point, reference_distances
from numbaknn._rows.rows import padded
from numbaknn._rows.values import refuse_values
from numbaknn._runtime.arenas import Cursor, allocate_arenas, carve, cursor_at, position
from numbaknn._runtime.grid import Grid, locate, lock_for, new_locks
from numbaknn._runtime.jit import driver, formula, inline, kernel
from numbaknn._runtime.launch import run
from numbaknn._runtime.memory import Array, round_up
from numbaknn._runtime.pointers import address_in, refer
from numbaknn._runtime.progress import Bar, expect
from numbaknn._search.collect.collector import (
    cutoff,
    first_wanted_by_any,
    keeps_nearest,
    offer,
    wants_later_rows,
)
from numbaknn._search.collect.filters import may_match, passes_mask
from numbaknn._search.collect.sorting import Pairs, Sorter, carve_pairs, carve_sorter, slice_pairs
from numbaknn._search.problem import Problem
from numbaknn._search.report import count_pairs, count_served
from numbaknn._search.strategies import SCAN
from numbaknn._simd.vectors import first_bits, load, lowest_bit, without_lowest_bit
from numbaknn._simd.widen import LANES


class Scan(NamedTuple):
    """The job of one direct scan."""

    problem: Problem
    pending: Array  # The queries to serve.
    room: int  # Rows that wait for each query, to be offered together.
    grid: Grid
    locks: Array
    arenas: Array


class _Scratch(NamedTuple):
    points: Array
    point: Array
    distances: Array
    cutoffs: Array
    counts: Array
    waiting: Pairs
    sorter: Sorter


@formula
def _carve_block(cursor: Cursor, queries: int, width: int, room: int) -> _Scratch:
    return _Scratch(
        carve(cursor, (queries, padded(width)), np.float64),
        carve(cursor, (padded(width),), np.float64),
        carve(cursor, (MOST_QUERIES,), np.float64),
        carve(cursor, (MOST_QUERIES,), np.float64),
        carve(cursor, (MOST_QUERIES,), np.int64),
        carve_pairs(cursor, queries * round_up(room, 8)),
        carve_sorter(cursor, room),
    )


@formula
def scan_arena(queries: int, width: int, room: int) -> int:
    cursor = cursor_at(0)
    _carve_block(cursor, queries, width, room)
    return position(cursor)


@kernel
def _offer_waiting(job: Scan, block: _Scratch, slot: int, query: int) -> None:
    found = slice_pairs(block.waiting, slot * job.room, block.counts[slot])
    offer(job.problem.collector, query, found, block.sorter, lock_for(job.grid, job.locks, query))
    block.counts[slot], block.cutoffs[slot] = 0, cutoff(job.problem.collector, query)


@inline
def _keep_near(job: Scan, block: _Scratch, places: range, row: int) -> bool:
    """Keep a row for the queries that it is near. False if a distance is NaN."""
    far = 0
    for slot in range(0, len(places), LANES):
        far |= (load(block.distances, slot, LANES) > load(block.cutoffs, slot, LANES)) << slot
    near = ~far & first_bits(len(places))
    while near:
        slot, near = lowest_bit(near), without_lowest_bit(near)
        query, cell = job.pending[places.start + slot], slot * job.room + block.counts[slot]
        if may_match(job.problem.filters, query, row):
            if math.isnan(block.distances[slot]):
                return False
            block.waiting.distances[cell], block.waiting.indices[cell] = block.distances[slot], row
            block.counts[slot] += 1
            if block.counts[slot] == job.room:
                _offer_waiting(job, block, slot, query)
    return True


@kernel
def scan_item(job: Scan, item: int, worker: int) -> int:
    problem, metric, width = job.problem, job.problem.metric, job.problem.train.width
    places, rows = locate(job.grid, item, job.pending.size, problem.train.size)
    block = refer(
        _carve_block(cursor_at(address_in(job.arenas[worker])), len(places), width, job.room)
    )
    for slot in range(len(places)):
        query = job.pending[places.start + slot]
        if not read_point(metric, problem.queries, query, block.points[slot]):
            return 1
        block.counts[slot], block.cutoffs[slot] = 0, cutoff(problem.collector, query)
    first = first_wanted_by_any(problem.collector, job.pending[places.start : places.stop])
    for row in range(max(rows.start, first), rows.stop):
        if not read_point(metric, problem.train, row, block.point):
            return 1
        if passes_mask(problem.filters.mask, row):
            reference_distances(metric, block.points, block.point, width, block.distances)
            if not _keep_near(job, block, places, row):
                return 1
    for slot in range(len(places)):
        if block.counts[slot]:
            _offer_waiting(job, block, slot, job.pending[places.start + slot])
    return 0


@inline
def scan_here(problem: Problem, pending: Array, arenas: Array) -> bool:
    """Scan for the k nearest rows of one block, on this thread. False for a bad value."""
    grid, no_locks = Grid(pending.size, 1, 1), pending[:0]
    return (
        scan_item(refer(Scan(problem, pending, problem.collector.k, grid, no_locks, arenas)), 0, 0)
        == 0
    )


@driver
def scan(problem: Problem, pending: Array, budget: int, bar: Bar) -> None:
    """Offer every training row to each pending query."""
    width, collector = problem.train.width, problem.collector
    room = min(collector.k if keeps_nearest(collector) else LANES, 1 + budget // 4096)
    sizes = scan_arena(1, width, room), scan_arena(2, width, room)
    plan = plan_direct(problem.metric, pending.size, problem.train, sizes, budget)
    arenas = allocate_arenas(plan.work.workers, plan.arena)
    job = Scan(problem, pending, room, plan.grid, new_locks(plan.grid), arenas)
    expect(bar, plan.work.pairs)
    if not run(scan_item, job, plan.work, bar):
        refuse_values(problem.queries, problem.train)
    count_served(SCAN, pending.size)
    skipped = (pending + collector.reach.first_row).sum() if wants_later_rows(collector) else 0
    count_pairs(0, plan.work.pairs - skipped)
