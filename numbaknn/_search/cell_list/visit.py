"""Take each group of neighbouring queries through the bins that their balls touch."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._rows.rows import prefetch_row
from numbaknn._runtime.arenas import Cursor, carve, cursor_at, position
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, atomic_add, prefetch, refer
from numbaknn._search.cell_list.binning import ROWS_AHEAD, Bins
from numbaknn._search.cell_list.candidates import (
    CAPACITY,
    IN_DOUBT,
    ROOM,
    Frame,
    NearbyPoints,
    add_vector,
    carve_candidates,
    carve_frame,
    count_near,
    end_lists,
    keeps_all_axes,
    offset_of,
    pick_near,
    set_frame,
)
from numbaknn._search.cell_list.lattice import (
    AXES,
    ROUNDING,
    bins_near,
    length_for,
    read_position,
)
from numbaknn._search.cell_list.measure import is_euclidean, is_filtered, measure
from numbaknn._search.collect.collector import (
    LINKED,
    add_count,
    cutoff,
    first_wanted,
    offer_alone,
    only_counts,
    prefetch_places,
    prefetch_tally,
    retract,
)
from numbaknn._search.collect.sorting import Pairs, carve_pairs, slice_pairs
from numbaknn._search.problem import Problem
from numbaknn._simd.contract import LARGEST_GAP
from numbaknn._simd.widen import LANES

SCREENED, RECHECKED = range(2)  # What is counted for `search_report`.
_MOST_IN_GROUP = 32
# A query gives up once it has looked at this many rows, and this many more for each in its ball.
_PATIENCE, _PATIENCE_PER_ROW = 2048, 64
_PATIENCE_PER_LINK = -4  # A tree serves a crowd better, since it skips the rows already linked.


class Visit(NamedTuple):
    """The job of one cell list."""

    problem: Problem
    bins: Bins
    pending: Array  # The queries to serve.
    order: Array  # Places in `pending`, by bin.
    has_left: Array
    step: int  # Queries in one item.
    slabs: Array  # Each worker's part of the log, between its items.
    pair_counts: Array
    arenas: Array


class _Group(NamedTuple):
    """Queries that lie in one step of the lattice, and so share their candidates."""

    queries: Array
    centres: Array
    lengths: Array  # Every wanted row's position is within this of the centre.
    corners: Array  # The low one and the high one, of the box round the centres.
    frame: Frame
    lists: NearbyPoints
    picked: Array
    found: Pairs
    slab: Array
    pair_counts: Array


@formula
def _carve_group(cursor: Cursor) -> _Group:
    return _Group(
        carve(cursor, (_MOST_IN_GROUP,), np.int64),
        carve(cursor, (_MOST_IN_GROUP, LANES), np.float64),
        carve(cursor, (_MOST_IN_GROUP,), np.float64),
        carve(cursor, (2, AXES), np.float64),
        carve_frame(cursor),
        carve_candidates(cursor),
        carve(cursor, (ROOM,), np.int32),
        carve_pairs(cursor, ROOM),
        carve(cursor, (2,), np.int64),
        carve(cursor, (2,), np.int64),
    )


@formula
def visit_arena() -> int:
    cursor = cursor_at(0)
    _carve_group(cursor)
    return position(cursor)


@kernel
def _measure_candidates(job: Visit, group: _Group, slots: range, count: int, unit: float) -> int:
    """Offer some queries the candidates that they want. Count the rows in their balls."""
    problem, collector, found, in_balls = job.problem, job.problem.collector, group.found, 0
    unit *= math.sqrt(AXES) if problem.metric.traits.operation == LARGEST_GAP else 1.0
    for slot in slots:
        query, centre = group.queries[slot], group.centres[slot]
        ball = *offset_of(group.frame, centre), group.lengths[slot] * unit
        earliest = first_wanted(collector, query)
        picks, inside = pick_near(group.lists, count, ball, earliest, group.picked)
        kept = measure(problem, job.bins, query, centre, group.picked[:picks], found)
        offer_alone(collector, query, slice_pairs(found, 0, kept), group.slab)
        group.pair_counts[RECHECKED] += picks
        in_balls += inside
    return in_balls


@kernel
def _count_candidates(job: Visit, group: _Group, size: int, count: int, unit: float) -> int:
    """The same for a Euclidean count, which needs distances only at the edge of a ball."""
    collector, in_balls = job.problem.collector, 0
    for slot in range(size):
        query = group.queries[slot]
        ball = *offset_of(group.frame, group.centres[slot]), group.lengths[slot] * unit
        # As far inside the radius as the length's allowances reach outside it.
        inner = 2 * unit * cutoff(collector, query) - ball[3]
        near, inside = count_near(group.lists, count, ball, inner, first_wanted(collector, query))
        if near == IN_DOUBT or is_filtered(job.problem, query):
            inside = _measure_candidates(job, group, range(slot, slot + 1), count, unit)
        else:
            add_count(collector.tally, query, near, True)
        in_balls += inside
    return in_balls


@inline
def _offer_candidates(job: Visit, group: _Group, size: int, count: int, unit: float) -> int:
    problem = job.problem
    end_lists(group.lists, count)
    group.pair_counts[SCREENED] += size * count
    may_count = only_counts(problem.collector) and problem.filters.groups.address == 0
    if may_count and is_euclidean(problem.metric) and keeps_all_axes(group.frame):
        return _count_candidates(job, group, size, count, unit)
    return _measure_candidates(job, group, range(size), count, unit)


@inline
def _fit_box(group: _Group, size: int) -> float:
    """Set the corners, and return the greatest length."""
    centres, length = group.centres, 0.0
    for axis in range(AXES):
        group.corners[0, axis] = group.corners[1, axis] = centres[0, axis]
    for slot in range(size):
        length = max(length, group.lengths[slot])
        for axis in range(AXES):
            group.corners[0, axis] = min(group.corners[0, axis], centres[slot, axis])
            group.corners[1, axis] = max(group.corners[1, axis], centres[slot, axis])
    return length


@kernel
def _visit_group(job: Visit, group: _Group, size: int) -> bool:
    """Offer the queries all that they want. False if the bins have stopped helping."""
    per_row = _PATIENCE_PER_LINK if job.problem.collector.kind == LINKED else _PATIENCE_PER_ROW
    bins, lattice, length = job.bins, job.bins.lattice, _fit_box(group, size)
    across, deep, high = lattice.counts[0], lattice.counts[1], lattice.counts[2]
    unit, count, patience = set_frame(group.frame, lattice, group.corners, length), 0, _PATIENCE
    x, xs = bins_near(lattice, 0, group.corners, length)
    y, ys = bins_near(lattice, 1, group.corners, length)
    z, zs = bins_near(lattice, 2, group.corners, length)
    for layer in range(z, z + zs):
        for line in range(y, y + ys):
            origin = (_wrapped(layer, high) * deep + _wrapped(line, deep)) * across
            for shift in range(0, x + xs, across):  # Twice if the bins wrap.
                stop = bins.starts[origin + min(x + xs - shift, across)]
                for place in range(bins.starts[origin + max(x - shift, 0)], stop, LANES):
                    add_vector(group.lists, count, group.frame, bins, place)
                    count += min(stop - place, LANES)
                    if count >= CAPACITY:
                        in_balls = _offer_candidates(job, group, size, count, unit)
                        patience, count = patience + per_row * in_balls // size - count, 0
                        if patience < 0:
                            return False
            patience -= 1
        if patience < 0:
            return False
    _offer_candidates(job, group, size, count, unit)
    return True


@inline
def _wrapped(number: int, count: int) -> int:
    return number - count if number >= count else number


@inline
def _read_query(job: Visit, group: _Group, slot: int, turn: int) -> bool:
    """Put a query in a slot. False if its position has overflowed."""
    problem, order = job.problem, job.order
    if address_in(order) == address_in(job.bins.order):  # The queries are the binned rows.
        error = job.bins.error
        query, upcoming = int(np.int64(order[turn])), int(np.int64(order[turn + ROWS_AHEAD]))
        for axis in range(AXES):
            group.centres[slot, axis] = job.bins.positions[axis, turn]
    else:
        prefetch(address_in(job.pending) + 8 * order[turn + 2 * ROWS_AHEAD - 1])
        query, upcoming = job.pending[order[turn]], job.pending[order[turn + ROWS_AHEAD]]
        prefetch_row(problem.queries, upcoming)
        error = read_position(problem.metric, problem.queries, query, group.centres[slot])
    prefetch_tally(problem.collector, upcoming)
    prefetch_places(problem.collector, query)
    group.queries[slot] = query
    length = length_for(problem.metric, problem.train.width, cutoff(problem.collector, query))
    group.lengths[slot] = length + (error + job.bins.error) * (1 + ROUNDING)
    return error < math.inf


@inline
def _joins_group(job: Visit, group: _Group, slot: int) -> bool:
    densities, centres, is_near = job.bins.lattice.densities, group.centres, True
    for axis in range(AXES):
        step = np.floor(centres[slot, axis] * densities[axis])
        is_near &= step == np.floor(centres[0, axis] * densities[axis])
    return is_near


@inline
def _give_up(job: Visit, first: int, stop: int) -> None:
    for turn in range(first, stop):
        job.has_left[job.order[turn]] = True
        retract(job.problem.collector, job.pending[job.order[turn]], job.problem.train.size)


@kernel
def visit_item(job: Visit, item: int, worker: int) -> int:
    group = refer(_carve_group(cursor_at(address_in(job.arenas[worker]))))
    for lane in range(LANES):
        group.lists.lanes[lane] = lane
    group.slab[0], group.slab[1] = job.slabs[worker, 0], job.slabs[worker, 1]
    group.pair_counts[SCREENED] = group.pair_counts[RECHECKED] = 0
    first, stop = item * job.step, min((item + 1) * job.step, job.pending.size)
    while first < stop:
        size, most = 0, min(_MOST_IN_GROUP, stop - first)
        while (
            size < most
            and _read_query(job, group, size, first + size)
            and _joins_group(job, group, size)
        ):
            size += 1
        if size == 0 or not _visit_group(job, group, size):
            size = max(size, 1)
            _give_up(job, first, first + size)
        first += size
    job.slabs[worker, 0], job.slabs[worker, 1] = group.slab[0], group.slab[1]
    for counter in SCREENED, RECHECKED:
        atomic_add(address_in(job.pair_counts) + 8 * counter, group.pair_counts[counter])
    return 0
