"""Add up a query's scores against all the rows of an inverted index, a block of rows at a time.

The rare keys' lists are added into one sum for each row. The frequent keys' part is first only
bounded, by its two norms, and is computed for a panel of rows that this does not rule out.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics.union import carve_union, clear_union
from numbaknn._rows.nonzeros import NonzeroLimits, read_nonzeros
from numbaknn._runtime.arenas import Cursor, carve, cursor_at, position
from numbaknn._runtime.jit import formula, inline, kernel, remembered_formula
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, peek, poke, prefetch, refer, stack_buffer, view
from numbaknn._search.collect.collector import first_wanted
from numbaknn._search.problem import Problem
from numbaknn._search.sparse.inverted import POSTING, Inverted
from numbaknn._search.sparse.scores import SLACK, size_weight, takes_minima
from numbaknn._search.sparse.shortlist import (
    RECHECKED,
    Search,
    Shortlist,
    carve_shortlist,
    empty_shortlist,
    floor_from,
    open_shortlist,
    seed_floor,
    shortlist_row,
)
from numbaknn._search.sparse.terms import Matches, Terms, carve_terms, look_up
from numbaknn._simd.vectors import (
    Vector,
    first_bits,
    load,
    lowest_bit,
    multiply_add,
    smaller,
    splat,
    store,
    without_lowest_bit,
)
from numbaknn._simd.widen import LANES

# The sums of the least block stay in the nearest cache. Short lists are better read in fewer turns.
_LEAST_BLOCK, MOST_BLOCK = 1 << 12, 1 << 15
_POSTINGS_PER_TURN = 48
_ROWS_PER_REVISIT = 8  # Reading a posting again costs as much as scanning this many sums.
_BYTES_AHEAD = 1024
_QUEUE = 8
_ALL_LANES = (1 << LANES) - 1


class Scratch(NamedTuple):
    """One worker's memory."""

    sums: Array  # All zeros between blocks.
    terms: Terms
    shortlist: Shortlist


class _Walk(NamedTuple):
    search: Search
    lookup: Matches
    terms: Terms
    sums: Array
    queue: Array  # The first rows of panels to score. Their codes are fetched together.


@formula
def _carve_scratch(
    cursor: Cursor, queries: NonzeroLimits, train: NonzeroLimits, size: int, k: int
) -> Scratch:
    return Scratch(
        carve(cursor, (min(size + LANES, MOST_BLOCK) & -LANES,), np.float32),
        carve_terms(cursor, queries.longest),
        carve_shortlist(cursor, k, carve_union(cursor, queries, train)),
    )


@remembered_formula
def walk_arena(queries: NonzeroLimits, train: NonzeroLimits, size: int, k: int) -> int:
    cursor = cursor_at(0)
    _carve_scratch(cursor, queries, train, size, k)
    return position(cursor)


@inline
def open_scratch(arena: int, queries: NonzeroLimits, inverted: Inverted, k: int) -> Scratch:
    """`arena` is the address of `walk_arena` bytes."""
    scratch = _carve_scratch(cursor_at(arena), queries, inverted.extent, inverted.size, k)
    clear_union(refer(scratch.shortlist.union), scratch.shortlist.union.x.size)
    for cell in range(0, scratch.sums.size, LANES):
        store(scratch.sums, cell, splat(np.float32(0), LANES))
    return scratch


@inline
def _added(sums: int, posting: int, weight: np.float32, is_gap: bool) -> tuple[int, np.float32]:
    """The address of a posting's sum, and its new value."""
    cell, code = sums + 4 * peek(posting, np.int32), peek(posting + 4, np.float32)
    return cell, peek(cell, np.float32) + (min(weight, code) if is_gap else weight * code)


@inline
def _add_lists(walk: _Walk, start: int, stop: int, is_gap: bool) -> int:
    """Add the postings of a block of rows to its sums, and count them."""
    weights, places, earlier = walk.terms.weights, walk.terms.places, walk.terms.earlier
    sums, ends, read = address_in(walk.sums) - 4 * start, walk.terms.ends, 0
    for term in range(walk.lookup.rare):
        weight, posting, last_four = weights[term], places[term], ends[term] - 4 * POSTING
        earlier[term] = posting
        while posting <= last_four and peek(posting + 3 * POSTING, np.int32) < stop:
            prefetch(posting + _BYTES_AHEAD)
            a = _added(sums, posting, weight, is_gap)
            b = _added(sums, posting + POSTING, weight, is_gap)
            c = _added(sums, posting + 2 * POSTING, weight, is_gap)
            d = _added(sums, posting + 3 * POSTING, weight, is_gap)
            poke(*a), poke(*b), poke(*c), poke(*d)
            posting += 4 * POSTING
        while peek(posting, np.int32) < stop:
            poke(*_added(sums, posting, weight, is_gap))
            posting += POSTING
        places[term], read = posting, read + posting - earlier[term]
    return read // POSTING


@inline
def _plus_term(sums: Vector, weight: np.float32, codes: Vector, is_gap: bool) -> Vector:
    return sums + smaller(codes, weight) if is_gap else multiply_add(codes, weight, sums)


@inline
def _score_panel(walk: _Walk, start: int, first: int, floor: np.float32) -> bool:
    """Finish the scores of the rows from `first`, and clear their sums. True if any is high."""
    search, terms, is_gap = walk.search, walk.terms, takes_minima(walk.search.problem.metric)
    sums, panel = load(walk.sums, first - start, LANES), search.inverted.panels[first // LANES]
    store(walk.sums, first - start, splat(np.float32(0), LANES))
    for term in range(walk.lookup.frequent, terms.places.size):
        codes = load(panel, (terms.places[term], 0), LANES)
        sums = _plus_term(sums, terms.weights[term], codes, is_gap)
    sizes, scores = search.inverted.summaries.sizes, view(stack_buffer(LANES), (LANES,), np.float32)
    sums = multiply_add(load(sizes, first, LANES), -size_weight(search.problem.metric), sums)
    store(scores, 0, sums)
    high = left = ~(sums <= floor) & first_bits(min(LANES, search.inverted.size - first))
    while left:
        lane, left = lowest_bit(left), without_lowest_bit(left)
        shortlist_row(search, first + lane, np.float64(scores[lane]))
    return bool(high)


@kernel
def _score_panels(
    walk: _Walk, start: int, count: int, floor: np.float32, are_in_order: bool
) -> np.float32:
    """Score the panels that are queued, and return the floor for the rows still to come."""
    places, panels = walk.terms.places, walk.search.inverted.panels
    for first in walk.queue[:count]:
        for term in range(walk.lookup.frequent, places.size):
            prefetch(address_in(panels[first // LANES]) + 4 * LANES * places[term])
    for first in walk.queue[:count]:
        if _score_panel(walk, start, first, floor):
            floor = floor_from(walk.search, first + LANES if are_in_order else start)
    return floor


@inline
def _scan_sums(walk: _Walk, start: int, stop: int, floor: np.float32, is_gap: bool) -> None:
    inverted, sums, queue, count = walk.search.inverted, walk.sums, walk.queue, 0
    norms, norm = inverted.summaries.frequent_norms, np.float32(walk.lookup.frequent_norm)
    sizes, weight = inverted.summaries.sizes, -size_weight(walk.search.problem.metric)
    # Where sizes do not matter, the first few stand in for them all, and stay in the cache.
    size_step = int(weight != 0 or math.isnan(inverted.ranges.least_size))
    for first in range(start, stop, LANES):
        most = _plus_term(load(sums, first - start, LANES), norm, load(norms, first, LANES), is_gap)
        most = multiply_add(load(sizes, first * size_step, LANES), weight, most)
        if (most <= floor) == _ALL_LANES:
            store(sums, first - start, splat(np.float32(0), LANES))
        else:
            queue[count], count = first, count + 1
            if count == _QUEUE:
                floor, count = _score_panels(walk, start, count, floor, True), 0
    _score_panels(walk, start, count, floor, True)


@inline
def _may_be_high(walk: _Walk, row: int, total: np.float32, floor: np.float32, is_gap: bool) -> bool:
    """The test of `_scan_sums`, for one row."""
    summaries, norm = walk.search.inverted.summaries, np.float32(walk.lookup.frequent_norm)
    own, size = summaries.frequent_norms[row], summaries.sizes[row]
    gain = min(norm, own) if is_gap else norm * own
    return bool(total + gain - size_weight(walk.search.problem.metric) * size > floor)


@inline
def _revisit_lists(walk: _Walk, start: int, floor: np.float32, is_gap: bool) -> None:
    """As `_scan_sums`, when a row that is in no list is not wanted."""
    sums, least = address_in(walk.sums) - 4 * start, _least_sum(walk, floor)
    for term in range(walk.lookup.rare):
        for posting in range(walk.terms.earlier[term], walk.terms.places[term], POSTING):
            row = peek(posting, np.int32)
            total = peek(sums + 4 * row, np.float32)
            if total > least and _may_be_high(walk, row, total, floor, is_gap):
                walk.queue[0] = row & -LANES
                floor = _score_panels(walk, start, 1, floor, False)
                least = _least_sum(walk, floor)
            poke(sums + 4 * row, np.float32(0))


@inline
def _least_sum(walk: _Walk, floor: np.float32) -> np.float32:
    """No row whose sum over the lists is at most this has a score above the floor."""
    metric, ranges = walk.search.problem.metric, walk.search.inverted.ranges
    norms = walk.lookup.frequent_norm, ranges.most_frequent_norm
    gain = min(norms) if takes_minima(metric) else norms[0] * norms[1]
    loss = size_weight(metric) * ranges.least_size
    error = walk.search.scorer.error + SLACK
    return np.float32(floor + loss - gain - error * (abs(floor) + loss + gain))


@inline
def _walk_block(walk: _Walk, start: int, stop: int, is_gap: bool) -> None:
    postings, floor = _add_lists(walk, start, stop, is_gap), floor_from(walk.search, start)
    if postings * _ROWS_PER_REVISIT < stop - start and _least_sum(walk, floor) >= 0:
        _revisit_lists(walk, start, floor, is_gap)
    else:
        _scan_sums(walk, start, stop, floor, is_gap)


@inline
def _skip_rows(walk: _Walk, start: int) -> None:
    places = walk.terms.places
    for term in range(walk.lookup.rare):
        posting = places[term]
        while peek(posting, np.int32) < start:
            posting += POSTING
        places[term] = posting


@inline
def _seed_from_heaviest(walk: _Walk) -> None:
    """A short text is nearest to those with its rarest word, so that list gives a good floor."""
    terms, best, weight = walk.terms, 0, 0.0
    least = POSTING * walk.search.problem.collector.k
    for term in range(walk.lookup.rare):
        if terms.weights[term] > weight and terms.ends[term] - terms.places[term] >= least:
            best, weight = term, np.float64(terms.weights[term])
    if weight > 0:
        seed_floor(walk.search, weight, terms.places[best], terms.ends[best])


@inline
def _block_size(lookup: Matches, size: int) -> int:
    block = _LEAST_BLOCK
    while block < MOST_BLOCK and block * lookup.postings < _POSTINGS_PER_TURN * lookup.rare * size:
        block *= 2
    return block


@kernel
def walk_index(problem: Problem, inverted: Inverted, query: int, scratch: Scratch) -> int:
    """Offer a query the rows that it may want, and count those that got the reference distance."""
    shortlist = scratch.shortlist
    lookup = look_up(problem, inverted, query, shortlist.union.row, scratch.terms)
    read_nonzeros(problem.queries, query, shortlist.union.query)
    open_shortlist(shortlist)
    search = Search(problem, inverted, query, lookup.scorer, shortlist)
    queue = view(stack_buffer(_QUEUE), (_QUEUE,), np.int64)
    walk = refer(_Walk(search, lookup, scratch.terms, scratch.sums, queue))
    start = max(0, first_wanted(problem.collector, query) - inverted.first) & -LANES
    _skip_rows(walk, min(start, inverted.size))
    _seed_from_heaviest(walk)
    block, most = _LEAST_BLOCK, _block_size(lookup, inverted.size)
    while start < inverted.size and floor_from(walk.search, start) != math.inf:
        stop = min(start + block, inverted.size)
        if takes_minima(problem.metric):  # Each call is compiled for its own constant.
            _walk_block(walk, start, stop, True)
        else:
            _walk_block(walk, start, stop, False)
        start, block = stop, most
    empty_shortlist(walk.search)
    return int(shortlist.counts[RECHECKED])
