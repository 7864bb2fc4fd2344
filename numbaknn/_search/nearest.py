"""Give a search for the k nearest rows its result arrays."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._rows.values import check_values
from numbaknn._runtime.jit import driver, entry_kernel, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div, check_result_fits, keep_alive
from numbaknn._search.collect.collector import NO_ROW, clear, nearest_collector
from numbaknn._search.collect.sorting import Pairs, slice_pairs
from numbaknn._search.ladder import search
from numbaknn._search.parts import (
    close_route,
    next_part,
    open_route,
    restore_positions,
    segments_for,
)
from numbaknn._search.request import Request
from numbaknn._search.segments import Segments, needs_renumbering, renumber
from numbaknn._search.supply import check_k, fewest_on_offer

MISSING = -1  # The index in a place that a short list leaves empty.
_CELLS_PER_ITEM = 1 << 15


class Lists(NamedTuple):
    """The list that each query wants."""

    k: int
    own: int  # Places at the front that are left for the caller to fill.
    may_be_short: bool
    radii: Array  # No row beyond is wanted. One for all queries, one for each, or none.


@kernel
def _clear_item(pairs: Pairs, item: int, worker: int) -> int:
    start = item * _CELLS_PER_ITEM
    clear(slice_pairs(pairs, start, min(_CELLS_PER_ITEM, pairs.indices.size - start)))
    return 0


@driver
def fill_with_placeholders(pairs: Pairs) -> None:
    cycles = 8.0 * pairs.indices.size  # Mostly the first touch of each page.
    items = ceil_div(pairs.indices.size, _CELLS_PER_ITEM)
    run(_clear_item, pairs, Work(items, threads_for(cycles), cycles, 0), None)


@driver
def empty_lists(queries: int, k: int) -> tuple[Array, Array]:
    check_result_fits(16.0 * queries * k, "pass fewer queries at a time")
    return allocate((queries, k), np.float64), allocate((queries, k), np.int64)


@driver
def placeholders(queries: int, k: int) -> tuple[Array, Array]:
    distances, indices = empty_lists(queries, k)
    fill_with_placeholders(Pairs(distances.ravel(), indices.ravel()))
    return distances, indices


@entry_kernel
def _start_from_radii(distances: Array, radii: Array) -> None:
    """A placeholder at the radius keeps out all farther rows, and loses a tie to any other."""
    for query in range(len(distances)):
        for place in range(distances.shape[1]):
            distances[query, place] = radii[query if radii.size > 1 else 0]


@entry_kernel
def _mark_missing(distances: Array, indices: Array) -> None:
    for cell in range(indices.size):
        if indices[cell] == NO_ROW:
            distances[cell], indices[cell] = math.inf, MISSING


@driver
def _search_parts(request: Request, segments: Segments, lists: Pairs, k: int, stride: int) -> None:
    route = open_route(request, segments)
    while route.left:
        part, route = next_part(request, route)
        if part.request.train.size:
            collector = nearest_collector(lists, k, stride, part.first_row)
            search(part.request, part.prepared, collector, part.request.budget)
        if part.picked.size:
            restore_positions(part.first_row, part.picked, lists.indices)
        keep_alive(part)
    close_route(route)
    if needs_renumbering(segments):
        renumber(segments, lists.indices)


@driver
def nearest(request: Request, index: Segments | None, lists: Lists) -> tuple[Array, Array]:
    """The nearest rows of each query, among an index's segments or else the request's rows."""
    (k, own, may_be_short, radii), segments = lists, segments_for(request, index)
    queries, train, length = request.queries.size, request.train, k - own
    if may_be_short:
        check_k(k, k)
        length = min(length, train.size)
    else:
        check_k(k, own + fewest_on_offer(request.filters, queries, segments, length))
    if index is None and queries * k > train.size * train.width:
        # Numba would never free the result after an error.
        check_values(train, "X_train", request.metric.traits.domain)
    distances, indices = placeholders(queries, k)
    if radii.size:
        _start_from_radii(distances, radii)
    if length and queries:
        kept = Pairs(distances.ravel()[own:], indices.ravel()[own:])
        _search_parts(request, segments, kept, length, k)
    if may_be_short:
        _mark_missing(distances.ravel(), indices.ravel())
    return distances, indices
