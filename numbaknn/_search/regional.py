"""Serve each query from a tree or a cell list over its own region. `tree.regions` says why."""

from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import Encoding
from numbaknn._metrics.metric import coordinate_count
from numbaknn._rows.values import check_values
from numbaknn._runtime.jit import driver, entry_kernel
from numbaknn._runtime.memory import Array, ceil_div
from numbaknn._runtime.pointers import refer
from numbaknn._runtime.progress import expect
from numbaknn._search import planner
from numbaknn._search.cell_list.route import (
    bin_capacity,
    bins_pay,
    queries_per_visit,
    serve_from_bins,
)
from numbaknn._search.collect.collector import LINKED, keeps_nearest, retract
from numbaknn._search.members import members_of
from numbaknn._search.passes import chunk_capacity, encoding_workers, open_batch
from numbaknn._search.problem import Problem
from numbaknn._search.request import Call, demand_of, queries_at_once
from numbaknn._search.screen.chunk import MOST_ROWS, encode_chunk
from numbaknn._search.screen.copies import has_many_copies, needed_rows
from numbaknn._search.screen.eligible import eligible_lanes
from numbaknn._search.screening import screen
from numbaknn._search.strategies import CELL_LIST, TREE, Strategy
from numbaknn._search.tree.boxes import with_boxes
from numbaknn._search.tree.order import WIDEST_TREE, kd_order_of
from numbaknn._search.tree.regions import (
    MOST_REGIONS,
    NOWHERE,
    VISITING,
    Map,
    border_bytes,
    draw_map,
    mark_visitors,
    narrow_to_borders,
)
from numbaknn._simd.targets import PANEL

_ROWS_PER_WALK = 8  # Regions cost as much for this many rows as a walk does.
_AMPLE_BYTES_PER_VALUE = 256  # With this much budget, one tree is sure to hold all the rows.


class _Plan(NamedTuple):
    """How each region is searched."""

    strategy: Strategy
    encoding: Encoding  # For a tree.
    capacity: int  # Rows at a time.


@driver
def _may_need_regions(call: Call) -> bool:
    """A quick test, so that ordinary searches take no sample for this."""
    queries, train = call.problem.queries, call.problem.train
    width = coordinate_count(call.problem.metric, train.width)
    is_large = _AMPLE_BYTES_PER_VALUE * width * train.size > call.budget and train.size <= MOST_ROWS
    has_room = max(queries.size + train.size, border_bytes(width, 2)) < call.budget // 4
    is_busy = width <= WIDEST_TREE and MOST_REGIONS * queries.size > train.size
    return is_large and has_room and is_busy and planner.screens_pay(demand_of(call, queries.size))


@driver
def _wanted_rows(call: Call) -> Array:
    """0 for each training row, or NOWHERE for surplus copies, which would crowd one region."""
    problem, train = call.problem, call.problem.train
    if not (keeps_nearest(problem.collector) and has_many_copies(problem.metric, train)):
        return np.zeros(train.size, np.uint8)
    labels = needed_rows(problem, 0, train.size, call.budget // 4)
    labels ^= np.uint8(1)
    labels *= np.uint8(NOWHERE)
    return labels


@entry_kernel
def _recall(problem: Problem, queries: Array, labels: Array) -> None:
    for query in queries:
        labels[query] = NOWHERE
        retract(refer(problem).collector, query, problem.train.size)


@driver
def _offer_by_tree(call: Call, encoding: Encoding, rows: Array, labels: Array, label: int) -> None:
    """Offer some rows to the queries with a label. Those that give up are labelled NOWHERE."""
    problem, workers = call.problem, encoding_workers(call, encoding)
    pending = members_of(labels, label, 0, queries_at_once(call))
    if pending.size == 0:
        return
    order = kd_order_of(encoding, problem.train, rows, workers)
    tree = with_boxes(encode_chunk(TREE, encoding, problem.train, 0, order, workers))
    eligible = eligible_lanes(order, problem.filters.mask)
    while pending.size:
        start, batch = pending[-1] + 1, open_batch(call, TREE, encoding, pending)
        if batch.workers.number:
            expect(call.bar, pending.size * min(order.size, problem.train.size))
            screen(problem, tree, eligible, batch, call.bar)
        _recall(problem, batch.pending[batch.has_left], labels)
        pending = members_of(labels, label, start, queries_at_once(call))


@driver
def _offer_by_bins(call: Call, rows: Array, labels: Array, label: int) -> None:
    pending = members_of(labels, label, 0, queries_per_visit(call))
    while pending.size:
        _recall(call.problem, serve_from_bins(call, rows, pending), labels)
        pending = members_of(labels, label, pending[-1] + 1, queries_per_visit(call))


@driver
def _offer_region(call: Call, plan: _Plan, map_: Map, region: int, label: int) -> None:
    rows = members_of(map_.row_labels, region, 0, plan.capacity)
    while rows.size:
        if plan.strategy == CELL_LIST:
            _offer_by_bins(call, rows, map_.query_labels, label)
        else:
            _offer_by_tree(call, plan.encoding, rows, map_.query_labels, label)
        rows = members_of(map_.row_labels, region, rows[-1] + 1, plan.capacity)


@driver
def _region_count(call: Call, plan: _Plan) -> int:
    trees, regions = call.problem.train.size / plan.capacity, 1
    while trees > 1 and regions < min(MOST_REGIONS, 1.25 * trees):
        if border_bytes(plan.encoding.width, 2 * regions) > call.budget // 2:
            break
        regions *= 2
    return regions


@driver
def _serve_regions(call: Call, plan: _Plan) -> Array:
    problem, regions = call.problem, _region_count(call, plan)
    check_values(problem.train, "X_train")
    map_ = draw_map(problem, _wanted_rows(call), regions)
    for region in range(regions):
        _offer_region(call, plan, map_, region, region)
    if regions > 1:
        narrow_to_borders(problem, map_)
        for region in range(regions):
            mark_visitors(problem, map_, region)
            _offer_region(call, plan, map_, region, VISITING)
    return map_.query_labels


@driver
def _plan_for(call: Call, encoding: Encoding) -> _Plan:
    # A crowd of linked rows would leave the bins, and be left to trees that span all of space.
    if bins_pay(call, False) and call.problem.collector.kind != LINKED:
        return _Plan(CELL_LIST, encoding, min(bin_capacity(call), queries_per_visit(call)))
    return _Plan(
        TREE, encoding, PANEL * chunk_capacity(call, TREE, encoding, call.problem.queries.size)
    )


@driver
def serve_by_regions(call: Call) -> tuple[Strategy, Array]:
    """Who served, and for each query NOWHERE if nobody has. No labels if regions would not pay."""
    problem, queries, train = call.problem, call.problem.queries.size, call.problem.train
    if _may_need_regions(call):
        stats = planner.first_look(problem.metric, train)
        if planner.is_promising(TREE, demand_of(call, queries), stats):
            from_origin = Problem(stats.metric, *problem[1:])
            inner = Call(from_origin, call.budget - queries - train.size, call.bar)
            plan = _plan_for(inner, planner.encoding_for(TREE, problem.metric, train, stats))
            # The ladder would build each tree for each batch, and have each query walk them all.
            walks = queries * (ceil_div(train.size, max(plan.capacity, 1)) - 1)
            is_large = queries > queries_at_once(call) or _ROWS_PER_WALK * walks > train.size
            if plan.capacity and is_large:
                return plan.strategy, _serve_regions(inner, plan)
    return TREE, np.empty(0, np.uint8)
