"""Count the votes. The cost follows the number of neighbours, however many classes there are."""

from typing import NamedTuple

import numpy as np

from numbaknn._learning.weights import Weights, weigh
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, entry_kernel, inline
from numbaknn._runtime.memory import Array

_FIBONACCI = -0x61C8864680B583EB  # 2**64 over the golden ratio: spreads any run of integers.


class Ballots(NamedTuple):
    """Each query's neighbours, end to end and nearest first."""

    voters: Array  # Training rows.
    weights: Array
    indptr: Array


@driver
def cast_ballots(distances: Array, indices: Array, weights: Weights) -> Ballots:
    """The ballots of k neighbours a query."""
    indptr = np.arange(0, indices.size + 1, indices.shape[1])
    return Ballots(indices.ravel(), weigh(distances, indptr, weights), indptr)


@driver
def prefers_nearest(ties: str) -> bool:
    if ties != "smallest" and ties != "nearest":
        raise InputError("ties must be 'smallest' or 'nearest', not {!r}", ties)
    return ties == "nearest"


@driver
def running_leaders(ballots: Ballots, ranks: Array, by_nearest: bool) -> Array:
    """For each ballot, a training row of the class that leads once that ballot is counted.

    So a query's last entry names its winner, and the earlier ones the winner for each smaller k.
    """
    choices = ranks[ballots.voters].astype(np.int64)
    size, leaders = _longest(ballots.indptr), np.empty(len(choices), np.int64)
    table, totals = np.empty(4 * size, np.int64), np.empty(size)
    _count(choices, ballots.weights, ballots.indptr, by_nearest, table, totals, leaders)
    return ballots.voters[leaders]


@entry_kernel
def _longest(indptr: Array) -> int:
    longest = 0
    for query in range(len(indptr) - 1):
        longest = max(longest, indptr[query + 1] - indptr[query])
    return longest


@inline
def _first_alike(choices: Array, place: int, table: Array) -> int:
    """The first ballot for the same class as this one, from a hash table of those seen so far."""
    slot = (((choices[place] * _FIBONACCI) >> 32 & 0xFFFFFFFF) * len(table)) >> 32
    while table[slot] >= 0 and choices[table[slot]] != choices[place]:
        slot = slot + 1 if slot + 1 < len(table) else 0
    if table[slot] < 0:
        table[slot] = place
    return int(table[slot])


@entry_kernel
def _count(
    choices: Array,
    weights: Array,
    indptr: Array,
    by_nearest: bool,
    table: Array,
    totals: Array,
    leaders: Array,
) -> None:
    """A class is known by its first ballot. Only the class just voted for can take the lead."""
    for query in range(len(indptr) - 1):
        start, size = indptr[query], indptr[query + 1] - indptr[query]
        own, seen, leader = choices[start : start + size], table[: 4 * size], 0
        seen[:] = -1
        for place in range(size):
            rival = _first_alike(own, place, seen)
            totals[place] = 0.0
            totals[rival] += weights[start + place]
            wins_tie = rival < leader if by_nearest else own[rival] < own[leader]
            if totals[rival] > totals[leader] or (totals[rival] == totals[leader] and wins_tie):
                leader = rival
            leaders[start + place] = start + leader
