"""Run one screen over all the training rows. A screen that does not fit the budget is skipped."""

import numpy as np

from numbaknn._encoding.codes import Encoding, projects
from numbaknn._encoding.sample import SampleStats
from numbaknn._metrics.metric import to_length
from numbaknn._rows.values import check_values
from numbaknn._runtime.jit import driver, entry_kernel
from numbaknn._runtime.memory import Array, ceil_div
from numbaknn._runtime.pointers import refer
from numbaknn._runtime.progress import expect
from numbaknn._search import planner
from numbaknn._search.collect.collector import Collector, cutoff, retract, wants_later_rows
from numbaknn._search.prepared import Prepared, prepare_chunk
from numbaknn._search.problem import Problem
from numbaknn._search.request import Call, demand_of
from numbaknn._search.screen.basis import SMALL_SAMPLE, basis_bytes, find_directions, with_basis
from numbaknn._search.screen.chunk import (
    MOST_ROWS,
    Chunk,
    bytes_per_row,
    encode_chunk,
    encoding_arena,
    scrambled_order,
)
from numbaknn._search.screen.copies import COPIES_BYTES
from numbaknn._search.screen.eligible import eligible_lanes, lanes_for
from numbaknn._search.screen.pilot import Wanted, forecast
from numbaknn._search.screening import Batch, plan_workers, screen
from numbaknn._search.strategies import PROJECTION, Strategy, is_planned, uses_kd_order
from numbaknn._search.tree.order import copy_order, kd_order_of, ordering_bytes, stays_cached
from numbaknn._simd.costs import pair_cycles
from numbaknn._simd.targets import PANEL

# With few queries, a small chunk is still in cache when it is read.
_CHUNK_BYTES_PER_QUERY = 1 << 16
_LEAST_CHUNK_BYTES = 1 << 23
_QUERIES_WORTH_A_CHECK = 4096
_ROWS_PER_QUERY = 64  # With more rows for each query, finding an index's copies would not pay.
_LEAST_GAIN = 0.75  # A projection must cost less than this share of the plain 8-bit screen.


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
def leavers(problem: Problem, pending: Array, has_left: Array) -> Array:
    """The queries that left a screen, which forget what it gave them."""
    if not has_left.any():
        return pending[:0]
    return pending[: _keep_leavers(problem.collector, problem.train.size, pending, has_left)]


@driver
def _orders_by_place(problem: Problem, strategy: Strategy) -> bool:
    """Pairs within one set keep their row order, so that panels below the diagonal are skipped."""
    keeps_row_order = wants_later_rows(problem.collector) and not strategy.walks_tree
    return uses_kd_order(strategy) and not keeps_row_order


@driver
def _batch_as_listed(call: Call, encoding: Encoding, pending: Array) -> Batch:
    workers = plan_workers(call.problem, encoding, pending.size, call.budget // 4)
    return Batch(pending, np.full(pending.size, workers.number == 0), workers)


@driver
def open_batch(call: Call, strategy: Strategy, encoding: Encoding, pending: Array) -> Batch:
    """Neighbouring queries want the same rows, so `pending` may be reordered for the cache."""
    queries, train = call.problem.queries, call.problem.train
    batch = _batch_as_listed(call, encoding, pending)
    may_order = batch.workers.number > 0 and pending.size > 4 * PANEL and queries.size <= MOST_ROWS
    gains = _orders_by_place(call.problem, strategy) and not stays_cached(strategy, train)
    if may_order and gains:
        copy_order(kd_order_of(encoding, queries, pending, batch.workers.number), pending)
    return batch


@driver
def chunk_capacity(call: Call, strategy: Strategy, encoding: Encoding, queries: int) -> int:
    """The most panels that one chunk may have. It is 0 if the screen does not fit."""
    size, room = bytes_per_row(encoding) + COPIES_BYTES, call.budget // 2
    if strategy.walks_tree:  # Rows are also listed and boxed. They are ordered beforehand.
        size += 8 + 1 + encoding.width * 18 // PANEL
        room -= 512 * encoding.width
    else:
        size += ordering_bytes(len(encoding.leading)) + 5 if strategy.projects else 0
        # Each further chunk costs a query about k more rechecks.
        each = max(_CHUNK_BYTES_PER_QUERY, call.problem.collector.k * encoding.width)
        wanted = max(_LEAST_CHUNK_BYTES, queries * each)
        room = min(room - encoding.basis.size, wanted)
    has_workers = encoding_workers(call, encoding) > 0
    return max(0, min(room // size, MOST_ROWS) // PANEL) if has_workers else 0


@driver
def encoding_workers(call: Call, encoding: Encoding) -> int:
    return call.budget // 4 // encoding_arena(encoding)


@driver
def _chunk_of(call: Call, strategy: Strategy, encoding: Encoding, first: int, size: int) -> Chunk:
    train, workers = call.problem.train, encoding_workers(call, encoding)
    if _orders_by_place(call.problem, strategy):
        return prepare_chunk(strategy, encoding, train, first, size, workers)
    return encode_chunk(strategy, encoding, train, first, scrambled_order(size), workers)


@driver
def screen_chunks(call: Call, strategy: Strategy, encoding: Encoding, pending: Array) -> Array:
    """Encode the rows a chunk at a time, and return the queries that were not served."""
    problem, train = call.problem, call.problem.train
    most = chunk_capacity(call, strategy, encoding, pending.size)
    panels = ceil_div(train.size, PANEL)
    if most == 0:
        return pending
    step = PANEL * ceil_div(panels, ceil_div(panels, most))  # Chunks of about equal size.
    if step < train.size and pending.size >= _QUERIES_WORTH_A_CHECK:
        check_values(train, "X_train")  # Or a bad value in the last chunk would be found late.
    # The rows of a graph are its queries too, and one k-d order will do for both.
    is_graph = problem.queries == train and pending.size == train.size <= step
    shares_order = is_graph and _orders_by_place(problem, strategy)
    batch = (
        _batch_as_listed(call, encoding, pending)
        if shares_order
        else open_batch(call, strategy, encoding, pending)
    )
    expect(call.bar, pending.size * train.size)
    for first in range(0, train.size, step):
        size = min(step, train.size - first)
        if batch.has_left.all():
            expect(call.bar, -pending.size * size)
        else:
            _screen_chunk(
                call, _chunk_of(call, strategy, encoding, first, size), batch, shares_order
            )
    return leavers(problem, batch.pending, batch.has_left)


@driver
def _screen_chunk(call: Call, chunk: Chunk, batch: Batch, shares_order: bool) -> None:
    if shares_order:
        copy_order(chunk.order, batch.pending)
    screen(call.problem, chunk, lanes_for(call.problem, chunk), batch, call.bar)


@entry_kernel
def _wanted_length(whole: Problem, query: int, unit: float) -> float:
    problem = refer(whole)
    return to_length(problem.metric, cutoff(problem.collector, query), unit)


@driver
def try_projecting(
    call: Call, stats: SampleStats, count: int, query: int
) -> tuple[Encoding, float]:
    """The best projection for `count` queries like `query`, and the share of pairs it would test.

    If none clearly beats a plain screen, or no basis fits the budget, the plain encoding.
    """
    problem, train, room = call.problem, call.problem.train, call.budget // 8
    plain = planner.encoding_for(PROJECTION, problem.metric, train, stats)
    sample = planner.basis_sample(demand_of(call, count), stats)
    if basis_bytes(plain.width, sample) > call.budget // 2:
        sample = SMALL_SAMPLE
    if basis_bytes(plain.width, sample) > call.budget // 2:
        return plain, 1.0
    directions = find_directions(plain, train, sample, room)
    length = _wanted_length(problem, query, plain.scaling.unit)
    goal = Wanted(problem.queries, count, problem.collector.k / train.size, length)
    best = forecast(plain, train, directions, goal, room)
    if is_planned() and best.cycles > _LEAST_GAIN * pair_cycles(plain.tile):
        return plain, 1.0
    return with_basis(plain, directions, best.columns), best.tested


@driver
def screen_afresh(call: Call, strategy: Strategy, stats: SampleStats, pending: Array) -> Array:
    """Choose an encoding, screen with it, and return the queries that were not served."""
    if strategy.projects:
        encoding, _ = try_projecting(call, stats, pending.size, pending[pending.size // 2])
        if not projects(encoding):
            return pending
    else:
        encoding = planner.encoding_for(strategy, call.problem.metric, call.problem.train, stats)
    return screen_chunks(call, strategy, encoding, pending)


@driver
def screen_prepared(call: Call, prepared: Prepared | None, pending: Array) -> Array:
    """Use an index's encoded rows, and return the queries that were not served."""
    if prepared is None:  # Never so, but Numba compiles this for calls without an index too.
        return pending
    problem, chunk, eligible = call.problem, prepared.chunk, prepared.eligible
    batch = open_batch(call, chunk.strategy, chunk.encoding, pending)
    if batch.workers.number == 0:
        return pending
    if chunk.strategy.walks_tree and pending.size * _ROWS_PER_QUERY > chunk.order.size:
        eligible = lanes_for(problem, chunk)
    elif problem.filters.mask.address:
        eligible = eligible_lanes(chunk.order, problem.filters.mask)
    expect(call.bar, pending.size * problem.train.size)
    screen(problem, chunk, eligible, batch, call.bar)
    return leavers(problem, batch.pending, batch.has_left)
