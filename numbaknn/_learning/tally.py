"""Count the votes. The cost follows the number of neighbours, however many classes there are."""

from typing import NamedTuple

import numpy as np

from numbaknn._api.filters import labels_for
from numbaknn._learning.spans import Spans, divide_queries, queries_of
from numbaknn._learning.weights import Weights, weigh
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, entry_kernel, inline, kernel
from numbaknn._runtime.launch import run
from numbaknn._runtime.memory import CACHE_LINE, Array, allocate, keep_alive
from numbaknn._search.collect.filters import RowLabels, read_label

_FIBONACCI = -0x61C8864680B583EB  # 2**64 over the golden ratio: spreads any run of integers.
_SLOTS_PER_BALLOT = 4  # A hash table this empty seldom needs a second look.
_CYCLES_PER_BALLOT = 30


class Ballots(NamedTuple):
    """Each query's neighbours, end to end and nearest first. One neighbour casts one ballot."""

    voters: Array  # The neighbours' row numbers.
    weights: Array
    indptr: Array


@driver
def cast_ballots(distances: Array, indices: Array, weights: Weights) -> Ballots:
    """The ballots of k neighbours a query."""
    indptr = np.arange(0, indices.size + 1, indices.shape[1])
    return Ballots(np.asarray(indices.ravel(), np.int64), weigh(distances, indptr, weights), indptr)


@driver
def prefers_nearest(ties: str) -> bool:
    if ties != "smallest" and ties != "nearest":
        raise InputError("ties must be 'smallest' or 'nearest', not {!r}", ties)
    return ties == "nearest"


class _Count(NamedTuple):
    ballots: Ballots
    spans: Spans
    ranks: RowLabels  # Each training row's class.
    by_nearest: bool
    leaders: Array  # The result.
    # The rest is scratch for one query, with a row for each worker.
    choices: Array  # The class that each ballot is for.
    totals: Array  # Each class's weight so far, kept at the place of its first ballot.
    slots: Array  # A hash table from a class to that place.


@driver
def running_leaders(ballots: Ballots, ranks: Array, by_nearest: bool) -> Array:
    """For each ballot, a training row of the class that leads once that ballot is counted.

    So a query's last entry names its winner, and the earlier ones the winner for each smaller k.
    """
    spans, work = divide_queries(ballots.indptr, _CYCLES_PER_BALLOT)
    length = _longest(ballots.indptr) + CACHE_LINE // 8  # Workers must not share a cache line.
    job = _Count(
        ballots,
        spans,
        labels_for(ranks, "y_train", len(ranks)),
        bool(by_nearest),
        allocate((len(ballots.voters),), np.int64),
        allocate((work.workers, length), np.int64),
        allocate((work.workers, length), np.float64),
        allocate((work.workers, _SLOTS_PER_BALLOT * length), np.int64),
    )
    run(_count_item, job, work, None)
    keep_alive(ranks)
    return job.leaders


@entry_kernel
def _longest(indptr: Array) -> int:
    longest = 0
    for query in range(len(indptr) - 1):
        longest = max(longest, indptr[query + 1] - indptr[query])
    return longest


@kernel
def _count_item(job: _Count, item: int, worker: int) -> int:
    voters, weights, indptr = job.ballots.voters, job.ballots.weights, job.ballots.indptr
    ranks, by_nearest, leaders = job.ranks, job.by_nearest, job.leaders
    choices, totals = job.choices[worker], job.totals[worker]
    for query in queries_of(job.spans, item):
        start, size = indptr[query], indptr[query + 1] - indptr[query]
        for place in range(size):
            choices[place], totals[place] = read_label(ranks, voters[start + place]), 0.0
        slots, leader = job.slots[worker, : _SLOTS_PER_BALLOT * size], 0
        slots[:] = -1
        for place in range(size):
            # Only the class that was just voted for can take the lead.
            rival = _first_alike(choices, place, slots)
            totals[rival] += weights[start + place]
            wins_tie = rival < leader if by_nearest else choices[rival] < choices[leader]
            if totals[rival] > totals[leader] or (totals[rival] == totals[leader] and wins_tie):
                leader = rival
            leaders[start + place] = voters[start + leader]
    return 0


@inline
def _first_alike(choices: Array, place: int, slots: Array) -> int:
    """The place of the first ballot for the same class as this one, which may be this one."""
    slot = (((choices[place] * _FIBONACCI) >> 32 & 0xFFFFFFFF) * len(slots)) >> 32
    while slots[slot] >= 0 and choices[slots[slot]] != choices[place]:
        slot = slot + 1 if slot + 1 < len(slots) else 0
    if slots[slot] < 0:
        slots[slot] = place
    return int(slots[slot])
