"""Decide whether to stream one side of a search, and which."""

import math

import numpy as np

from numbaknn._encoding.codes import LEAST_SCALE, Scaling, plain_encoding, tile_for
from numbaknn._metrics.metric import BOTH_BOUNDS, keeps_values, reference_cycles
from numbaknn._rows.rows import DENSE, Rows
from numbaknn._rows.values import refuse_values
from numbaknn._runtime.arenas import allocate_arenas, cursor_at, position
from numbaknn._runtime.grid import ITEMS_PER_WORKER, Grid, new_locks
from numbaknn._runtime.jit import driver, formula
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, ceil_div, round_up
from numbaknn._runtime.progress import expect
from numbaknn._search import planner
from numbaknn._search.collect.filters import NOT_AMONG_ROWS
from numbaknn._search.report import count_pairs, count_served
from numbaknn._search.request import Call, demand_of
from numbaknn._search.screen.bounds import CEILING
from numbaknn._search.screen.chunk import MOST_ROWS, encode_chunk, listed_order
from numbaknn._search.strategies import STREAM, is_allowed, is_planned
from numbaknn._search.stream.bounds import Packed, with_terms
from numbaknn._search.stream.tasks import Stream, carve_scratch, stream_queries, stream_rows
from numbaknn._simd import costs
from numbaknn._simd.contract import DOUBLES, PRODUCT, SINGLES, SQUARED_GAP
from numbaknn._simd.costs import COSTS, encoding_cycles, pair_cycles
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import STRIP, Tile
from numbaknn._simd.widen import FLOAT32, FLOAT64

_MOST_PACKED = 1024
_MOST_OFFSET = 200.0  # A centre this many times a typical row's spread makes the bounds too loose.
_TYPICAL_UNITS = 2.0**-30, 2.0**30  # Raw rows are not scaled, so they must be of ordinary size.
_CYCLES_PER_ITEM = 3e7


@formula
def _lies_as_words(rows: Rows) -> bool:
    is_plain = rows.storage == DENSE and FLOAT32 <= rows.kind <= FLOAT64 and not rows.swapped
    is_aligned = (rows.address | rows.row_stride) & rows.itemsize - 1 == 0
    return is_plain and is_aligned and rows.column_stride == rows.itemsize


@formula
def _tile_for(raw: Rows) -> Tile:
    return tile_for(SINGLES if raw.kind == FLOAT32 else DOUBLES, PRODUCT, raw.width)


@driver
def _cycles(raw: Rows, raw_rows: int, packed_rows: int) -> float:
    """Apart from the rows that get the reference distance."""
    each = (
        round_up(packed_rows, PANEL) * pair_cycles(_tile_for(raw)) + costs.FETCH_COLUMN * raw.width
    )
    return (
        COSTS.setup
        + packed_rows * encoding_cycles(raw.width)
        + raw_rows * (costs.STREAM_ROW + each)
    )


@driver
def _cycles_streaming_rows(call: Call, pending: Array) -> float:
    problem, train, k = call.problem, call.problem.train, call.problem.collector.k
    if not (
        pending.size <= _MOST_PACKED and problem.queries.size <= MOST_ROWS and _lies_as_words(train)
    ):
        return math.inf
    # Rows are offered one at a time, so each moves about half of a query's list.
    recheck = 2 * (costs.RECHECK + reference_cycles(problem.metric, train.width)) + k
    rechecks = pending.size * k * math.log(1 + train.size / max(k, 1))
    return _cycles(train, train.size, pending.size) + rechecks * recheck


@driver
def _cycles_streaming_queries(call: Call, pending: Array) -> float:
    problem, train, filters = call.problem, call.problem.train, call.problem.filters
    is_filtered = (
        filters.mask.address or filters.groups.address or filters.own_row != NOT_AMONG_ROWS
    )
    if is_filtered or train.size > _MOST_PACKED or not _lies_as_words(problem.queries):
        return math.inf
    if not (pending[1:] - pending[:-1] == 1).all():
        return math.inf
    k = problem.collector.k
    selecting = train.size * costs.STREAM_SELECT if k > 1 else 0.0
    each = selecting + (k + 1) * (costs.RECHECK / 2 + reference_cycles(problem.metric, train.width))
    return _cycles(problem.queries, pending.size, train.size) + pending.size * each


@driver
def _pack(call: Call, rows: Rows, members: Array, tile: Tile, centre: Array) -> Packed:
    order = listed_order(members)
    encoding = plain_encoding(
        call.problem.metric, tile, rows.width, centre, Scaling(1.0, LEAST_SCALE, CEILING)
    )
    return with_terms(encode_chunk(STREAM, encoding, rows, 0, order, 1))


@driver
def _stream(call: Call, pending: Array, centre: Array, packs_queries: bool, cycles: float) -> None:
    problem, cursor = call.problem, cursor_at(0)
    if packs_queries:
        packed = _pack(call, problem.queries, pending, _tile_for(problem.train), centre)
    else:
        packed = _pack(
            call, problem.train, np.arange(problem.train.size), _tile_for(problem.queries), centre
        )
    carve_scratch(cursor, packed)
    workers = max(1, min(threads_for(cycles - COSTS.setup), call.budget // 4 // position(cursor)))
    raw_rows, pairs = (
        problem.train.size if packs_queries else pending.size,
        pending.size * problem.train.size,
    )
    items = max(workers * ITEMS_PER_WORKER, int(cycles / _CYCLES_PER_ITEM))
    block = round_up(ceil_div(raw_rows, items), STRIP)
    items = ceil_div(raw_rows, block)
    grid, arenas = (
        Grid(block, items if packs_queries else 1, items),
        allocate_arenas(workers, position(cursor)),
    )
    job = Stream(problem, packed, pending, grid, new_locks(grid), np.zeros(1, np.int64), arenas)
    work = Work(items, workers, cycles, pairs)
    expect(call.bar, pairs)
    if not packs_queries:
        run(stream_queries, job, work, call.bar)
    elif not run(stream_rows, job, work, call.bar):
        refuse_values(problem.queries, problem.train)
    count_served(STREAM, pending.size)
    count_pairs(pairs, job.rechecked[0])


@driver
def _has_room(call: Call, packed_rows: int) -> bool:
    each = 8 * (call.problem.train.width + STRIP + 16)
    return (packed_rows + 2 * PANEL) * each < call.budget // 4


@driver
def search_streaming(call: Call, has_index: bool, pending: Array) -> bool:
    """Serve the queries if streaming is the fastest way, and tell whether it was."""
    metric, train = call.problem.metric, call.problem.train
    is_euclidean = metric.traits.bound == BOTH_BOUNDS and metric.traits.operation == SQUARED_GAP
    is_small = 0 < min(pending.size, train.size) <= _MOST_PACKED
    if not (is_small and is_euclidean and keeps_values(metric) and is_allowed(STREAM)):
        return False
    for_rows = math.inf if has_index else _cycles_streaming_rows(call, pending)
    for_queries = _cycles_streaming_queries(call, pending)
    cycles, packs_queries = min(for_rows, for_queries), for_rows < for_queries
    rival = planner.least_cycles(demand_of(call, pending.size)) if is_planned() else math.inf
    if not (cycles < rival and _has_room(call, pending.size if packs_queries else train.size)):
        return False
    stats = planner.first_look(metric, train)
    offset = np.abs(stats.centre).max()
    is_tight = (
        offset * stats.unit < _MOST_OFFSET and _TYPICAL_UNITS[0] < stats.unit < _TYPICAL_UNITS[1]
    )
    if not offset < math.sqrt(CEILING / train.width) or (is_planned() and not is_tight):
        return False
    _stream(
        call, pending, stats.centre.astype(np.float32).astype(np.float64), packs_queries, cycles
    )
    return True
