"""Cut a request into parts, each of which the ladder searches as if it were all the rows.

A part is a segment. Where a mask keeps few of a segment's rows, it is instead a copy of as many of
those as fit in the budget, so that the search costs in proportion to them.
"""

from typing import Any, NamedTuple

import numpy as np

from numbaknn._rows.gather import gather_rows, stored_bytes
from numbaknn._rows.rows import SPARSE, Rows, slice_rows
from numbaknn._rows.values import check_values
from numbaknn._runtime.jit import driver, entry_kernel
from numbaknn._runtime.memory import Array, address_of, allocate
from numbaknn._runtime.optional import either
from numbaknn._runtime.progress import Bar, advance, close_bar, expect, open_bar
from numbaknn._search.collect.filters import (
    NO_LABELS,
    NOT_AMONG_ROWS,
    Filters,
    RowLabels,
    count_eligible,
    passes_mask,
    read_label,
)
from numbaknn._search.prepared import Prepared
from numbaknn._search.request import Request
from numbaknn._search.segments import Segments, filters_within, home_of_queries, whole_segment

_COPY_COST = 32  # Copying and encoding a row costs as much as screening it for this many queries.
_LEAST_ROWS = 512  # Fewer are not worth narrowing down.


class Route(NamedTuple):
    """How far a request has got through its parts."""

    segments: Segments
    left: int  # The segments that are not finished. At 0 the route has ended.
    place: int  # The current segment.
    row: int  # Its first row that no part has covered.
    bar: Bar  # Only for several segments. Otherwise the search draws its own, finer bar.


class Part(NamedTuple):
    """Some training rows. Row i has the position `first_row + i`, until `restore_positions`."""

    request: Request
    prepared: Prepared | None
    first_row: int
    picked: Array  # If the rows are copies, how far each original is past `first_row`.
    arrays: Any  # They must outlive the search.


@driver
def segments_for(request: Request, segments: Segments | None) -> Segments:
    """An index's segments, or else the request's rows as one."""
    return either(segments, (whole_segment(request.train, None, 0),))


@driver
def open_route(request: Request, segments: Segments) -> Route:
    rows = filled = 0
    for place in range(len(segments)):
        rows, filled = rows + segments[place].train.size, filled + (segments[place].train.size > 0)
    bar = open_bar(request.progress and filled > 1)
    expect(bar, request.queries.size * rows)
    home = home_of_queries(segments, request.metric, request.queries)
    return _at_segment(Route(segments, filled, home + 1, 0, bar), filled)


@driver
def _at_segment(route: Route, left: int) -> Route:
    """Go on to the next segment that has rows. Newer rows are likelier to be near those before."""
    segments, place = route.segments, route.place - 1
    while left and segments[place % len(segments)].train.size == 0:
        place -= 1
    return Route(segments, left, place % len(segments), 0, route.bar)


@driver
def close_route(route: Route) -> None:
    close_bar(route.bar)


@entry_kernel
def _pick(filters: Filters, start: int, stop: int, picked: Array, groups: Array) -> int:
    """List the eligible rows from `start`, and their groups, until there is no room. Count them."""
    count, row = 0, start
    while count < picked.size and row < stop:
        picked[count] = row - start
        count, row = count + passes_mask(filters.mask, row), row + 1
    for place in range(min(count, groups.size)):
        row = start + picked[place]
        groups[place] = read_label(filters.train_groups, row) if filters.groups.address else row
    return count


@driver
def _rows_to_copy(request: Request, train: Rows, mask: RowLabels) -> int:
    """How many rows a part may copy, or 0 if the mask is better applied in place."""
    queries, room = request.queries.size, request.budget // 4
    if mask.address == 0 or train.storage == SPARSE or train.size < _LEAST_ROWS:
        return 0
    if request.filters.own_row != NOT_AMONG_ROWS:
        room -= 8 * queries
    most = train.size * queries // (queries + max(queries, _COPY_COST))
    eligible = count_eligible(mask, train.size, most + 1)
    return max(0, min(eligible + 1, room // (stored_bytes(train) + 16))) if eligible <= most else 0


@driver
def _copied(request: Request, start: int, most: int) -> tuple[Request, Array, Any]:
    """The request for copies of up to `most` eligible rows, which rows they are, and its arrays."""
    metric, queries, train, filters, budget, progress, is_sparse = request
    # A query is no longer known by its position, so each row becomes a group of its own.
    is_graph = filters.own_row != NOT_AMONG_ROWS and filters.groups.address == 0
    own = np.arange(filters.own_row, filters.own_row + queries.size * is_graph)
    groups = RowLabels(address_of(own), 8, 8) if is_graph else filters.groups
    picked = allocate((most,), np.int64)
    labels = allocate((most if groups.address else 0,), np.int64)
    picked = picked[: _pick(filters, start, train.size, picked, labels)]
    rows, copies = gather_rows(slice_rows(train, start, train.size), picked)
    kept = Filters(NO_LABELS, groups, RowLabels(address_of(labels), 8, 8), NOT_AMONG_ROWS)
    narrow = Request(metric, queries, rows, kept, budget - budget // 4, progress, is_sparse)
    return narrow, picked, (own, labels, copies)


@driver
def next_part(request: Request, route: Route) -> tuple[Part, Route]:
    """The next part, which may have no rows, and the route after it."""
    segments, start = route.segments, route.row
    segment, blank = segments[route.place], segments[len(segments) - 1].prepared
    train, (filters, labels) = segment.train, filters_within(request.filters, segment)
    progress = request.progress and route.bar is None
    metric, queries, _, _, budget, _, is_sparse = request
    whole = Request(metric, queries, train, filters, budget, progress, is_sparse)
    most, stop = _rows_to_copy(request, train, filters.mask), train.size
    if most == 0:
        none = np.empty(0, np.int64)
        arrays = labels, (none, none, np.empty((0, 0), np.uint8))
        part = Part(whole, segment.prepared, segment.first_row, none, arrays)
    else:
        if start == 0 and blank is None:  # An index has checked its rows already.
            check_values(train, "X_train", request.metric.traits.domain)
        narrow, picked, copies = _copied(whole, start, most)
        part = Part(narrow, blank, segment.first_row + start, picked, (labels, copies))
        stop = start + int(picked[-1]) + 1 if picked.size == most else stop
    advance(route.bar, request.queries.size * (stop - start))
    if stop < train.size:
        return part, Route(segments, route.left, route.place, stop, route.bar)
    return part, _at_segment(route, route.left - 1)


@entry_kernel
def restore_positions(first_row: int, picked: Array, indices: Array) -> None:
    """Give the copies of a part that a search has found the positions of their originals."""
    for cell in range(indices.size):
        if 0 <= indices[cell] - first_row < picked.size:
            indices[cell] = first_row + picked[indices[cell] - first_row]
