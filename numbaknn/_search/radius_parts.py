"""A radius search of every part of a request, with the parts' results joined."""

import numpy as np

from numbaknn._runtime.jit import driver, entry_kernel
from numbaknn._runtime.memory import Array, check_result_fits, keep_alive
from numbaknn._search.collect.ordering import Log, put_in_order
from numbaknn._search.collect.sorting import Pairs, copy_pairs, slice_pairs
from numbaknn._search.parts import (
    close_route,
    next_part,
    open_route,
    restore_positions,
    segments_for,
)
from numbaknn._search.radius import count_within, new_pairs, within_radius
from numbaknn._search.request import Request
from numbaknn._search.segments import Segments, needs_renumbering, renumber


@entry_kernel
def _add_to(totals: Array, counts: Array) -> None:
    for cell in range(totals.size):
        totals[cell] += counts[cell]


@entry_kernel
def _shift(indices: Array, offset: int) -> None:
    for cell in range(indices.size):
        indices[cell] += offset


@entry_kernel
def _append_lists(found: Pairs, indptr: Array, result: Pairs, ends: Array) -> None:
    for query in range(indptr.size - 1):
        count = indptr[query + 1] - indptr[query]
        copy_pairs(
            slice_pairs(found, indptr[query], count), slice_pairs(result, ends[query], count)
        )
        ends[query] += count


@driver
def _joined(found: list[tuple[Pairs, Array]], indptr: Array, budget: int) -> Pairs:
    if len(found) == 1:
        return found[0][0]
    result, ends = new_pairs(int(indptr[-1])), indptr.copy()
    while len(found):
        pairs, starts = found.pop()
        _append_lists(pairs, starts, result, ends)
    put_in_order(Log(new_pairs(0), indptr[1:], indptr), result, False, budget)
    return result


@driver
def rows_within(
    request: Request, segments: Segments | None, radii: Array
) -> tuple[Array, Array, Array]:
    """Every row within each query's radius, as distances, indices and offsets."""
    route = open_route(request, segments_for(request, segments))
    found: list[tuple[Pairs, Array]] = []
    indptr = np.empty(0, np.int64)
    while route.left:
        part, route = next_part(request, route)
        distances, indices, starts = within_radius(part.request, part.prepared, radii)
        keep_alive(part)
        if indices.size == 0:
            continue
        if part.first_row:
            _shift(indices, part.first_row)
        if part.picked.size:
            restore_positions(part.first_row, part.picked, indices)
        if len(found):
            indptr = indptr.copy() if len(found) == 1 else indptr
            _add_to(indptr, starts)
            check_result_fits(32.0 * indptr[-1], "use a smaller radius, or fewer rows at a time")
        else:
            indptr = starts
        found.append((Pairs(distances, indices), starts))
    close_route(route)
    if len(found) == 0:
        indptr = np.zeros(request.queries.size + 1, np.int64)
    result = _joined(found, indptr, request.budget)
    if needs_renumbering(route.segments):
        renumber(route.segments, result.indices)
    return result.distances, result.indices, indptr


@driver
def counts_within(request: Request, segments: Segments | None, radii: Array) -> Array:
    """How many rows are within each query's radius."""
    route, totals = open_route(request, segments_for(request, segments)), np.empty(0, np.int64)
    while route.left:
        part, route = next_part(request, route)
        counts = count_within(part.request, part.prepared, radii)
        keep_alive(part)
        _add_to(counts[: totals.size], totals)
        totals = counts
    close_route(route)
    return totals if totals.size else np.zeros(request.queries.size, np.int64)
