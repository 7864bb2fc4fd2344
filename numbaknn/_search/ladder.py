"""Take queries down the ladder of strategies, within a memory budget.

A quarter of the budget is for lists of queries, a quarter for the workers, and half for one chunk
of training rows. A strategy that does not fit is skipped.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import Encoding
from numbaknn._encoding.sample import STATS_ROWS, SampleStats
from numbaknn._metrics.metric import Metric, coordinate_count
from numbaknn._rows.rows import Rows, padded, slice_rows
from numbaknn._rows.values import check_values
from numbaknn._runtime.jit import driver, entry_kernel
from numbaknn._runtime.memory import Array, ceil_div
from numbaknn._runtime.pointers import refer
from numbaknn._runtime.progress import Bar, close_bar, expect, open_bar
from numbaknn._search import planner
from numbaknn._search.collect.collector import Collector, retract, wants_later_rows
from numbaknn._search.collect.filters import Filters
from numbaknn._search.planner import Demand
from numbaknn._search.prepared import Prepared, prepare_chunk
from numbaknn._search.problem import Problem
from numbaknn._search.report import count_served
from numbaknn._search.scan import scan
from numbaknn._search.screen.basis import basis_bytes, with_basis
from numbaknn._search.screen.chunk import (
    MOST_ROWS,
    bytes_per_row,
    encode_chunk,
    encoding_arena,
    scrambled_order,
)
from numbaknn._search.screen.copies import COPIES_BYTES
from numbaknn._search.screen.eligible import eligible_lanes, lanes_for
from numbaknn._search.screening import Batch, plan_workers, screen
from numbaknn._search.strategies import LADDER, Strategy, is_allowed, is_planned, uses_kd_order
from numbaknn._search.tree.order import kd_order, ordering_bytes
from numbaknn._simd.targets import PANEL

# With few queries, a small chunk is still in cache when it is read.
_CHUNK_BYTES_PER_QUERY = 1 << 16
_LEAST_CHUNK_BYTES = 1 << 23
_QUERIES_WORTH_A_CHECK = 4096


class Request(NamedTuple):
    """A search as the user asked for it."""

    metric: Metric
    queries: Rows
    train: Rows
    filters: Filters
    budget: int
    progress: bool


class Call(NamedTuple):
    """What stays the same throughout a search."""

    problem: Problem
    budget: int
    bar: Bar


@entry_kernel
def _keep_leavers(collector: Collector, num_train: int, pending: Array, has_left: Array) -> int:
    """Move the queries that left a screen to the front, and count them."""
    count = 0
    for place in range(pending.size):
        if has_left[place]:
            retract(refer(collector), pending[place], num_train)
            pending[count] = pending[place]
            count += 1
    return count


@driver
def _leavers(problem: Problem, batch: Batch) -> Array:
    if not batch.has_left.any():
        return batch.pending[:0]
    return batch.pending[
        : _keep_leavers(problem.collector, problem.train.size, batch.pending, batch.has_left)
    ]


@driver
def _is_one_run(pending: Array) -> bool:
    return bool((pending[1:] - pending[:-1] == 1).all())


@driver
def _keeps_row_order(problem: Problem, strategy: Strategy) -> bool:
    """Whether panels and blocks hold runs of rows, so that those below the diagonal are skipped."""
    return wants_later_rows(problem.collector) and not strategy.walks_tree


@driver
def _open_batch(call: Call, strategy: Strategy, encoding: Encoding, pending: Array) -> Batch:
    workers = plan_workers(call.problem, encoding, pending.size, call.budget // 4)
    if (
        uses_kd_order(strategy)
        and not _keeps_row_order(call.problem, strategy)
        and workers.number
        and pending.size > 4 * PANEL
        and _is_one_run(pending)
    ):
        # Neighbouring queries want the same rows, which then stay in the cache.
        queries = slice_rows(call.problem.queries, pending[0], pending[0] + pending.size)
        order = kd_order(encoding, queries, workers.number)
        pending = order[: pending.size].astype(np.int64) + pending[0]
    return Batch(pending, np.full(pending.size, workers.number == 0), workers)


@driver
def _chunk_rows(call: Call, strategy: Strategy, encoding: Encoding, queries: int) -> int:
    """Rows in each of a few equal chunks, or 0 if not one panel fits."""
    train, room = call.problem.train, call.budget // 2
    size = bytes_per_row(encoding) + COPIES_BYTES + 16 * len(encoding.leading)
    if strategy.walks_tree:
        size += ordering_bytes(encoding.width) + 1 + encoding.width * 18 // PANEL
        room -= 512 * encoding.width
    else:
        room = min(
            room - encoding.basis.size, max(_LEAST_CHUNK_BYTES, queries * _CHUNK_BYTES_PER_QUERY)
        )
    most = min(room // size, MOST_ROWS) // PANEL
    panels = ceil_div(train.size, PANEL)
    return PANEL * ceil_div(panels, ceil_div(panels, most)) if most > 0 else 0


@driver
def _screen_chunk(
    call: Call, strategy: Strategy, encoding: Encoding, batch: Batch, first: int, size: int
) -> None:
    workers = max(1, call.budget // 4 // encoding_arena(encoding))
    train = call.problem.train
    if _keeps_row_order(call.problem, strategy):
        chunk = encode_chunk(strategy, encoding, train, first, scrambled_order(size), workers)
    else:
        chunk = prepare_chunk(strategy, encoding, train, first, size, workers)
    eligible = lanes_for(call.problem, chunk)
    screen(call.problem, chunk, eligible, batch, call.bar)


@driver
def _screen_afresh(call: Call, strategy: Strategy, stats: SampleStats, pending: Array) -> Array:
    """Run one strategy, and return the queries that it did not serve."""
    problem, train = call.problem, call.problem.train
    encoding = planner.encoding_for(strategy, problem.metric, train, stats)
    if strategy.projects:
        if basis_bytes(encoding.width) > call.budget // 2:
            return pending
        encoding, share_left = with_basis(encoding, train, call.budget // 4)
        if share_left > planner.MOST_VARIANCE_LEFT and is_planned():
            return pending
    step = _chunk_rows(call, strategy, encoding, pending.size)
    if step == 0 or encoding_arena(encoding) > call.budget // 4:
        return pending
    if step < train.size and pending.size >= _QUERIES_WORTH_A_CHECK:
        check_values(train, "X_train")  # Or a bad value in the last chunk would be found late.
    batch = _open_batch(call, strategy, encoding, pending)
    expect(call.bar, pending.size * train.size)
    for first in range(0, train.size, step):
        size = min(step, train.size - first)
        if batch.has_left.all():
            expect(call.bar, -pending.size * size)
        else:
            _screen_chunk(call, strategy, encoding, batch, first, size)
    return _leavers(problem, batch)


@driver
def _is_prepared_for(prepared: Prepared | None, strategy: Strategy) -> bool:
    if prepared is None:
        return False
    return prepared.chunk.strategy == strategy and is_allowed(strategy)


@driver
def _screen_prepared(call: Call, prepared: Prepared | None, pending: Array) -> Array:
    if prepared is None:  # Never so, but Numba compiles this for calls without an index too.
        return pending
    problem, chunk, eligible = call.problem, prepared.chunk, prepared.eligible
    batch = _open_batch(call, chunk.strategy, chunk.encoding, pending)
    if batch.workers.number == 0:
        return pending
    if problem.filters.mask.address:
        eligible = eligible_lanes(chunk.order, problem.filters.mask)
    expect(call.bar, pending.size * problem.train.size)
    screen(problem, chunk, eligible, batch, call.bar)
    return _leavers(problem, batch)


@driver
def _demand(call: Call, pending: Array) -> Demand:
    return Demand(call.problem.metric, call.problem.train, pending.size, call.problem.collector.k)


@driver
def _may_encode_rows(call: Call, pending: Array) -> bool:
    """Whether these queries are worth encoding the training rows for, and a sample fits."""
    width = coordinate_count(call.problem.metric, call.problem.train.width)
    has_room = 8 * STATS_ROWS * padded(width) <= call.budget // 4
    return has_room and planner.screens_pay(_demand(call, pending))


@driver
def serve(call: Call, prepared: Prepared | None, pending: Array) -> None:
    """Take some queries, no more than `queries_at_once`, down the ladder."""
    stats, may_encode = (
        SampleStats(np.empty(0), 1.0, 1.0, 1.0, 1.0, False),
        _may_encode_rows(call, pending),
    )
    for strategy in LADDER:
        before = pending.size
        if _is_prepared_for(prepared, strategy):
            pending = _screen_prepared(call, prepared, pending)
        elif may_encode:
            if stats.centre.size == 0:
                stats = planner.first_look(call.problem.metric, call.problem.train)
            if planner.is_promising(strategy, _demand(call, pending), stats):
                pending = _screen_afresh(call, strategy, stats, pending)
        count_served(strategy, before - pending.size)
        if pending.size == 0:
            return
        if pending.size < before:
            may_encode = _may_encode_rows(call, pending)
    scan(call.problem, pending, call.budget - call.budget // 4, call.bar)


@driver
def open_call(request: Request, collector: Collector, budget: int) -> Call:
    problem = Problem(request.metric, request.queries, request.train, request.filters, collector)
    return Call(problem, budget, open_bar(request.progress))


@driver
def queries_at_once(call: Call) -> int:
    width = coordinate_count(call.problem.metric, call.problem.train.width)
    return max(1, call.budget // 4 // (32 + ordering_bytes(min(width, planner.WIDEST_TREE))))


@driver
def search(request: Request, prepared: Prepared | None, collector: Collector, budget: int) -> None:
    """Fill the collector. The queries' values have been checked."""
    call, queries = open_call(request, collector, budget), request.queries.size
    step = queries_at_once(call)
    for first in range(0, queries, step):
        serve(call, prepared, np.arange(first, min(first + step, queries)))
    close_bar(call.bar)
