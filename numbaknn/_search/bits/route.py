"""Choose how to search rows that read as bits, and do so within a memory budget.

Half of the budget is for one chunk of planes, and a quarter for the workers.
"""

import numpy as np

from numbaknn._encoding.bits import reads_as_bits
from numbaknn._matrix.popcount import plan_bit_blocks, popcount_cycles
from numbaknn._metrics.metric import KernelMetric
from numbaknn._rows.rows import Rows, slice_rows
from numbaknn._rows.values import refuse_values
from numbaknn._runtime.arenas import allocate_arenas
from numbaknn._runtime.gate import available_threads
from numbaknn._runtime.grid import new_locks
from numbaknn._runtime.jit import driver, formula
from numbaknn._runtime.launch import run
from numbaknn._runtime.memory import Array, ceil_div
from numbaknn._runtime.progress import Bar, expect
from numbaknn._search.bits.planes import (
    TILE,
    WIDEST,
    Planes,
    make_planes,
    making_arena,
    making_cycles,
    no_planes,
    order_by_count,
    tile_bytes,
)
from numbaknn._search.bits.scan import scan_bits
from numbaknn._search.bits.tiles import TileSearch, search_tiles, tiles_arena
from numbaknn._search.bits.waiting import room_for
from numbaknn._search.problem import Problem
from numbaknn._search.report import count_pairs, count_served
from numbaknn._search.request import Call
from numbaknn._search.strategies import PLANES, POPCOUNT, is_allowed, is_planned
from numbaknn._simd import costs
from numbaknn._simd.bitwise import LINE

_MOST_TILES = 1 << 21  # Rows within a chunk are numbered in int32.
_FEWEST_TO_SORT = 512  # Queries.


@formula
def tiles_cycles(queries: int, rows: int, width: int) -> float:
    tiles = ceil_div(rows, TILE) * (costs.PLANES_TILE + costs.PLANES_TILE_COLUMN * width)
    return queries * (costs.PLANES_QUERY + costs.PLANES_QUERY_COLUMN * width + tiles)


@driver
def planes_for(metric: KernelMetric, train: Rows) -> Planes:
    """All the rows of an Index, if they can be planes."""
    if (
        train.width <= WIDEST
        and 0 < train.size <= TILE * _MOST_TILES
        and reads_as_bits(metric, train)
    ):
        return make_planes(train, 0, train.size, available_threads())
    return no_planes()


@driver
def _arena_sizes(problem: Problem, budget: int) -> tuple[int, int]:
    width, room = problem.train.width, room_for(problem.collector, budget)
    return tiles_arena(LINE, width, room), tiles_arena(2 * LINE, width, room)


@driver
def _in_order_of_count(problem: Problem, pending: Array, budget: int) -> Array:
    """Queries of one count want the same tiles, and take the same branches."""
    workers = budget // (making_arena(problem.queries.width) + tile_bytes(problem.queries.width))
    has_gaps = pending[-1] - pending[0] >= pending.size
    if pending.size < _FEWEST_TO_SORT or has_gaps or workers == 0:
        return pending
    queries = slice_rows(problem.queries, pending[0], pending[0] + pending.size)
    return order_by_count(queries, workers).astype(np.int64) + pending[0]


@driver
def _search_planes(problem: Problem, planes: Planes, pending: Array, budget: int, bar: Bar) -> None:
    rows = min(planes.order.size, problem.train.size - planes.first)
    cycles = tiles_cycles(pending.size, rows, problem.train.width)
    plan = plan_bit_blocks(pending.size, rows, cycles, _arena_sizes(problem, budget), budget)
    room, locks = room_for(problem.collector, budget), new_locks(plan.grid)
    arena = tiles_arena(plan.grid.block, problem.train.width, room)
    arenas, pair_counts = allocate_arenas(plan.work.workers, arena), np.zeros(2, np.int64)
    job = TileSearch(problem, planes, pending, room, plan.grid, locks, pair_counts, arenas)
    if not run(search_tiles, job, plan.work, bar):
        refuse_values(problem.queries, problem.train)
    count_pairs(pair_counts[0], pair_counts[1])


@driver
def _chunk_rows(problem: Problem, queries: int, budget: int) -> int:
    """Rows in each of a few equal chunks of planes, or 0 if planes do not fit or do not pay."""
    train = problem.train
    most = min(budget // 2 // tile_bytes(train.width), _MOST_TILES)
    if most == 0 or train.width > WIDEST or making_arena(train.width) > budget // 4:
        return 0
    tiles = ceil_div(train.size, TILE)
    chunks = ceil_div(tiles, most)
    step = TILE * ceil_div(tiles, chunks)
    cycles = making_cycles(train) + chunks * (
        costs.PLANES_SETUP + tiles_cycles(queries, step, train.width)
    )
    return step if cycles < popcount_cycles(queries, train) or not is_planned() else 0


@driver
def _by_planes(problem: Problem, prepared: Planes, pending: Array, budget: int, bar: Bar) -> bool:
    train, share = problem.train, budget // 4
    step = train.size if prepared.order.size else _chunk_rows(problem, pending.size, budget)
    if step == 0 or _arena_sizes(problem, share)[0] > share:
        return False
    pending = _in_order_of_count(problem, pending, share)
    expect(bar, pending.size * train.size)
    if prepared.order.size:
        _search_planes(problem, prepared, pending, share, bar)
    else:
        for first in range(0, train.size, step):
            _search_chunk(problem, pending, (first, step), share, bar)
    count_served(PLANES, pending.size)
    return True


@driver
def _search_chunk(
    problem: Problem, pending: Array, rows: tuple[int, int], budget: int, bar: Bar
) -> None:
    workers = budget // making_arena(problem.train.width)
    _search_planes(problem, make_planes(problem.train, *rows, workers), pending, budget, bar)


@driver
def search_bits(call: Call, prepared: Planes, pending: Array) -> bool:
    """Serve ascending queries. False if rows do not read as bits, or memory is too short."""
    problem, budget, bar = call
    metric, train = problem.metric, problem.train
    queries = slice_rows(problem.queries, pending[0], pending[-1] + 1)
    if train.size == 0 or not reads_as_bits(metric, queries):
        return False
    if not (prepared.order.size or reads_as_bits(metric, train)):
        return False
    if is_allowed(PLANES) and _by_planes(problem, prepared, pending, budget, bar):
        return True
    return is_allowed(POPCOUNT) and scan_bits(problem, pending, budget // 2, bar)
