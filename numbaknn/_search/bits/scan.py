"""The popcount of every pair. It prepares nothing, and so suits a few queries."""

from typing import NamedTuple

from numbaknn._encoding.bits import popcount_distances, read_named_rows, read_run
from numbaknn._matrix.popcount import BitScan, carve_bit_scan, plan_bit_blocks, popcount_cycles
from numbaknn._rows.values import refuse_values
from numbaknn._runtime.arenas import Cursor, allocate_arenas, cursor_at, position
from numbaknn._runtime.grid import Grid, locate, lock_for, new_locks
from numbaknn._runtime.jit import driver, formula, inline, kernel, remembered_formula
from numbaknn._runtime.launch import run
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, refer
from numbaknn._runtime.progress import Bar, expect
from numbaknn._search.bits.waiting import (
    Waiting,
    carve_waiting,
    is_wanted,
    keep,
    offer_waiting,
    open_slot,
    room_for,
)
from numbaknn._search.collect.filters import passes_mask
from numbaknn._search.problem import Problem
from numbaknn._search.report import count_pairs, count_served
from numbaknn._search.strategies import POPCOUNT
from numbaknn._simd.bitwise import LINE
from numbaknn._simd.vectors import first_bits, load, lowest_bit, without_lowest_bit


class _Job(NamedTuple):
    problem: Problem
    pending: Array
    room: int
    grid: Grid
    locks: Array
    arenas: Array


class _Scratch(NamedTuple):
    scan: BitScan
    waiting: Waiting


@formula
def _carve_block(cursor: Cursor, queries: int, width: int, room: int) -> _Scratch:
    return _Scratch(carve_bit_scan(cursor, queries, width), carve_waiting(cursor, queries, room))


@remembered_formula
def _arena(queries: int, width: int, room: int) -> int:
    cursor = cursor_at(0)
    _carve_block(cursor, queries, width, room)
    return position(cursor)


@inline
def _keep_near(problem: Problem, block: _Scratch, slot: int, first: int, count: int) -> None:
    waiting, distances = block.waiting, block.scan.distances
    for start in range(0, count, LINE):
        line, cutoff = load(distances, start, LINE), waiting.last.distances[slot]
        near = line <= cutoff if is_wanted(waiting, slot, cutoff, first + start) else line < cutoff
        near &= first_bits(min(LINE, count - start))
        while near:
            place, near = start + lowest_bit(near), without_lowest_bit(near)
            if passes_mask(problem.filters.mask, first + place):
                keep(problem, waiting, slot, distances[place], first + place)


@kernel
def _scan_item(job: _Job, item: int, worker: int) -> int:
    problem, cursor = job.problem, cursor_at(address_in(job.arenas[worker]))
    places, rows = locate(job.grid, item, job.pending.size, problem.train.size)
    block = refer(_carve_block(cursor, len(places), problem.train.width, job.room))
    scan, distances = block.scan, block.scan.distances
    for slot in range(len(places)):
        scan.queries.rows[slot] = query = job.pending[places.start + slot]
        open_slot(problem, block.waiting, slot, query, lock_for(job.grid, job.locks, query))
    good = read_named_rows(problem.queries, scan.queries, len(places))
    for first in range(rows.start, rows.stop, distances.size):
        count = min(distances.size, rows.stop - first)
        good &= read_run(problem.train, first, count, scan.train)
        for slot in range(len(places)):
            popcount_distances(problem.metric, scan.queries, slot, scan.train, count, distances)
            _keep_near(problem, block, slot, first, count)
    for slot in range(len(places)):
        offer_waiting(problem, block.waiting, slot)
    return int(not good)


@driver
def scan_bits(problem: Problem, pending: Array, budget: int, bar: Bar) -> bool:
    """Serve some queries. False if the budget is too small for that."""
    queries, train, room = pending.size, problem.train, room_for(problem.collector, budget)
    sizes = _arena(LINE, train.width, room), _arena(2 * LINE, train.width, room)
    if sizes[0] > budget:
        return False
    plan = plan_bit_blocks(queries, train.size, popcount_cycles(queries, train), sizes, budget)
    arenas = allocate_arenas(plan.work.workers, _arena(plan.grid.block, train.width, room))
    job = _Job(problem, pending, room, plan.grid, new_locks(plan.grid), arenas)
    expect(bar, plan.work.pairs)
    if not run(_scan_item, job, plan.work, bar):
        refuse_values(problem.queries, train)
    count_served(POPCOUNT, queries)
    count_pairs(0, plan.work.pairs)
    return True
