"""The direct scan of sparse rows: each row that passes the sieve gets the reference distance."""

from typing import NamedTuple

import numpy as np

from numbaknn._metrics.union import Union, carve_union, clear_union, distance_to
from numbaknn._rows.nonzeros import NonzeroLimits, read_nonzeros
from numbaknn._runtime.arenas import Cursor, cursor_at, position
from numbaknn._runtime.jit import formula, inline, kernel, remembered_formula
from numbaknn._runtime.pointers import refer, stack_buffer, view
from numbaknn._search.collect.collector import cutoff, first_wanted, last_wanted, offer
from numbaknn._search.collect.filters import may_match, passes_mask
from numbaknn._search.collect.sorting import Pairs, Sorter, carve_pairs, carve_sorter, slice_pairs
from numbaknn._search.problem import Problem
from numbaknn._search.sparse.scores import floor_for, has_scores
from numbaknn._search.sparse.sieve import CELLS, Sieve, highest_score, open_sieve

_SIEVE_WORDS = CELLS // 2


class Scratch(NamedTuple):
    """One worker's memory."""

    union: Union
    waiting: Pairs
    sorter: Sorter


@formula
def _carve_scratch(cursor: Cursor, queries: NonzeroLimits, train: NonzeroLimits, k: int) -> Scratch:
    room = max(k, 16)
    union = carve_union(cursor, queries, train)
    return Scratch(union, carve_pairs(cursor, room), carve_sorter(cursor, room))


@remembered_formula
def merge_arena(queries: NonzeroLimits, train: NonzeroLimits, k: int) -> int:
    cursor = cursor_at(0)
    _carve_scratch(cursor, queries, train, k)
    return position(cursor)


@inline
def open_scratch(arena: int, queries: NonzeroLimits, train: NonzeroLimits, k: int) -> Scratch:
    """`arena` is the address of `merge_arena` bytes."""
    scratch = _carve_scratch(cursor_at(arena), queries, train, k)
    clear_union(refer(scratch.union), scratch.union.x.size)
    return scratch


@inline
def _floor_from(problem: Problem, sieve: Sieve, query: int, row: int, lock: int) -> float:
    distance, last = last_wanted(problem.collector, query, lock)
    return floor_for(problem.metric, sieve.scale, distance, row < last)


@kernel
def merge_rows(problem: Problem, query: int, rows: range, scratch: Scratch, lock: int) -> int:
    """Offer a query the rows within its cutoff, and count those measured. `lock` is `offer`'s."""
    metric, train, filters, union = problem.metric, problem.train, problem.filters, scratch.union
    collector, waiting, count, measured = problem.collector, scratch.waiting, 0, 0
    weights, sifts = view(stack_buffer(_SIEVE_WORDS), (CELLS,), np.float32), has_scores(metric)
    length = read_nonzeros(problem.queries, query, union.row)
    sieve = refer(open_sieve(metric, union.row, length, train.width, weights))
    floor, values = _floor_from(problem, sieve, query, rows.start, lock), union.row.values
    read_nonzeros(problem.queries, query, union.query)
    for row in range(max(rows.start, first_wanted(collector, query)), rows.stop):
        is_on_offer = passes_mask(filters.mask, row) and may_match(filters, query, row)
        if is_on_offer and not (
            sifts and highest_score(metric, sieve, train, row, values) <= floor
        ):
            distance = distance_to(metric, union, train, row)
            waiting.distances[count], waiting.indices[count] = distance, row
            count, measured = count + (distance <= cutoff(collector, query)), measured + 1
        if count == waiting.indices.size or (count and row == rows.stop - 1):
            offer(collector, query, slice_pairs(waiting, 0, count), scratch.sorter, lock)
            count, floor = 0, _floor_from(problem, sieve, query, row, lock)
    return measured
