"""Give a radius search its result, whose size is not known at first.

Queries go in batches whose pairs should fit in a log, and the result grows after each batch. If the
log overflows after all, its counts still shape the result, and that batch is searched again.

A search in a few dimensions costs little more than preparing the rows, which each batch does
anew. So a large one keeps no log. It counts in as few batches as it can, and searches each again.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import NO_BOUND
from numbaknn._rows.rows import slice_rows
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.growing import grown
from numbaknn._runtime.jit import driver, entry_kernel
from numbaknn._runtime.memory import (
    Array,
    address_of,
    allocate,
    ceil_div,
    check_result_fits,
    keep_alive,
    machine_memory,
)
from numbaknn._runtime.progress import advance, close_bar, expect, open_bar
from numbaknn._search.cell_list.lattice import AXES, axes_of
from numbaknn._search.census import estimate_pairs
from numbaknn._search.collect.collector import (
    ALL_ROWS,
    COUNTED,
    LOGGED,
    NO_RUN,
    PLACED,
    Reach,
    Tally,
    radius_collector,
)
from numbaknn._search.collect.filters import Filters, RowLabels, labels_from
from numbaknn._search.collect.ordering import Log, put_in_order, query_of_each
from numbaknn._search.collect.sorting import Pairs
from numbaknn._search.collect.weights import table_of_groups
from numbaknn._search.prepared import Prepared
from numbaknn._search.request import Request
from numbaknn._search.screen.copies import weighed_rows
from numbaknn._search.within import search_within

_LOG_SHARE = 0.7  # That a batch is planned to fill, since estimates are rough.
_ENTRIES_PER_PAIR = 1.1  # With the entry before each run.
_BUDGET_PER_QUERY = 192  # So that a batch's two cells for each query take a twelfth.
_BUDGET_PER_COUNT = 34  # With no log, a batch's cells may take half.
_BYTES_PER_QUERY = 25  # At most, while a batch is searched again.
_ENTRIES_PER_ROW = 32  # A batch whose log is longer than this repays preparing the rows.
_SPARE_ENTRIES = 1 << 14
_RECHECKS_PER_ROW, _ROWS_PER_QUERY = 8, 64  # Looking for copies costs as much as these.
_ADVICE = "use a smaller radius, or take fewer rows at a time"


class _Batch(NamedTuple):
    request: Request
    reach: Reach


@driver
def reach_for(radii: Array, first_row: int) -> Reach:
    """From a contiguous array of one radius, or of one for each query."""
    return Reach(address_of(radii), 8 if radii.size > 1 else 0, first_row)


@driver
def new_pairs(size: int) -> Pairs:
    return Pairs(allocate((size,), np.float64), allocate((size,), np.int64))


@entry_kernel
def _accumulate(counts: Array) -> None:
    for cell in range(1, counts.size):
        counts[cell] += counts[cell - 1]


@entry_kernel
def _copy_into(target: Array, source: Array) -> None:
    """Numba takes seconds to compile an assignment to a slice."""
    for cell in range(source.size):
        target[cell] = source[cell]


@driver
def _batch_of(request: Request, reach: Reach, first: int, stop: int) -> _Batch:
    metric, queries, train, filters, budget, progress, is_sparse = request
    groups, own_row = labels_from(filters.groups, first), filters.own_row + first
    shifted = Filters(filters.mask, groups, filters.train_groups, own_row)
    part = slice_rows(queries, first, stop)
    first_row = ALL_ROWS if reach.first_row == ALL_ROWS else reach.first_row + first
    shows_progress = progress and part.size == queries.size
    return _Batch(
        Request(metric, part, train, shifted, budget, shows_progress, is_sparse),
        Reach(reach.radii + first * reach.stride, reach.stride, first_row),
    )


@driver
def _search_logged(batch: _Batch, prepared: Prepared | None, room: int, start: int) -> Log:
    """The log is returned empty if it has overflowed."""
    request, queries = batch.request, batch.request.queries.size
    entries = new_pairs(min(room, 2 * queries * request.train.size + _SPARE_ENTRIES))
    last_runs, starts = np.full(queries, NO_RUN, np.int64), np.zeros(queries + 1, np.int64)
    tally = Tally(address_of(starts) + 8, address_of(last_runs), address_of(starts))
    collector = radius_collector(LOGGED, entries, batch.reach, tally)
    search_within(request, prepared, collector, request.budget // 2)
    logged, starts[0] = starts[0], start
    _accumulate(starts)
    return Log(entries if logged <= entries.indices.size else new_pairs(0), last_runs, starts)


@driver
def _budget_without_log(request: Request) -> int:
    return max(request.budget // 2, request.budget - _BYTES_PER_QUERY * request.queries.size)


@driver
def _search_counted(batch: _Batch, prepared: Prepared | None, start: int) -> Log:
    """An empty log, with its counts."""
    starts = np.zeros(batch.request.queries.size + 1, np.int64)
    collector = radius_collector(
        COUNTED, new_pairs(0), batch.reach, Tally(address_of(starts) + 8, 0, 0)
    )
    search_within(batch.request, prepared, collector, _budget_without_log(batch.request))
    starts[0] = start
    _accumulate(starts)
    return Log(new_pairs(0), starts[1:], starts)


@driver
def _search_placed(batch: _Batch, prepared: Prepared | None, starts: Array, result: Pairs) -> None:
    counts = np.zeros(starts.size, np.int64)
    tally = Tally(address_of(counts) + 8, address_of(starts), 0)
    collector = radius_collector(PLACED, result, batch.reach, tally)
    search_within(batch.request, prepared, collector, _budget_without_log(batch.request))
    counts[0] = starts[0]
    _accumulate(counts)
    if (counts != starts).any():
        raise InputError("the rows changed during the search, or metric is not repeatable")


@driver
def _extended(result: Pairs, size: int, is_last: bool) -> Pairs:
    if is_last and result.indices.size == 0:
        return new_pairs(size)  # A block that never has to grow can have huge pages.
    return Pairs(grown(result.distances, size), grown(result.indices, size))


@driver
def _add_batch(
    batch: _Batch, prepared: Prepared | None, room: int, result: Pairs, is_last: bool
) -> tuple[Pairs, Array]:
    """The result with a batch's rows after it, and where each query's rows start."""
    start = result.indices.size
    log = (
        _search_logged(batch, prepared, room, start)
        if room
        else _search_counted(batch, prepared, start)
    )
    size, is_one_set = int(log.starts[-1]), batch.reach.first_row != ALL_ROWS
    check_result_fits((24.0 if is_one_set else 16.0) * size, _ADVICE)
    result = _extended(result, size, is_last)
    if log.entries.indices.size == 0 and size > log.starts[0]:
        _search_placed(batch, prepared, log.starts, result)
    put_in_order(log, result, is_one_set, batch.request.budget // 2)
    return result, log.starts


@driver
def _rows_per_query(request: Request, reach: Reach, room: int) -> float:
    """An estimate, or 0 if the log is sure to hold all. It refuses what memory cannot hold."""
    size = min(float(room), machine_memory() / 1024)
    if float(request.queries.size) * request.train.size <= size:
        return 0.0
    estimate = estimate_pairs(request, reach, size)
    check_result_fits((16.0 if reach.first_row == ALL_ROWS else 24.0) * estimate.least, _ADVICE)
    # Within one set, a first batch that is not the whole has up to twice its share.
    is_uneven = reach.first_row != ALL_ROWS and estimate.likely > _LOG_SHARE * room
    return estimate.likely / request.queries.size * (2 if is_uneven else 1)


@driver
def _batch_size(request: Request, is_prepared: bool, room: int, rows_each: float, left: int) -> int:
    most = request.budget // (_BUDGET_PER_QUERY if room else _BUDGET_PER_COUNT)
    # Each batch prepares the training rows again, which must cost less than a second search.
    if room and (is_prepared or 3 * request.train.size <= room):
        most = min(most, int(_LOG_SHARE * room / (1 + _ENTRIES_PER_PAIR * rows_each)))
    return ceil_div(left, ceil_div(left, max(most, 1)))


@driver
def _counts_first(request: Request, room: int, rows_each: float) -> bool:
    queries, is_narrow = request.queries.size, axes_of(request.metric, request.train.width) <= AXES
    needs_batches = queries * (1 + _ENTRIES_PER_PAIR * rows_each) > _LOG_SHARE * room
    has_many_rows = _ENTRIES_PER_ROW * request.train.size > room
    is_large = has_many_rows and (needs_batches or queries > request.budget // _BUDGET_PER_QUERY)
    return is_large and is_narrow and request.metric.traits.bound != NO_BOUND


@driver
def _log_room(request: Request) -> int:
    return max(1, request.budget * 5 // 12 // 16)


@driver
def _within_reach(request: Request, prepared: Prepared | None, reach: Reach) -> tuple[Pairs, Array]:
    """The rows that each query wants, and where each query's rows start.

    They are in order of (distance, index), or of index if the queries want only later rows.
    """
    queries, room = request.queries.size, _log_room(request)
    rows_each, first, bar = _rows_per_query(request, reach, room), 0, open_bar(False)
    if prepared is None and _counts_first(request, room, rows_each):
        room = 0
    result, indptr = new_pairs(0), allocate((queries + 1,), np.int64)
    indptr[0] = 0
    while first < queries:
        size = _batch_size(request, prepared is not None, room, rows_each, queries - first)
        if first == 0 and size < queries:  # Otherwise the one search draws its own bar.
            bar = open_bar(request.progress)
            expect(bar, queries * request.train.size)
        batch, is_last = _batch_of(request, reach, first, first + size), first + size == queries
        result, starts = _add_batch(batch, prepared, room, result, is_last)
        if size == queries:
            return result, starts
        _copy_into(indptr[first:], starts)
        advance(bar, size * request.train.size)
        rows_each, first = max(rows_each / 2, (starts[-1] - starts[0]) / size), first + size
    close_bar(bar)
    return result, indptr


@driver
def within_radius(
    request: Request, prepared: Prepared | None, radii: Array
) -> tuple[Array, Array, Array]:
    """Every row within each query's radius, as distances, indices and offsets."""
    result, indptr = _within_reach(request, prepared, reach_for(radii, ALL_ROWS))
    keep_alive(radii)
    return result.distances, result.indices, indptr


def within_up_to(
    request: Request, radii: Array, is_one_set: bool, most: int
) -> tuple[Pairs | None, Array]:
    """Each query's rows in order of index, or None if they are more than `most`, and their offsets.

    Within one set, a query wants only the rows after its own.
    """
    batch = _Batch(request, reach_for(radii, 1 if is_one_set else ALL_ROWS))
    log = _search_logged(batch, None, _log_room(request), 0)
    if (size := int(log.starts[-1])) > most:
        return None, log.starts
    result = new_pairs(size)
    if size and log.entries.indices.size == 0:
        _search_placed(batch, None, log.starts, result)
    put_in_order(log, result, True, request.budget // 2)
    return result, log.starts


@driver
def _least_share_of_copies(request: Request, is_prepared: bool) -> float:
    """Below this, setting copies aside would cost more than counting them one by one."""
    queries = max(request.queries.size, 1)
    if is_prepared and queries * _ROWS_PER_QUERY < request.train.size:
        return math.sqrt(_RECHECKS_PER_ROW / queries)  # The search may look at few rows.
    return _RECHECKS_PER_ROW / queries


@driver
def count_within(request: Request, prepared: Prepared | None, radii: Array) -> Array:
    """How many rows are within each query's radius."""
    metric, queries, train, filters, budget, progress, is_sparse = request
    counts = np.zeros(queries.size, np.int64)
    least_share = _least_share_of_copies(request, prepared is not None)
    kept, weights = weighed_rows(metric, train, filters.mask, least_share, budget * 3 // 4)
    room, table, tally = budget - 5 * kept.size, counts[:0], Tally(address_of(counts), 0, 0)
    if kept.size:
        if filters.groups.address:
            table = table_of_groups(filters, kept, weights, room - budget // 4)
        room -= table.nbytes
        filters = Filters(RowLabels(address_of(kept), 1, 1), *filters[1:])
        tally = Tally(tally.counts, address_of(weights), address_of(table) if table.size else 0)
    collector = radius_collector(COUNTED, new_pairs(0), reach_for(radii, ALL_ROWS), tally)
    thinned = Request(metric, queries, train, filters, room, progress, is_sparse)
    search_within(thinned, prepared, collector, room)
    keep_alive(radii, kept, weights, table)
    return counts


@driver
def pairs_within(request: Request, radii: Array) -> tuple[Array, Array, Array]:
    """The two rows and the distance of each pair within one set, in order of the rows."""
    result, indptr = _within_reach(request, None, reach_for(radii, 1))
    keep_alive(radii)
    return query_of_each(indptr), result.indices, result.distances
