"""Decide whether to stream a search, and launch it."""

import math

import numpy as np

from numbaknn._encoding.codes import tile_for
from numbaknn._metrics.metric import BOTH_BOUNDS, KernelMetric, keeps_values, reference_cycles
from numbaknn._rows.rows import DENSE, Rows, padded
from numbaknn._rows.values import refuse_values
from numbaknn._runtime.arenas import allocate_arenas, cursor_at, position
from numbaknn._runtime.grid import new_locks, plan_grid
from numbaknn._runtime.jit import driver, formula, remembered_formula
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, ceil_div, round_up
from numbaknn._runtime.progress import expect
from numbaknn._search import planner
from numbaknn._search.passes import leavers
from numbaknn._search.report import count_pairs, count_served
from numbaknn._search.request import Call, demand_of
from numbaknn._search.strategies import STREAM, is_allowed, is_planned
from numbaknn._search.stream.bounds import form_for
from numbaknn._search.stream.products import row_cycles
from numbaknn._search.stream.state import Shape, Stream, carve_scratch
from numbaknn._search.stream.task import stream_item
from numbaknn._simd import costs
from numbaknn._simd.contract import PRODUCT, SINGLES
from numbaknn._simd.targets import PANEL, TARGET
from numbaknn._simd.tile import STRIP, multiplies
from numbaknn._simd.widen import FLOAT32

LARGEST_SMALL_SIDE = 1024
_CACHED_WORDS = 1 << 16  # Of a block's panels.
# Of a table and its sums. CPUs with 512-bit vectors have twice the second-level cache.
_TABLE_WORDS = 1 << 18 if TARGET.vector_bytes == 64 else 1 << 17
_NEAREST_WORDS = 1 << 13  # Those that fit the nearest cache.


@formula
def may_stream(metric: KernelMetric) -> bool:
    has_bounds = metric.traits.bound == BOTH_BOUNDS and multiplies(metric.traits.operation)
    return has_bounds and metric.kernels.embedding == 0


@formula
def _lies_as_words(rows: Rows) -> bool:
    is_plain = rows.storage == DENSE and rows.kind == FLOAT32 and not rows.swapped
    return is_plain and (rows.address | rows.row_stride) & 3 == 0 and rows.column_stride == 4


@formula
def _shape_for(demand: planner.Demand) -> Shape:
    """A table that stays in the cache is one batch, so that its first thresholds are final."""
    train, in_place = demand.train, keeps_values(demand.metric) and _lies_as_words(demand.train)
    words = padded(train.width) + PANEL
    is_cached = train.size * words <= _TABLE_WORDS
    batch = train.size if is_cached else STRIP * max(1, _NEAREST_WORDS // words // STRIP)
    return Shape(train.width, demand.k, batch, in_place)


@formula
def _most_queries(width: int) -> int:
    return max(1, min(_CACHED_WORDS // width, 512) // PANEL) * PANEL


@driver
def _query_cycles(demand: planner.Demand, shape: Shape) -> float:
    """For one query, apart from its products."""
    size, k = demand.train.size, demand.k
    rechecks = min(size, k * (1.2 + math.log(size / max(shape.batch, min(k, size)))))
    recheck = costs.STREAM_RECHECK + reference_cycles(demand.metric, shape.width)
    # Each later batch that has a row for a query moves much of that query's list.
    moves = min(rechecks, (size - 1) // shape.batch) * max(k - costs.SHORT_LIST, 0)
    opening = costs.STREAM_QUERY + costs.STREAM_COLUMN * shape.width
    return opening + rechecks * recheck + moves * costs.MOVE


@formula
def _panel_cycles(width: int, queries: int) -> float:
    return costs.STREAM_PANEL + min(row_cycles(width, queries))


@driver
def _cycles(demand: planner.Demand) -> float:
    shape, size = _shape_for(demand), demand.train.size
    each_query = _query_cycles(demand, shape)
    column = costs.FETCH_COLUMN + (0.0 if shape.in_place else costs.STREAM_COLUMN)
    blocks = ceil_div(demand.queries, _most_queries(shape.width))
    each_row = blocks * (costs.STREAM_ROW + column * shape.width)
    full, last = divmod(demand.queries - 1, PANEL)
    each_row += full * _panel_cycles(shape.width, PANEL) + _panel_cycles(shape.width, last + 1)
    return demand.queries * each_query + size * each_row


@remembered_formula
def _arena_size(shape: Shape, queries: int) -> int:
    cursor = cursor_at(0)
    carve_scratch(cursor, shape, queries)
    return position(cursor)


@driver
def streaming_pays(demand: planner.Demand) -> bool:
    is_small = 0 < min(demand.queries, demand.train.size) <= LARGEST_SMALL_SIDE
    if not (is_small and may_stream(demand.metric) and is_allowed(STREAM)):
        return False
    return not is_planned() or _cycles(demand) < planner.ladder_cycles(demand)


@driver
def stream(call: Call, pending: Array, has_left: Array) -> int:
    """Serve the queries, or mark them as having left. Count the rechecks, or -1 for a bad value."""
    problem, demand = call.problem, demand_of(call, pending.size)
    shape, cycles, pairs = _shape_for(demand), _cycles(demand), pending.size * problem.train.size
    workers, most = threads_for(cycles), _most_queries(shape.width)
    if shape.batch == problem.train.size:  # Spans of a single batch would each recheck k rows.
        most = min(most, round_up(ceil_div(pending.size, workers), PANEL))
    grid = plan_grid(pending.size, most, PANEL, cycles, workers)
    arena = _arena_size(shape, grid.block)
    workers = min(workers, call.budget // 2 // arena)
    if workers == 0:
        has_left.fill(True)
        return 0
    tile, counter = tile_for(SINGLES, PRODUCT, shape.width), np.zeros(1, np.int64)
    shared = new_locks(grid), counter, allocate_arenas(workers, arena)
    form = form_for(problem.metric, tile)
    job = Stream(problem, pending, has_left, shape, tile, form, grid, *shared)
    expect(call.bar, pairs)
    is_good = run(stream_item, job, Work(grid.items, workers, cycles, pairs), call.bar)
    return counter[0] if is_good else -1


@driver
def try_streaming(call: Call, has_index: bool, pending: Array) -> tuple[bool, Array]:
    """Stream the queries if that pays. Return whether it did not, and those still to be served."""
    problem = call.problem
    if has_index and problem.train.size > LARGEST_SMALL_SIDE:
        return True, pending
    if not streaming_pays(demand_of(call, pending.size)):
        return True, pending
    has_left = np.zeros(pending.size, np.bool_)
    rechecked = stream(call, pending, has_left)
    if rechecked < 0:
        refuse_values(problem.queries, problem.train)
    count_served(STREAM, pending.size - int(np.count_nonzero(has_left)))
    count_pairs(pending.size * problem.train.size, rechecked)
    return False, leavers(problem, pending, has_left)
