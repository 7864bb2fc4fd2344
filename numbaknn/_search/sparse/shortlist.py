"""The rows that one query's scores have not ruled out, and their reference distances.

Rows wait on a list, since most are overtaken before their turn comes. Meanwhile a heap of the k
best lower bounds raises the floor.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics.union import Union, distance_to
from numbaknn._rows.nonzeros import prefetch_entries
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import peek
from numbaknn._search.collect.collector import NO_ROW, cutoff, first_wanted, keeps_nearest, offer
from numbaknn._search.collect.filters import may_match, passes_mask
from numbaknn._search.collect.sorting import (
    Pairs,
    Sorter,
    carve_pairs,
    carve_sorter,
    slice_pairs,
    sort_pairs,
)
from numbaknn._search.problem import Problem
from numbaknn._search.sparse.inverted import POSTING, Inverted
from numbaknn._search.sparse.scores import SLACK, ScoreScale, floor_for, lower_bound

# The cells of `Shortlist.counts`. The last is a row by which the heap had k bounds.
WAITING, RECHECKED, _LATEST, _FILLED_BY = range(4)

_SPARE_ROOM = 64
_LOSERS = 64
_SEEDS_PER_NEIGHBOUR = 64


class Shortlist(NamedTuple):
    """Scratch memory for one query at a time."""

    counts: Array
    waiting: Pairs  # Negated scores, so that the best sort first.
    bounds: Array  # A heap, with the least first. It is empty if it could not hold k.
    seed: Array  # One floor, which is known before any row is scored.
    losers: Array  # By their originals, rows that were too far. Their later copies are too.
    sorter: Sorter
    union: Union


class Search(NamedTuple):
    """One query against one inverted index."""

    problem: Problem
    inverted: Inverted
    query: int
    scorer: ScoreScale
    shortlist: Shortlist


@formula
def carve_shortlist(cursor: Cursor, k: int, union: Union) -> Shortlist:
    """`k` may be below the search's own, to save memory."""
    room = 2 * k + _SPARE_ROOM
    return Shortlist(
        carve(cursor, (4,), np.int64),
        carve_pairs(cursor, room),
        carve(cursor, (k,), np.float64),
        carve(cursor, (1,), np.float64),
        carve(cursor, (_LOSERS,), np.int32),
        carve_sorter(cursor, room),
        union,
    )


@inline
def _clear_bounds(shortlist: Shortlist) -> None:
    for place in range(shortlist.bounds.size):
        shortlist.bounds[place] = -math.inf


@inline
def open_shortlist(shortlist: Shortlist) -> None:
    shortlist.counts[WAITING] = shortlist.counts[RECHECKED] = shortlist.counts[_LATEST] = 0
    shortlist.counts[_FILLED_BY] = NO_ROW
    shortlist.seed[0] = -math.inf
    _clear_bounds(shortlist)
    for place in range(_LOSERS):
        shortlist.losers[place] = -1


@inline
def _wins_ties(search: Search, row: int) -> bool:
    """Whether a row at exactly the cutoff would be kept."""
    collector = search.problem.collector
    if not keeps_nearest(collector):
        return True
    last = collector.kept.indices[search.query * collector.stride + collector.k - 1]
    return bool(collector.first_row + search.inverted.first + row < last)


@inline
def _has_heap(search: Search) -> bool:
    return 0 < search.shortlist.bounds.size == search.problem.collector.k


@kernel
def floor_from(search: Search, row: int) -> np.float32:
    """No row from this one on is wanted whose computed score is at most this."""
    distance = cutoff(search.problem.collector, search.query)
    floor = floor_for(search.problem.metric, search.scorer, distance, _wins_ties(search, row))
    if _has_heap(search) and not math.isnan(floor):
        floor = max(floor, search.shortlist.bounds[0], search.shortlist.seed[0])
    if search.scorer.is_never_negative and row > search.shortlist.counts[_FILLED_BY] and floor < 0:
        floor = 0.0  # A row that shares no column comes after k earlier ones.
    return np.float32(floor * (1 - SLACK if floor > 0 else 1 + SLACK))


@inline
def _raise_bounds(heap: Array, bound: float) -> None:
    hole = 0
    while 2 * hole + 1 < heap.size:
        child = 2 * hole + 1
        child += heap[min(child + 1, heap.size - 1)] < heap[child]
        if heap[child] >= bound:
            break
        heap[hole], hole = heap[child], child
    heap[hole] = bound


@inline
def _note_filling(search: Search, row: int) -> None:
    """Rows may come out of order, so keep the latest of the first k until there are k."""
    counts = search.shortlist.counts
    counts[_LATEST] = max(counts[_LATEST], row)
    if search.shortlist.bounds[0] > -math.inf:
        counts[_FILLED_BY] = counts[_LATEST]


@inline
def _copies_a_loser(search: Search, row: int) -> bool:
    originals = search.inverted.summaries.originals
    loser = search.shortlist.losers[originals[row] % _LOSERS]
    return bool(0 <= loser < row and originals[loser] == originals[row])


@inline
def _recheck(search: Search, row: int) -> float:
    """The row's reference distance, or NaN if it is not wanted."""
    problem, shortlist = search.problem, search.shortlist
    distance = distance_to(
        problem.metric, shortlist.union, problem.train, search.inverted.first + row
    )
    farthest = cutoff(problem.collector, search.query)
    shortlist.counts[RECHECKED] += 1
    if distance < farthest or (distance == farthest and _wins_ties(search, row)):
        return distance
    shortlist.losers[search.inverted.summaries.originals[row] % _LOSERS] = row
    return math.nan


@inline
def _drop_overtaken(search: Search) -> None:
    waiting, floor, count = search.shortlist.waiting, floor_from(search, 0), 0
    for place in range(search.shortlist.counts[WAITING]):
        negated = waiting.distances[place]
        waiting.distances[count], waiting.indices[count] = negated, waiting.indices[place]
        count += not -negated <= floor
    search.shortlist.counts[WAITING] = count


@kernel
def empty_shortlist(search: Search) -> None:
    """Offer the waiting rows, the best first, so that the cutoff may rule out the rest."""
    shortlist, collector = search.shortlist, search.problem.collector
    _drop_overtaken(search)
    waiting, near = slice_pairs(shortlist.waiting, 0, shortlist.counts[WAITING]), 0
    for row in waiting.indices:
        prefetch_entries(search.problem.train, search.inverted.first + row)
    if keeps_nearest(collector):
        sort_pairs(waiting, shortlist.sorter)
    for place in range(waiting.indices.size):
        score, row = -waiting.distances[place], waiting.indices[place]
        if not (score <= floor_from(search, row) or _copies_a_loser(search, row)):
            distance = _recheck(search, row)
            waiting.distances[near], waiting.indices[near] = distance, search.inverted.first + row
            near += not math.isnan(distance)
        if near and (near == collector.k or place == waiting.indices.size - 1):
            offer(collector, search.query, slice_pairs(waiting, 0, near), shortlist.sorter, 0)
            near = 0
    shortlist.counts[WAITING] = 0


@inline
def _is_on_offer(search: Search, row: int) -> bool:
    filters, query = search.problem.filters, search.query
    is_wanted = row >= first_wanted(search.problem.collector, query)
    return is_wanted and passes_mask(filters.mask, row) and may_match(filters, query, row)


@kernel
def shortlist_row(search: Search, row: int, score: float) -> None:
    """Add a row whose computed score is above the floor, or is NaN."""
    shortlist, inverted = search.shortlist, search.inverted
    if not _is_on_offer(search, inverted.first + row) or _copies_a_loser(search, row):
        return
    bound = lower_bound(search.scorer, score, inverted.summaries.sizes[row])
    if _has_heap(search) and bound > shortlist.bounds[0]:
        was_short = shortlist.bounds[0] == -math.inf
        _raise_bounds(shortlist.bounds, bound)
        if was_short:
            _note_filling(search, row)
    count, room = shortlist.counts[WAITING], shortlist.waiting.indices.size
    shortlist.waiting.distances[count] = -math.inf if math.isnan(score) else -score
    shortlist.waiting.indices[count], shortlist.counts[WAITING] = row, count + 1
    if count + 1 == room:
        _drop_overtaken(search)
        if 4 * shortlist.counts[WAITING] > 3 * room:
            empty_shortlist(search)


@kernel
def seed_floor(search: Search, weight: float, start: int, end: int) -> None:
    """Where no term is negative, each term of one list is a lower bound on its row's score."""
    shortlist, inverted = search.shortlist, search.inverted
    if search.scorer.is_never_negative and _has_heap(search):
        heap = shortlist.bounds
        end = min(end, start + POSTING * _SEEDS_PER_NEIGHBOUR * heap.size)
        for posting in range(start, end, POSTING):
            row, term = peek(posting, np.int32), weight * peek(posting + 4, np.float32)
            if term > heap[0] and _is_on_offer(search, inverted.first + row):
                bound = lower_bound(search.scorer, term, inverted.summaries.sizes[row])
                if bound > heap[0]:
                    _raise_bounds(heap, bound)
        shortlist.seed[0] = heap[0]
        _clear_bounds(shortlist)
