"""Rows that wait to be offered together, and what each query of a block still wants."""

from typing import NamedTuple

import numpy as np

from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._search.collect.collector import Collector, last_wanted, offer
from numbaknn._search.collect.filters import may_match
from numbaknn._search.collect.sorting import (
    Pairs,
    Sorter,
    carve_pairs,
    carve_sorter,
    precedes,
    slice_pairs,
)
from numbaknn._search.problem import Problem

_FEW_ROWS, _RADIUS_ROOM = 10, 64


class Waiting(NamedTuple):
    """One slot for each query of a block."""

    queries: Array
    locks: Array
    last: Pairs  # A wanted pair precedes this one.
    counts: Array
    room: int
    found: Pairs
    sorter: Sorter


@formula
def best_room(k: int) -> int:
    """Enough that a merge costs little for each row, and few enough that cutoffs stay fresh.

    For a radius search, k is 0.
    """
    return max(min(k, _FEW_ROWS), k // 4) if k else _RADIUS_ROOM


@formula
def room_for(collector: Collector, budget: int) -> int:
    return min(best_room(collector.k), 1 + budget // 4096)


@formula
def carve_waiting(cursor: Cursor, slots: int, room: int) -> Waiting:
    return Waiting(
        carve(cursor, (slots,), np.int64),
        carve(cursor, (slots,), np.int64),
        carve_pairs(cursor, slots),
        carve(cursor, (slots,), np.int64),
        room,
        carve_pairs(cursor, slots * room),
        carve_sorter(cursor, room),
    )


@kernel
def offer_waiting(problem: Problem, waiting: Waiting, slot: int) -> None:
    query, lock = waiting.queries[slot], waiting.locks[slot]
    if waiting.counts[slot]:
        found = slice_pairs(waiting.found, slot * waiting.room, waiting.counts[slot])
        offer(problem.collector, query, found, waiting.sorter, lock)
    distance, row = last_wanted(problem.collector, query, lock)
    waiting.counts[slot], waiting.last.distances[slot], waiting.last.indices[slot] = (
        0,
        distance,
        row,
    )


@inline
def open_slot(problem: Problem, waiting: Waiting, slot: int, query: int, lock: int) -> None:
    waiting.queries[slot], waiting.locks[slot], waiting.counts[slot] = query, lock, 0
    offer_waiting(problem, waiting, slot)


@inline
def is_wanted(waiting: Waiting, slot: int, distance: float, row: int) -> bool:
    return precedes(distance, row, waiting.last.distances[slot], waiting.last.indices[slot])


@inline
def keep(problem: Problem, waiting: Waiting, slot: int, distance: float, row: int) -> None:
    """Keep a row that passes the mask, if the query wants it."""
    if is_wanted(waiting, slot, distance, row) and may_match(
        problem.filters, waiting.queries[slot], row
    ):
        cell = slot * waiting.room + waiting.counts[slot]
        waiting.found.distances[cell], waiting.found.indices[cell] = distance, row
        waiting.counts[slot] += 1
        if waiting.counts[slot] == waiting.room:
            offer_waiting(problem, waiting, slot)
