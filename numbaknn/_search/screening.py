"""Screen one chunk for many queries, on all threads."""

from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import Encoding, row_size, tile_for
from numbaknn._runtime.arenas import allocate_arenas, cursor_at, position
from numbaknn._runtime.grid import Grid, locate, new_locks, plan_grid
from numbaknn._runtime.jit import driver, formula, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, ceil_div
from numbaknn._runtime.pointers import address_in, refer
from numbaknn._runtime.progress import Bar
from numbaknn._search.collect.collector import first_wanted_by_any, keeps_nearest
from numbaknn._search.collect.sorting import Pairs, carve_pairs, slice_pairs, sort_pairs
from numbaknn._search.problem import Problem
from numbaknn._search.report import count_pairs
from numbaknn._search.screen.chunk import Chunk
from numbaknn._search.screen.extents import list_near_queries, remoteness
from numbaknn._search.screen.panel_filter import filter_panel, place_in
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
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import STRIP, TILE_QUERIES
from numbaknn._simd.vectors import load

_MOST_STRIPS = 4
_BLOCK_BYTES = 1 << 19  # A block's words should stay in the second-level cache.
_PANELS_BETWEEN_LOOKS = 64
_PANELS_BETWEEN_BOXES = 8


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


@formula
def _route_length(chunk: Chunk) -> int:
    """Projected rows are in k-d order, so some of their panels are much nearer than others."""
    return len(chunk.panels) if chunk.strategy.projects else 0


@kernel
def _plan_route(job: Screen, block: QueryBlock, panels: range, slot: int, route: Pairs) -> None:
    """Take the panels nearest to a typical query first, so that thresholds fall at once."""
    for step in range(len(panels)):
        panel = panels.start + step
        route.distances[step], route.indices[step] = (
            remoteness(job.chunk.extents[panel], block.codes, slot),
            panel,
        )
    sort_pairs(slice_pairs(route, 0, len(panels)), block.sorter)


@kernel
def screen_panels(job: Screen, item: int, worker: int) -> int:
    cursor = cursor_at(address_in(job.arenas[worker]))
    block = refer(carve_block(cursor, job.chunk.encoding, job.grid.block, job.limits.capacity))
    route = carve_pairs(cursor, _route_length(job.chunk))
    places, panels = locate(job.grid, item, job.pending.size, len(job.chunk.panels))
    count, next_box = len(places), 0
    open_block(job, block, places)
    if route.indices.size:
        _plan_route(job, block, panels, count // 2, route)
    queries = job.pending[places.start : places.stop]
    earliest = place_in(job.chunk, first_wanted_by_any(job.problem.collector, queries))
    for step in range(len(panels)):
        if step % _PANELS_BETWEEN_LOOKS == 0 and not anyone_stays(block, range(count)):
            break
        panel = route.indices[step] if route.indices.size else panels.start + step
        wanted = job.eligible[panel] & ~(load(job.chunk.order, panel * PANEL, PANEL) < earliest)
        listed = count if wanted else 0
        if job.chunk.strategy.projects and listed and step >= next_box:
            extent, reach = job.chunk.extents[panel], block.terms.reach
            listed = list_near_queries(extent, block.codes, reach, listed, block.slots)
            # Where boxes spare no query, every slot is listed, and stays so for a while.
            next_box = step + _PANELS_BETWEEN_BOXES if listed == count else 0
        for first in range(0, listed, STRIP):
            filter_panel(job, block, panel, range(first, min(first + STRIP, listed)))
    close_slots(job, block, range(len(places)), places.start)
    return 0


@formula
def limits_for(chunk: Chunk, k: int, width: int, spans: int) -> Limits:
    """A query gives up once it has wasted about what the next strategy would cost."""
    rows = chunk.order.size // spans
    is_coarse = chunk.strategy.code_bits == 8 or chunk.strategy.walks_tree
    rows_per_check = 12 if chunk.strategy.projects else 32 if is_coarse else 4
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
    cursor = cursor_at(workers.arena)
    carve_pairs(cursor, _route_length(chunk))
    arenas = allocate_arenas(workers.number, position(cursor))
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
