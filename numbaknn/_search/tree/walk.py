"""Take each query through the boxes of a tree, nearest first, and list the rows that it may want.

A query's *reach* is its threshold with its own error and an allowance for rounding. A box beyond
reach is skipped, and so is a row that is beyond by more than its margin.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import Encoding
from numbaknn._encoding.encode import read_scaled
from numbaknn._metrics.metric import read_point, to_length
from numbaknn._metrics.sums import sum_of_products
from numbaknn._metrics.table import PERIODIC
from numbaknn._metrics.weighted import scaled_period
from numbaknn._rows.rows import padded, prefetch_row
from numbaknn._runtime.arenas import Cursor, carve, cursor_at, position
from numbaknn._runtime.grid import locate
from numbaknn._runtime.jit import formula, inline, kernel, remembered_formula
from numbaknn._runtime.memory import Array, ceil_div, round_up
from numbaknn._runtime.pointers import address_in, atomic_add, refer
from numbaknn._search.collect.collector import (
    LINKED,
    cutoff,
    first_wanted,
    keeps_nearest,
    prefetch_list,
)
from numbaknn._search.screen.panel_filter import of_other_groups
from numbaknn._search.screen.state import RECHECKED, SCREENED, Screen
from numbaknn._search.tree.boxes import FAN, sums_to_children, sums_to_rows
from numbaknn._search.tree.labels import closed_children, is_linked_to
from numbaknn._search.tree.order import WIDEST_TREE
from numbaknn._search.tree.shortlist import Shortlist, append, carve_shortlist, prune, settle
from numbaknn._simd.contract import SQUARED_GAP
from numbaknn._simd.network import chosen_or_infinity, merged_lanes, sorted_lanes, sorted_with_lanes
from numbaknn._simd.targets import PANEL
from numbaknn._simd.vectors import (
    load,
    splat,
    square_root,
    store,
)
from numbaknn._simd.widen import LANES

_MOST_LEVELS = 8
_MOST_UPPERS = 512  # A longer list would cost more to keep in order than it saves.
_CROWD = 4  # Panels that a query visits before it asks whether it is linked to the next.
_QUERIES_AHEAD = 4
_ALL_LANES = (1 << LANES) - 1
_LARGEST = np.finfo(np.float32).max
_BEYOND = np.iinfo(np.int32).max
_FLOOR = 2.0**-50  # Added to a query's error, so that underflow cannot matter.


class _Walker(NamedTuple):
    """A worker's scratch memory, for one query at a time."""

    point: Array  # The query's coordinates.
    periods: Array  # Of the coordinates, or none.
    first_nodes: Array  # Of each level, from the lowest to the root's.
    nodes: Array  # The query's way down, as a place in each level.
    children: Array  # Of those nodes, from `sorted_with_lanes`, and then one beyond any reach.
    visited: Array  # How many of them.
    uppers: Array  # The least upper bounds, in order. With none, a threshold takes distances.
    earliest: Array  # In one cell, the first row of the chunk that the query wants.
    pair_counts: Array
    shortlist: Shortlist


@formula
def _carve_walker(
    cursor: Cursor, width: int, wraps: bool, levels: int, uppers: int, capacity: int
) -> _Walker:
    return _Walker(
        carve(cursor, (padded(width),), np.float64),
        carve(cursor, (width if wraps else 0,), np.float64),
        carve(cursor, (levels,), np.int64),
        carve(cursor, (levels,), np.int64),
        carve(cursor, (levels, 2 * FAN), np.int32),
        carve(cursor, (levels,), np.int64),
        carve(cursor, (round_up(uppers, LANES),), np.float32),
        carve(cursor, (1,), np.int64),
        carve(cursor, (2,), np.int64),
        carve_shortlist(cursor, width, capacity),
    )


@remembered_formula
def _arena(width: int, capacity: int) -> int:
    cursor = cursor_at(0)
    _carve_walker(cursor, width, True, _MOST_LEVELS, min(capacity, _MOST_UPPERS), capacity)
    return position(cursor)


@formula
def walk_arena(encoding: Encoding, capacity: int) -> int:
    return _arena(min(encoding.width, WIDEST_TREE), capacity)


@inline
def _open_query(job: Screen, walker: _Walker, query: int) -> float:
    """Read a query, and return its error. That is infinite if it is unbounded."""
    problem, encoding = job.problem, job.chunk.encoding
    read_point(problem.metric, problem.queries, query, walker.shortlist.query)
    error = read_scaled(encoding, problem.queries, query, walker.point)
    square = sum_of_products(walker.point, walker.point, 1.0)
    return error + _FLOOR if square + error < encoding.scaling.ceiling else math.inf


@inline
def _reach_for_cutoff(job: Screen, query: int, error: float) -> np.float32:
    form, distance = job.chunk.form, cutoff(job.problem.collector, query)
    length = to_length(job.problem.metric, distance, job.chunk.encoding.scaling.unit)
    return np.float32((length * form.stretch + error) * (1 + form.slack))


@inline
def _enter(job: Screen, walker: _Walker, query: int, level: int, place: int) -> None:
    """Measure the children of a node."""
    node = walker.first_nodes[np.uint64(level)] + place
    operation = job.chunk.encoding.tile.operation
    sums = sums_to_children(job.chunk, node, walker.point, walker.periods, operation)
    if len(job.node_labels):
        closed = closed_children(job.node_labels, node, job.problem.filters.groups, query)
        sums = chosen_or_infinity(sums, ~closed)
    walker.nodes[np.uint64(level)], walker.visited[np.uint64(level)] = place, 0
    store(walker.children, (level, 0), sorted_with_lanes(sums))


@inline
def _next_child(walker: _Walker, level: int, limit: np.float32) -> tuple[int, int]:
    """The nearest child within the limit, of the lowest node that has one, and the node's level."""
    last = np.float32(limit if limit < _LARGEST else _LARGEST).view(np.int32) | FAN - 1
    while level < walker.nodes.size:
        height = np.uint64(level)
        key = walker.children[height, np.uint64(walker.visited[height])]
        if key <= last:
            walker.visited[height] += 1
            return walker.nodes[height] * FAN + (key & FAN - 1), level
        level += 1
    return -1, level


@inline
def _matching(job: Screen, walker: _Walker, query: int, place: int, lanes: int) -> int:
    """Those of some lanes whose rows the query may match."""
    chunk, filters = job.chunk, job.problem.filters
    rows, own = load(chunk.order, place, LANES), filters.own_row + query - chunk.first
    lanes &= ~(rows == max(-1, min(own, 2**31 - 1))) & ~(rows < walker.earliest[0])
    return of_other_groups(job, query, place, lanes) if filters.groups.address else lanes


@inline
def _list_vector(
    job: Screen, walker: _Walker, query: int, place: int, reach: np.float32, count: int
) -> int:
    """List those of a vector of rows that may be wanted. Return the new count."""
    chunk, operation = job.chunk, job.chunk.encoding.tile.operation
    sums = sums_to_rows(chunk, place, walker.point, walker.periods, operation)
    margins = load(chunk.terms.margin, place, LANES)
    limits = (margins + reach) * (margins + reach) if operation == SQUARED_GAP else margins + reach
    eligible = job.eligible[np.uint64(place // PANEL)] >> (place & PANEL - 1) & _ALL_LANES
    lanes = ~(sums > limits) & eligible
    if not lanes:
        return count
    lanes = _matching(job, walker, query, place, lanes)
    lengths = square_root(sums) if operation == SQUARED_GAP else sums
    if walker.uppers.size:
        others = sorted_lanes(chosen_or_infinity(lengths + margins, lanes))
        for first in range(0, walker.uppers.size, LANES):
            least, others = merged_lanes(load(walker.uppers, first, LANES), others)
            store(walker.uppers, first, least)
    return append(walker.shortlist, count, place, lengths - margins, lanes)


@inline
def _settle(job: Screen, walker: _Walker, query: int, count: int, reach: np.float32) -> int:
    count = prune(walker.shortlist, count, reach)
    walker.pair_counts[RECHECKED] += count
    return settle(job, walker.shortlist, query, count) if count else 0


@kernel
def _walk(job: Screen, walker: _Walker, query: int) -> bool:
    """Offer a query the rows that it wants. False if it has given up."""
    error, collector, limits = _open_query(job, walker, query), job.problem.collector, job.limits
    if not error < math.inf:
        return False
    is_squared = job.chunk.encoding.tile.operation == SQUARED_GAP
    errors, allowance = np.float32(2 * error), np.float32(1 + job.chunk.form.slack)
    due = collector.k if keeps_nearest(collector) and walker.uppers.size == 0 else limits.capacity
    reach, level, child = _reach_for_cutoff(job, query, error), walker.nodes.size, 0
    count = visits = wasted = 0
    walker.earliest[0] = max(0, min(first_wanted(collector, query) - job.chunk.first, 2**31 - 1))
    for first in range(0, walker.uppers.size, LANES):
        store(walker.uppers, first, splat(np.float32(math.inf), LANES))
    while child >= 0:
        is_in_crowd = visits >= _CROWD and collector.kind == LINKED
        if is_in_crowd:  # Link at once, and to earlier rows too, so that nodes can be skipped.
            walker.earliest[0], due = 0, 1
        if is_in_crowd and is_linked_to(job, walker.first_nodes, level, child, query):
            pass
        elif level:
            level -= 1
            _enter(job, walker, query, level, child)
        else:
            for place in range(child * PANEL, (child + 1) * PANEL, LANES):
                count = _list_vector(job, walker, query, place, reach, count)
            if walker.uppers.size:
                upper = walker.uppers[np.uint64(collector.k - 1)]
                reach = min(reach, (upper + errors) * allowance)
            if count >= due:
                wasted, count = wasted + _settle(job, walker, query, count, reach), 0
                reach = min(reach, _reach_for_cutoff(job, query, error))
            walker.pair_counts[SCREENED] += PANEL
            visits += 1
            if visits > limits.visits or wasted > limits.patience:
                return False
        child, level = _next_child(walker, level, reach * reach if is_squared else reach)
    _settle(job, walker, query, count, reach)
    return True


@inline
def _open_walker(job: Screen, worker: int) -> _Walker:
    encoding, levels, nodes = job.chunk.encoding, 1, ceil_div(len(job.chunk.panels), FAN)
    while nodes > FAN ** (levels - 1):
        levels += 1
    cursor, k = cursor_at(address_in(job.arenas[worker])), job.problem.collector.k
    uppers = k if job.chunk.form.has_upper and k <= _MOST_UPPERS else 0
    wraps, first = encoding.metric.number == PERIODIC, 0
    walker = _carve_walker(cursor, encoding.width, wraps, levels, uppers, job.limits.capacity)
    for level in range(levels):
        walker.first_nodes[level], first, nodes = first, first + nodes, ceil_div(nodes, FAN)
        walker.children[level, FAN] = _BEYOND
    for column in range(walker.periods.size):
        walker.periods[column] = scaled_period(encoding.metric, column) * encoding.scaling.unit
    for slot in range(LANES):
        for column in range(0, walker.shortlist.batch.shape[1], LANES):
            store(walker.shortlist.batch, (slot, column), splat(0.0, LANES))
    walker.pair_counts[SCREENED] = walker.pair_counts[RECHECKED] = 0
    return walker


@kernel
def screen_tree(job: Screen, item: int, worker: int) -> int:
    walker, problem = refer(_open_walker(job, worker)), job.problem
    places, _ = locate(job.grid, item, job.pending.size, 0)
    for place in places:
        upcoming = job.pending[min(place + _QUERIES_AHEAD, places.stop - 1)]
        prefetch_row(problem.queries, upcoming)
        prefetch_list(problem.collector, upcoming)
        if not (job.has_left[place] or _walk(job, walker, job.pending[place])):
            job.has_left[place] = True
    for counter in SCREENED, RECHECKED:
        atomic_add(address_in(job.pair_counts) + 8 * counter, walker.pair_counts[counter])
    return 0
