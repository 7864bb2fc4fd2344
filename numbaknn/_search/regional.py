"""Serve each query from a tree over its own region of space. `tree.regions` says why."""

import numpy as np

from numbaknn._encoding.codes import Encoding
from numbaknn._metrics.metric import coordinate_count
from numbaknn._rows.values import check_values
from numbaknn._runtime.jit import driver
from numbaknn._runtime.memory import Array
from numbaknn._runtime.progress import expect
from numbaknn._search import planner
from numbaknn._search.collect.collector import keeps_nearest
from numbaknn._search.passes import chunk_capacity, encoding_workers, open_batch
from numbaknn._search.request import Call, demand_of, queries_at_once
from numbaknn._search.screen.chunk import MOST_ROWS, encode_chunk
from numbaknn._search.screen.copies import has_many_copies, needed_rows
from numbaknn._search.screen.eligible import eligible_lanes
from numbaknn._search.screening import screen
from numbaknn._search.strategies import TREE
from numbaknn._search.tree.boxes import with_boxes
from numbaknn._search.tree.order import WIDEST_TREE, kd_order_of
from numbaknn._search.tree.regions import (
    MOST_REGIONS,
    NOWHERE,
    border_bytes,
    find_borders,
    label_rows,
    members_of,
    recall_border_queries,
)
from numbaknn._simd.targets import PANEL

_AMPLE_BYTES_PER_VALUE = 256  # With this much budget, one tree is sure to hold all the rows.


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


@driver
def _serve_region(call: Call, encoding: Encoding, rows: Array, labels: Array, region: int) -> None:
    """Offer some of a region's rows to its queries. Those that give up are labelled NOWHERE."""
    problem, workers = call.problem, encoding_workers(call, encoding)
    order = kd_order_of(encoding, problem.train, rows, workers)
    order[: rows.size] = rows[order[: rows.size]]
    tree = with_boxes(encode_chunk(TREE, encoding, problem.train, 0, order, workers))
    eligible = eligible_lanes(order, problem.filters.mask)
    pending = members_of(labels, region, 0, queries_at_once(call))
    while pending.size:
        batch = open_batch(call, TREE, encoding, pending)
        if batch.workers.number:
            expect(call.bar, pending.size * min(order.size, problem.train.size))
            screen(problem, tree, eligible, batch, call.bar)
        labels[batch.pending[batch.has_left]] = NOWHERE
        pending = members_of(labels, region, pending[-1] + 1, queries_at_once(call))


@driver
def _serve_regions(call: Call, encoding: Encoding, capacity: int) -> Array:
    problem, regions = call.problem, 2
    while regions < min(MOST_REGIONS, 1.25 * problem.train.size / capacity):
        if border_bytes(encoding.width, 2 * regions) > call.budget // 2:
            break
        regions *= 2
    check_values(problem.train, "X_train")
    row_labels, labels = _wanted_rows(call), np.zeros(problem.queries.size, np.uint8)
    borders = find_borders(problem.metric, problem.train, row_labels, regions)
    error = label_rows(problem, problem.train, borders, row_labels)
    label_rows(problem, problem.queries, borders, labels)
    for region in range(regions):
        rows = members_of(row_labels, region, 0, capacity)
        while rows.size:
            _serve_region(call, encoding, rows, labels, region)
            rows = members_of(row_labels, region, rows[-1] + 1, capacity)
    recall_border_queries(problem, borders, labels, error)
    return labels


@driver
def serve_by_regions(call: Call) -> Array:
    """For each query NOWHERE if it is still to be served. Empty if regions would not pay."""
    problem, queries, train = call.problem, call.problem.queries.size, call.problem.train
    if _may_need_regions(call):
        stats = planner.first_look(problem.metric, train)
        if planner.is_promising(TREE, demand_of(call, queries), stats):
            encoding = planner.encoding_for(TREE, problem.metric, train, stats)
            inner = Call(problem, call.budget - queries - train.size, call.bar)
            capacity = PANEL * chunk_capacity(inner, TREE, encoding, queries)
            # Regions save each query a walk of all trees but one, and build every tree twice.
            if capacity and queries * ((train.size - 1) // capacity) > 1.5 * train.size:
                return _serve_regions(inner, encoding, capacity)
    return np.empty(0, np.uint8)
