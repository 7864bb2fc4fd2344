"""Screen one chunk for many queries, on all threads."""

from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import Encoding, row_size, tile_for
from numbaknn._runtime.arenas import allocate_arenas, cursor_at, position
from numbaknn._runtime.grid import Grid, locate, new_locks, plan_grid
from numbaknn._runtime.jit import driver, formula, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, ceil_div
from numbaknn._runtime.pointers import address_in, refer
from numbaknn._runtime.progress import Bar
from numbaknn._search.collect.collector import first_wanted_by_any, keeps_nearest
from numbaknn._search.problem import Problem
from numbaknn._search.report import count_pairs
from numbaknn._search.screen.chunk import Chunk
from numbaknn._search.screen.panel_filter import filter_panel, is_wanted, place_in
from numbaknn._search.screen.shells import screen_by_shells
from numbaknn._search.screen.state import (
    RECHECKED,
    SCREENED,
    Limits,
    QueryBlock,
    Screen,
    capacity_for,
    carve_block,
)
from numbaknn._search.screen.verify import (
    anyone_stays,
    close_slots,
    open_block,
)
from numbaknn._search.tree.labels import node_labels
from numbaknn._search.tree.walk import screen_tree, walk_arena
from numbaknn._simd.contract import BYTES, PRODUCT
from numbaknn._simd.costs import leaf_cycles, pair_cycles
from numbaknn._simd.tile import STRIP, TILE_QUERIES

_MOST_STRIPS = 4
_BLOCK_BYTES = 1 << 19  # A block's words should stay in the second-level cache.
_PANELS_BETWEEN_LOOKS = 64


class Workers(NamedTuple):
    """The workers that a budget has room for. None, if it cannot hold one query."""

    number: int
    block: int
    arena: int


class Batch(NamedTuple):
    """The queries that are trying one strategy."""

    pending: Array
    has_left: Array
    workers: Workers


@formula
def arena_size(encoding: Encoding, queries: int, capacity: int) -> int:
    cursor = cursor_at(0)
    carve_block(cursor, encoding, queries, capacity)
    return max(position(cursor), walk_arena(encoding, capacity))


@driver
def plan_workers(problem: Problem, encoding: Encoding, queries: int, room: int) -> Workers:
    capacity = capacity_for(problem.collector.k, problem.train.width)
    workers = threads_for(
        (queries + 8.0) * problem.train.size * pair_cycles(encoding.tile) + 2e3 * queries
    )
    strips = max(1, min(_MOST_STRIPS, _BLOCK_BYTES // (STRIP * row_size(encoding.tile))))
    block = min(queries, strips * STRIP)
    arena = arena_size(encoding, block, capacity)
    while block > 1 and arena * workers > room:
        block //= 2
        arena = arena_size(encoding, block, capacity)
    return Workers(min(workers, room // arena), block, arena)


@inline
def _screen_in_order(job: Screen, block: QueryBlock, count: int, panels: range, row: int) -> None:
    for panel in panels:
        if panel % _PANELS_BETWEEN_LOOKS == 0 and not anyone_stays(block, range(count)):
            break
        for first in range(0, count if is_wanted(job, panel, row) else 0, STRIP):
            filter_panel(job, block, panel, range(first, min(first + STRIP, count)))


@kernel
def screen_panels(job: Screen, item: int, worker: int) -> int:
    chunk, cursor = job.chunk, cursor_at(address_in(job.arenas[worker]))
    block = refer(carve_block(cursor, chunk.encoding, job.grid.block, job.limits.capacity))
    size = len(chunk.extents) if chunk.strategy.projects else len(chunk.panels)
    places, span = locate(job.grid, item, job.pending.size, size)
    open_block(job, block, places)
    queries = job.pending[places.start : places.stop]
    earliest = place_in(chunk, first_wanted_by_any(job.problem.collector, queries))
    if chunk.strategy.projects:
        screen_by_shells(job, block, len(places), span, earliest)
    else:
        _screen_in_order(job, block, len(places), span, earliest)
    close_slots(job, block, range(len(places)), places.start)
    return 0


@formula
def limits_for(chunk: Chunk, k: int, width: int, spans: int) -> Limits:
    """A query gives up once it has wasted about what the next strategy would cost."""
    rows = chunk.order.size // spans
    is_coarse = chunk.strategy.code_bits == 8 or chunk.strategy.walks_tree
    rows_per_check = 16 if chunk.strategy.projects else 32 if is_coarse else 4
    flat_cycles = 2 * rows * pair_cycles(tile_for(BYTES, PRODUCT, width))
    visits = 16 + k // 8 + int(flat_cycles / leaf_cycles(width))
    return Limits(capacity_for(k, width), 4 * k + 64 + rows // rows_per_check, visits)


@driver
def screen(problem: Problem, chunk: Chunk, eligible: Array, batch: Batch, bar: Bar) -> None:
    """Offer each query the rows of `chunk` that it cannot rule out, or mark it as having left."""
    workers, queries, is_tree = batch.workers, batch.pending.size, chunk.strategy.walks_tree
    pairs = queries * min(chunk.order.size, problem.train.size - chunk.first)
    cycles = pairs * pair_cycles(chunk.encoding.tile) + 300.0 * queries * problem.collector.k
    if is_tree:
        block = min(workers.block, STRIP, ceil_div(queries, workers.number))
        grid = Grid(block, 1, ceil_div(queries, block))
    else:
        # A radius may take in every row, and Ctrl-C waits for a whole item.
        at_worst = cycles if keeps_nearest(problem.collector) else cycles + 30.0 * pairs
        grid = plan_grid(queries, workers.block, TILE_QUERIES, at_worst, workers.number)
    arenas = allocate_arenas(workers.number, workers.arena)
    limits = limits_for(chunk, problem.collector.k, problem.train.width, grid.spans)
    job = Screen(
        problem,
        chunk,
        eligible,
        node_labels(problem, chunk, eligible, queries),
        batch.pending,
        batch.has_left,
        limits,
        grid,
        new_locks(grid),
        np.zeros(2, np.int64),
        arenas,
    )
    work = Work(grid.items, workers.number, cycles, pairs)
    if is_tree:
        run(screen_tree, job, work, bar)
    else:
        run(screen_panels, job, work, bar)
    count_pairs(job.pair_counts[SCREENED], job.pair_counts[RECHECKED])
