"""Screen a set against itself, with one tile for both directions of a pair.

The rows are cut into sections, two of which fit the budget with a list of candidates for each row.
Sections are cut into blocks, which meet as in a round-robin tournament. A thread locks the two
blocks that it plays. It seldom has to wait, since a block has only one partner in each round.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import Encoding, projects
from numbaknn._rows.rows import slice_rows
from numbaknn._runtime.arenas import allocate_arenas, cursor_at, position
from numbaknn._runtime.grid import Grid, new_locks
from numbaknn._runtime.jit import driver, formula, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div
from numbaknn._runtime.pointers import address_in, atomic_swap, refer
from numbaknn._runtime.progress import expect
from numbaknn._search.collect.filters import NO_LABELS
from numbaknn._search.passes import encoding_workers
from numbaknn._search.report import count_pairs
from numbaknn._search.request import Call
from numbaknn._search.screen.chunk import bytes_per_row, encode_chunk, listed_order, panels_of
from numbaknn._search.screen.details import prefetch_details
from numbaknn._search.screen.eligible import eligible_lanes
from numbaknn._search.screen.extents import RUN, append_slots, out_of_reach, squared_gaps
from numbaknn._search.screen.panel_filter import filter_panel
from numbaknn._search.screen.reverse import filter_both_ways
from numbaknn._search.screen.state import (
    RECHECKED,
    SCREENED,
    Limits,
    QueryBlock,
    Screen,
    carve_shared_block,
)
from numbaknn._search.screen.verify import anyone_stays, close_slots, open_slots
from numbaknn._search.screening import limits_for
from numbaknn._search.strategies import Strategy
from numbaknn._search.tree.order import kd_order
from numbaknn._simd.costs import COSTS, pair_cycles
from numbaknn._simd.tile import STRIP
from numbaknn._simd.widen import LANES

GRAIN = 4 * STRIP  # Queries that stay in the cache together. It is a whole number of runs.
assert GRAIN % RUN == 0
_MOST_GRAINS, _BLOCKS_PER_WORKER, _FEWEST_LEAGUES = 8, 6, 4
_OPEN, _PLAY, _CLOSE = range(3)


class _Job(NamedTuple):
    screen: Screen  # Its pending queries are its chunk's rows, in the same order.
    states: Array  # The part of a QueryBlock that all workers share.
    block_size: int
    # If not 0, the blocks before this play only the others, which are no more in number.
    split: int
    locks: Array  # One for each block.
    phase: int


@formula
def _capacity(k: int, encoding: Encoding) -> int:
    """Less than a worker's own lists have, since every row has one."""
    return 2 * k + 32 + (0 if projects(encoding) else min(encoding.width, 1024) // 8)


@formula
def _sizes(encoding: Encoding, rows: int, capacity: int) -> tuple[int, int]:
    """The bytes that all workers share, and those that each has."""
    shared, own = cursor_at(0), cursor_at(0)
    carve_shared_block(shared, own, encoding, rows, GRAIN, capacity)
    return position(shared), position(own)


@inline
def _list_slots(job: Screen, block: QueryBlock, number: int, grain: range) -> int:
    """List the slots that must meet a run of rows, and count them."""
    reach, listed, is_boxed = 0.0, 0, job.chunk.strategy.projects
    for lane in range(number * RUN, min((number + 1) * RUN, job.pending.size) if is_boxed else 0):
        reach = max(reach, block.terms.reach[lane])
    for first in range(grain.start, grain.stop, LANES):
        far = 0
        if is_boxed:
            gaps = squared_gaps(job.chunk.extents[number], block.codes, first)
            far = out_of_reach(job.chunk.extents[number], block.terms, first, gaps, reach)
        listed = append_slots(block.slots, listed, range(first, grain.stop), ~far)
    return listed


@inline
def _play_run(job: Screen, block: QueryBlock, number: int, grain: range, both_ways: bool) -> None:
    count = _list_slots(job, block, number, grain)
    for panel in panels_of(job.chunk, number):
        for first in range(0, count, STRIP):
            prefetch_details(job.chunk, panel + 1, first // STRIP)
            if both_ways:
                filter_both_ways(job, block, panel, range(first, min(first + STRIP, count)))
            else:
                filter_panel(job, block, panel, range(first, min(first + STRIP, count)))


@kernel
def _play(job: Screen, block: QueryBlock, slots: range, others: range) -> None:
    """A block that plays itself holds both directions of each pair already."""
    first_run, runs = others.start // RUN, ceil_div(len(others), RUN)
    for start in range(slots.start, slots.stop, GRAIN):
        grain = range(start, min(start + GRAIN, slots.stop))
        for step in range(runs):  # Against its own block, a grain starts with its own rows.
            number = first_run + ((start - slots.start) // RUN + step) % runs
            _play_run(job, block, number, grain, others.start != slots.start)


@inline
def _slots_of(job: _Job, number: int) -> range:
    first = number * job.block_size
    return range(first, min(first + job.block_size, job.screen.pending.size))


@formula
def _league_size(blocks: int) -> int:
    """A power of two, so that a league is a node of the k-d order."""
    size = 1
    while 2 * size * _FEWEST_LEAGUES <= blocks:
        size *= 2
    return size


@formula
def count_rounds(blocks: int, split: int) -> int:
    return split or _league_size(blocks) - 1 + blocks


@formula
def partner(blocks: int, split: int, number: int, round_number: int) -> int:
    """The later block that a block plays in a round, or -1.

    Blocks first play within their leagues, the nearest first. Leagues then meet by the circle
    method, which leaves few blocks idle in a round, however many there are.
    """
    league = _league_size(blocks)
    if split:
        other = split + (number + round_number) % split if number < split else -1
    elif round_number < league - 1:
        other = number ^ (round_number + 1)
    else:
        other = (round_number - number) % blocks
        other = other if other ^ number >= league else -1
    return other if number < other < blocks else -1


@inline
def _play_locked(job: _Job, block: QueryBlock, number: int, other: int) -> None:
    """The earlier block is always locked first, so two threads cannot wait for each other."""
    slots, others, locks = _slots_of(job, number), _slots_of(job, other), address_in(job.locks)
    for held in number, other:
        while atomic_swap(locks + 8 * held, 1):
            pass
    if anyone_stays(block, slots) or anyone_stays(block, others):
        _play(job.screen, block, slots, others)
    for held in number, other:
        atomic_swap(locks + 8 * held, 0)


@kernel
def _serve_block(job: _Job, item: int, worker: int) -> int:
    round_number, number = divmod(item, job.locks.size)
    screen, slots = job.screen, _slots_of(job, number)
    shared, own = cursor_at(address_in(job.states)), cursor_at(address_in(screen.arenas[worker]))
    chunk, capacity = screen.chunk, screen.limits.capacity
    rows = chunk.order.size
    block = refer(carve_shared_block(shared, own, chunk.encoding, rows, GRAIN, capacity))
    block.pair_counts[SCREENED] = block.pair_counts[RECHECKED] = 0
    if job.phase == _OPEN:
        open_slots(screen, block, slots, 0)
        if job.split == 0:  # Each block starts against itself, which suits rows that are sorted.
            _play(screen, block, slots, slots)
    elif job.phase == _PLAY:
        other = partner(job.locks.size, job.split, number, round_number)
        if other >= 0:
            _play_locked(job, block, number, other)
    close_slots(screen, block, slots if job.phase == _CLOSE else range(0), 0)
    return 0


@driver
def _open_screen(
    call: Call, strategy: Strategy, encoding: Encoding, rows: Array, has_left: Array, workers: int
) -> Screen:
    problem, grid = call.problem, Grid(GRAIN, 1, 1)
    order, encoders = listed_order(rows), encoding_workers(call, encoding)
    chunk = encode_chunk(strategy, encoding, problem.train, 0, order, encoders)
    capacity = _capacity(problem.collector.k, encoding)
    limits = Limits(capacity, limits_for(chunk, problem.collector.k, encoding.width, 1).patience, 0)
    arenas = allocate_arenas(workers, _sizes(encoding, 0, capacity)[1])
    lanes, no_labels = eligible_lanes(order, NO_LABELS), allocate((0, 1), np.int64)
    shared = new_locks(grid), np.zeros(2, np.int64), arenas
    return Screen(problem, chunk, lanes, no_labels, rows, has_left, limits, grid, *shared)


@driver
def _tournament(call: Call, screen: Screen, size: int, split: int) -> None:
    """Let blocks of `size` rows meet, as `_Job.split` says."""
    rows, encoding = screen.pending.size, screen.chunk.encoding
    shared, _ = _sizes(encoding, screen.chunk.order.size, screen.limits.capacity)
    blocks, workers = ceil_div(rows, size), len(screen.arenas)
    states, locks = allocate_arenas(1, shared), np.zeros(blocks, np.int64)
    rounds = count_rounds(blocks, split)
    pairs = 2 * split * size * (rows - split * size) if split else rows * rows
    cycles = rows * (size * pair_cycles(encoding.tile) + COSTS.query)
    once = Work(blocks, workers, cycles, 0)
    all_rounds = Work(blocks * rounds, workers, cycles * rounds, pairs)
    for phase, work in (_OPEN, once), (_PLAY, all_rounds), (_CLOSE, once):
        run(_serve_block, _Job(screen, states, size, split, locks, phase), work, call.bar)
    count_pairs(screen.pair_counts[SCREENED], screen.pair_counts[RECHECKED])


@driver
def section_size(call: Call, encoding: Encoding) -> int:
    """The most rows in a section, or 0 if too few fit."""
    rows, capacity = call.problem.train.size, _capacity(call.problem.collector.k, encoding)
    shared, own = _sizes(encoding, GRAIN, capacity)
    if own > call.budget // 8 or encoding_workers(call, encoding) == 0:
        return 0
    grains = (call.budget * 3 // 4 - 5 * rows) // (shared + GRAIN * (bytes_per_row(encoding) + 24))
    return max(0, GRAIN * (grains if GRAIN * grains >= rows else grains // 2))


@driver
def _order_by_section(call: Call, encoding: Encoding, section: int) -> Array:
    """All the rows. If they are projected, each section is in k-d order."""
    train, order = call.problem.train, np.arange(call.problem.train.size, dtype=np.int32)
    for first in range(0, train.size if projects(encoding) else 0, section):
        rows = slice_rows(train, first, first + section)
        within = kd_order(encoding, rows, encoding_workers(call, encoding))
        order[first : first + rows.size] = first + within[: rows.size]
    return order


@driver
def screen_symmetrically(call: Call, strategy: Strategy, encoding: Encoding, most: int) -> Array:
    """Serve every row of a graph. Return, for each, whether it gave up."""
    rows, capacity = call.problem.train.size, _capacity(call.problem.collector.k, encoding)
    workers = threads_for(rows * rows * pair_cycles(encoding.tile))
    workers = min(workers, call.budget // 8 // _sizes(encoding, 0, capacity)[1])
    size = GRAIN * max(1, min(most, rows) // GRAIN // (workers * _BLOCKS_PER_WORKER))
    size = min(size, GRAIN * _MOST_GRAINS)
    section, has_left = most // size * size if most < rows else rows, np.zeros(rows, np.bool_)
    order = _order_by_section(call, encoding, section)
    expect(call.bar, rows * rows)
    for second in range(0, rows, section):
        later = order[second : second + section]
        for first in range(second, -1, -section):
            both = np.concatenate((order[first : min(first + section, second)], later))
            both = both.astype(np.int64)
            left, split = has_left[both], (both.size - later.size) // size
            # A screen that had a name would still hold its memory while the next one opens.
            _tournament(
                call, _open_screen(call, strategy, encoding, both, left, workers), size, split
            )
            has_left[both] = left
    return has_left
