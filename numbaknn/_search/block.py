"""A block of queries on its way through a screen: its state, and how its candidates are settled.

Candidates wait for as long as there is room, since a later row often rules them out for free.
Then they get the reference distance, the likeliest first.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import Codes, Encoding, Workspace, carve_codes, carve_workspace
from numbaknn._encoding.encode import encode
from numbaknn._metrics import read_point, reference_distance, to_length
from numbaknn._rows import prefetch_row, rows_ahead
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.grid import Grid, lock_for
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array, prefetch_span
from numbaknn._runtime.pointers import address_in
from numbaknn._search.bounds import (
    QueryTerms,
    carve_query_terms,
    lower_threshold,
    ruled_out_by_details,
    set_query_terms,
)
from numbaknn._search.candidates import (
    Candidates,
    carve_candidates,
    list_length,
    pick,
    prune,
    upper_bound_on,
)
from numbaknn._search.chunk import Chunk
from numbaknn._search.collector import cutoff, offer, prefetch_list
from numbaknn._search.problem import Problem
from numbaknn._search.sorting import Pairs, Sorter, carve_pairs, carve_sorter, stretch
from numbaknn._simd.targets import PANEL, QUERY_RANGE
from numbaknn._simd.tile import TILE_QUERIES

STRIP = 48 // TILE_QUERIES * TILE_QUERIES  # Queries whose sums for a panel fit the nearest cache.
_DETAILS_AHEAD = 4


class Limits(NamedTuple):
    """What one query may use on one item."""

    capacity: int  # Candidates that wait.
    patience: int  # Checks that it may waste before it gives up.
    visits: int  # Panels of a tree that it may sift before it gives up.


class Screen(NamedTuple):
    """The job of screening one chunk."""

    problem: Problem
    chunk: Chunk
    offered: Array  # For each panel, one bit for each lane that may be returned.
    pending: Array  # The queries to serve.
    has_left: Array  # Which of them have given up on this screen.
    limits: Limits
    grid: Grid
    lock: Array
    arenas: Array


class Block(NamedTuple):
    """One worker's queries."""

    codes: Codes
    terms: QueryTerms
    lists: Candidates
    live: Array  # All bits set while a query stays, and none once it has left.
    due: Array  # The count of candidates at which to tighten next.
    patience: Array
    sums: Array
    hits: Array  # For each query of a strip, the lanes that passed.
    picked: Array
    found: Pairs
    sorter: Sorter
    point: Array
    space: Workspace


@formula
def capacity_for(k: int, width: int) -> int:
    """The wider the rows, the more of them lie within a bound's error of the k-th."""
    return 6 * k + 128 + 2 * min(width, 512)


@formula
def carve_block(cursor: Cursor, encoding: Encoding, queries: int, capacity: int) -> Block:
    strip = min(queries, STRIP)
    return Block(
        carve_codes(cursor, encoding, queries),
        carve_query_terms(cursor, queries),
        carve_candidates(cursor, queries, capacity),
        carve(cursor, (queries,), np.int64),
        carve(cursor, (queries,), np.int64),
        carve(cursor, (queries,), np.int64),
        carve(cursor, (strip, PANEL), np.float64),
        carve(cursor, (strip,), np.int64),
        carve(cursor, (list_length(capacity),), np.int32),
        carve_pairs(cursor, list_length(capacity)),
        carve_sorter(cursor, list_length(capacity)),
        carve(cursor, (encoding.centre.size,), np.float64),
        carve_workspace(cursor, encoding),
    )


@inline
def _follow_collector(job: Screen, block: Block, slot: int) -> None:
    chunk, distance = job.chunk, cutoff(job.problem.collector, block.codes.rows[slot])
    length = to_length(job.problem.metric, distance, chunk.encoding.unit) * chunk.form.stretch
    lower_threshold(chunk.form, block.terms, slot, length)


@kernel
def open_block(job: Screen, block: Block, places: range) -> None:
    """Encode the queries at some places of the pending list."""
    codes = block.codes
    for place in places:
        codes.rows[place - places.start] = job.pending[place]
        prefetch_row(job.problem.queries, job.pending[place])
        prefetch_list(job.problem.collector, job.pending[place])
    encode(
        job.chunk.encoding, job.problem.queries, codes, range(len(places)), QUERY_RANGE, block.space
    )
    for slot in range(len(places)):
        set_query_terms(job.chunk.form, codes, slot, block.terms)
        _follow_collector(job, block, slot)
        stays = codes.error[slot] < math.inf and not job.has_left[places.start + slot]
        block.live[slot], block.lists.count[slot] = -1, 0
        if not stays:
            leave(block, slot)
        block.due[slot], block.patience[slot] = _next_due(job, 0), job.limits.patience


@inline
def _next_due(job: Screen, count: int) -> int:
    k = job.problem.collector.k
    step = max(k, count // 2, 16) if job.chunk.form.has_upper else max(4 * k, 2 * count, 256)
    return min(count + step, job.limits.capacity) if k else job.limits.capacity


@kernel
def _look_again(details: Array, query: Array, threshold: float, picked: Array, count: int) -> int:
    """Keep the picked rows that their details do not rule out, and count them."""
    kept = 0
    for place in range(-_DETAILS_AHEAD, count):
        if place + _DETAILS_AHEAD < count:
            prefetch_span(address_in(details[picked[place + _DETAILS_AHEAD]]), query.size)
        if place >= 0:
            picked[kept] = row = picked[place]
            kept += not ruled_out_by_details(query, details[row], threshold)
    return kept


@inline
def _measure_picked(job: Screen, block: Block, query: int, count: int) -> int:
    """Give picked rows the reference distance. Count those within the cutoff, which go in `found`."""
    problem, picked, first, found = job.problem, block.picked, job.chunk.first, block.found
    metric, train, point, other = problem.metric, problem.train, block.point, block.space.point
    ahead, farthest, near = rows_ahead(train), cutoff(problem.collector, query), 0
    for place in range(min(ahead, count)):
        prefetch_row(train, first + picked[place])
    read_point(metric, problem.queries, query, point)
    for place in range(count):
        if place + ahead < count:
            prefetch_row(train, first + picked[place + ahead])
        read_point(metric, train, first + picked[place], other)
        distance = reference_distance(metric, point, other, train.width)
        found.distances[near], found.indices[near] = distance, first + picked[place]
        near += distance <= farthest
    return near


@kernel
def _check_likeliest(job: Screen, block: Block, slot: int, wanted: int) -> None:
    """Check about `wanted` candidates, and rule out what their distances allow."""
    query, cut = block.codes.rows[slot], math.inf
    if block.lists.count[slot] > wanted + wanted // 4 + 2:
        cut = upper_bound_on(block.lists, slot, wanted)
    count = pick(block.lists, slot, cut, block.picked)
    left, details, threshold = count, job.chunk.details, block.terms.threshold[slot]
    if details.size and threshold < math.inf:
        left = _look_again(details, block.codes.details[slot], threshold, block.picked, count)
    found = stretch(block.found, 0, _measure_picked(job, block, query, left) if left else 0)
    kept = offer(job.problem.collector, query, found, block.sorter, lock_for(job.grid, job.lock))
    block.patience[slot] -= count - kept
    _follow_collector(job, block, slot)
    prune(block.lists, slot, cut, block.terms.threshold[slot])


@kernel
def settle(job: Screen, block: Block, slot: int, left: int) -> None:
    """Check or rule out candidates until at most `left` wait."""
    wanted = job.problem.collector.k or job.limits.capacity + PANEL
    while block.lists.count[slot] > left:
        _check_likeliest(job, block, slot, wanted)
        wanted = 2 * wanted + 2


@kernel
def tighten(job: Screen, block: Block, slot: int) -> None:
    """Lower the threshold by the candidates so far, and make room for more."""
    k, lists = job.problem.collector.k, block.lists
    if k and job.chunk.form.has_upper:
        lower_threshold(job.chunk.form, block.terms, slot, upper_bound_on(lists, slot, k))
        prune(lists, slot, -math.inf, block.terms.threshold[slot])
    elif k:
        _check_likeliest(job, block, slot, k)
    if 4 * lists.count[slot] > 3 * job.limits.capacity:
        settle(job, block, slot, job.limits.capacity // 2)
    block.due[slot] = _next_due(job, lists.count[slot])
    if block.patience[slot] < 0:
        leave(block, slot)


@inline
def prefetch_candidates(job: Screen, block: Block, slot: int) -> None:
    for place in range(min(block.lists.count[slot], 2 * rows_ahead(job.problem.train))):
        prefetch_row(job.problem.train, job.chunk.first + block.lists.rows[slot, place])


@inline
def leave(block: Block, slot: int) -> None:
    """Give up on this screen for one query."""
    block.live[slot] = block.lists.count[slot] = 0
    block.terms.limit[slot], block.terms.reach[slot] = -math.inf, 0  # So that few rows pass.
