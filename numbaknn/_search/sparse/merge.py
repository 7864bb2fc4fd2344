"""The direct scan of sparse rows: the reference distance to every row, by merging the two."""

from typing import NamedTuple

from numbaknn._metrics.union import Union, carve_union, clear_union, distance_to
from numbaknn._rows.nonzeros import NonzeroLimits, read_nonzeros
from numbaknn._runtime.arenas import Cursor, cursor_at, position
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.pointers import refer
from numbaknn._search.collect.collector import cutoff, first_wanted, offer
from numbaknn._search.collect.filters import may_match, passes_mask
from numbaknn._search.collect.sorting import Pairs, Sorter, carve_pairs, carve_sorter, slice_pairs
from numbaknn._search.problem import Problem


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


@formula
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


@kernel
def merge_rows(problem: Problem, query: int, rows: range, scratch: Scratch, lock: int) -> None:
    """Offer a query each of these rows that is within its cutoff. `lock` is as for `offer`."""
    filters, collector, waiting, count = problem.filters, problem.collector, scratch.waiting, 0
    read_nonzeros(problem.queries, query, scratch.union.query)
    for row in range(max(rows.start, first_wanted(collector, query)), rows.stop):
        if passes_mask(filters.mask, row) and may_match(filters, query, row):
            distance = distance_to(problem.metric, scratch.union, problem.train, row)
            waiting.distances[count], waiting.indices[count] = distance, row
            count += distance <= cutoff(collector, query)
        if count == waiting.indices.size or (count and row == rows.stop - 1):
            offer(collector, query, slice_pairs(waiting, 0, count), scratch.sorter, lock)
            count = 0
