"""What a search keeps. A strategy sees only `cutoff`, `first_wanted`, `offer` and `retract`.

NEAREST   Each query's k nearest rows, as a sorted list that starts full of placeholders.
COUNTED   How many rows are within each query's radius.
LOGGED    The same counts, and the rows too for as long as a log has room.
PLACED    The same rows, written straight into a result that earlier counts have shaped.
LINKED    The groups that pairs within the radius link.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._runtime.jit import driver, formula, inline, kernel
from numbaknn._runtime.memory import Array, prefetch_span
from numbaknn._runtime.pointers import address_in, atomic_add, atomic_swap, peek, poke, prefetch
from numbaknn._search.collect.filters import Filters, passes_mask
from numbaknn._search.collect.links import link
from numbaknn._search.collect.sorting import (
    Pairs,
    Sorter,
    copy_pairs,
    merge_into,
    precedes,
    slice_pairs,
    sort_pairs,
)
from numbaknn._search.collect.weights import weight_of
from numbaknn._simd.vectors import load, store
from numbaknn._simd.widen import LANES

NO_ROW = np.iinfo(np.int64).max  # A placeholder's index, which loses every tie.


NEAREST, COUNTED, LOGGED, PLACED, LINKED = range(5)  # The kinds of collector.
ALL_ROWS = -(2**62)
NO_RUN = -1
_LARGEST_SLAB = 4096


class Reach(NamedTuple):
    """Which rows each query of a radius search wants."""

    radii: int  # The address of a float64 for query 0.
    stride: int  # Bytes to the next query's radius, or 0 if all share one.
    first_row: int  # Query i wants no row before first_row + i. ALL_ROWS is before any.


class Tally(NamedTuple):
    """The state of a radius search, as addresses of int64.

    The log is a series of runs, each of one query's pairs. The entry before a run holds its length
    as an index, and the place of the query's previous run, or NO_RUN, as a distance.
    """

    counts: int  # For each query, the rows found. If LINKED, for each row, its parent.
    # For each query, its last run if LOGGED, or where its rows go if PLACED. If COUNTED, 0, or for
    # each row an int32 of `weights`.
    places: int
    # The length of the log, with the entries that did not fit. If COUNTED, 0 or a table of groups.
    logged: int


class Collector(NamedTuple):
    """Where results go."""

    kind: int
    k: int  # The length of each query's list, for NEAREST. Other kinds have no such lists.
    stride: int  # Cells from one query's list to the next.
    first_row: int  # The index that is reported for training row 0.
    kept: Pairs
    reach: Reach
    tally: Tally


_NO_REACH, _NO_TALLY = Reach(0, 0, ALL_ROWS), Tally(0, 0, 0)


@driver
def nearest_collector(kept: Pairs, k: int, stride: int, first_row: int) -> Collector:
    return Collector(NEAREST, k, stride, first_row, kept, _NO_REACH, _NO_TALLY)


@driver
def radius_collector(kind: int, kept: Pairs, reach: Reach, tally: Tally) -> Collector:
    return Collector(kind, 0, 0, 0, kept, reach, tally)


@formula
def keeps_nearest(collector: Collector) -> bool:
    """Whether the cutoff falls as rows are offered, and only the first k of a tie are wanted."""
    return collector.kind == NEAREST


@inline
def only_counts(collector: Collector) -> bool:
    """Whether `add_count` will do in place of an offer."""
    return collector.kind == COUNTED and collector.tally.places == 0


@inline
def clear(kept: Pairs) -> None:
    """Fill with placeholders."""
    distances, indices = kept
    for cell in range(indices.size):
        distances[cell], indices[cell] = math.inf, NO_ROW


@inline
def collect_into(kept: Pairs, k: int) -> Collector:
    """A collector of k rows a query, over arrays that it first clears."""
    clear(kept)
    return Collector(NEAREST, k, k, 0, kept, _NO_REACH, _NO_TALLY)


@inline
def cutoff(collector: Collector, query: int) -> float:
    """No row farther than this is wanted. It only falls, so a stale value is safe."""
    if keeps_nearest(collector):
        return collector.kept.distances[query * collector.stride + collector.k - 1]
    return radius_of(collector.reach, query)


@inline
def last_wanted(collector: Collector, query: int, lock: int) -> tuple[float, int]:
    """A distance and a training row that every wanted pair precedes. `lock` is as for `offer`."""
    if not keeps_nearest(collector):
        return cutoff(collector, query), NO_ROW
    cell = query * collector.stride + collector.k - 1
    _acquire(lock)
    last = collector.kept.distances[cell], collector.kept.indices[cell] - collector.first_row
    _release(lock)
    return last


@inline
def _acquire(lock: int) -> None:
    while lock and atomic_swap(lock, 1):
        pass


@inline
def _release(lock: int) -> None:
    if lock:
        atomic_swap(lock, 0)


@inline
def radius_of(reach: Reach, query: int) -> float:
    return peek(reach.radii + query * reach.stride, np.float64)


@formula
def wants_later_rows(collector: Collector) -> bool:
    """Whether each query is a training row, and wants only the rows after itself."""
    return collector.reach.first_row != ALL_ROWS


@inline
def first_wanted(collector: Collector, query: int) -> int:
    """No training row before this one is wanted. A strategy may skip them, or offer them anyway."""
    return max(0, collector.reach.first_row + query)


@inline
def first_wanted_by_any(collector: Collector, queries: Array) -> int:
    least = NO_ROW if wants_later_rows(collector) else 0
    for place in range(queries.size if least else 0):
        least = min(least, first_wanted(collector, queries[place]))
    return least


@inline
def asks(filters: Filters, reach: Reach, query: int) -> bool:
    """Within one set, a row that the mask excludes is in no pair, even as the query."""
    return reach.first_row == ALL_ROWS or passes_mask(filters.mask, filters.own_row + query)


@inline
def prefetch_list(collector: Collector, query: int) -> None:
    for cell in (0, collector.k - 1):
        prefetch(address_in(collector.kept.distances) + 8 * (query * collector.stride + cell))
        prefetch(address_in(collector.kept.indices) + 8 * (query * collector.stride + cell))


@inline
def prefetch_tally(collector: Collector, query: int) -> None:
    prefetch(collector.tally.counts + 8 * query)
    prefetch(collector.tally.places + 8 * query)


@inline
def prefetch_places(collector: Collector, query: int) -> None:
    """Start to fetch the part of the result that a query's first rows go to."""
    if collector.kind == PLACED:
        places = collector.tally.places + 8 * query
        start, stop = peek(places, np.int64), peek(places + 8, np.int64)
        size = 8 * min(stop - start, 2 * LANES)
        prefetch_span(address_in(collector.kept.distances) + 8 * start, size)
        prefetch_span(address_in(collector.kept.indices) + 8 * start, size)


@inline
def _log(collector: Collector, query: int, found: Pairs) -> None:
    log, tally, count = collector.kept, collector.tally, found.indices.size
    run = atomic_add(tally.logged, count + 1)
    if run + count < log.indices.size:
        log.distances[run], log.indices[run] = atomic_swap(tally.places + 8 * query, run), count
        copy_pairs(found, slice_pairs(log, run + 1, count))


@inline
def read_log(log: Pairs, run: int, out: Pairs) -> None:
    """Copy out the pairs of the query whose last run is `run`."""
    filled = 0
    while run != NO_RUN:
        count = log.indices[run]
        copy_pairs(slice_pairs(log, run + 1, count), slice_pairs(out, filled, count))
        run, filled = int(log.distances[run]), filled + count


@inline
def _log_alone(collector: Collector, query: int, found: Pairs, slab: Array) -> None:
    log, tally, count = collector.kept, collector.tally, found.indices.size
    needed = 1 + count + LANES  # The last vector may overrun.
    if slab[0] + needed > slab[1]:
        size = max(needed, min(log.indices.size // 256, _LARGEST_SLAB))
        slab[0] = atomic_add(tally.logged, size)
        slab[1] = slab[0] + size
    run, counts, places = slab[0], tally.counts + 8 * query, tally.places + 8 * query
    slab[0] = run + 1 + count
    poke(counts, peek(counts, np.int64) + count)
    if slab[1] <= log.indices.size:
        log.distances[run], log.indices[run] = peek(places, np.int64), count
        poke(places, run)
        for cell in range(0, count, LANES):
            store(log.distances, run + 1 + cell, load(found.distances, cell, LANES))
            store(log.indices, run + 1 + cell, load(found.indices, cell, LANES))


@inline
def _from_row(found: Pairs, first: int) -> Pairs:
    count = 0
    for cell in range(found.indices.size):
        row = found.indices[cell]
        found.distances[count], found.indices[count] = found.distances[cell], row
        count += row >= first
    return slice_pairs(found, 0, count)


@inline
def add_count(tally: Tally, query: int, count: int, is_alone: bool) -> int:
    """Return the count so far. An atomic addition would wait for every store before it."""
    if not is_alone:
        return int(atomic_add(tally.counts + 8 * query, count))
    before = peek(tally.counts + 8 * query, np.int64)
    poke(tally.counts + 8 * query, before + count)
    return int(before)


@inline
def _keep_within(collector: Collector, query: int, found: Pairs, is_alone: bool) -> None:
    tally, count = collector.tally, found.indices.size
    if collector.kind == LINKED:
        for cell in range(count):
            link(tally.counts, query, found.indices[cell])
    elif collector.kind == COUNTED and tally.places:
        weight = 0
        for cell in range(count):
            weight += weight_of(tally.places, tally.logged, query, found.indices[cell])
        add_count(tally, query, weight, is_alone)
    elif count:
        rank = add_count(tally, query, count, is_alone)
        if collector.kind == LOGGED:
            _log(collector, query, found)
        elif collector.kind == PLACED:
            first = peek(tally.places + 8 * query, np.int64) + rank
            if first + count <= collector.kept.indices.size:
                copy_pairs(found, slice_pairs(collector.kept, first, count))


@inline
def without_losers(found: Pairs, distance: float, index: int) -> Pairs:
    """Keep, in place, the pairs that precede one. Ties can be very many, and are slow to sort."""
    count = 0
    for cell in range(found.indices.size):
        pair = found.distances[cell], found.indices[cell]
        found.distances[count], found.indices[count] = pair
        count += precedes(pair[0], pair[1], distance, index)
    return slice_pairs(found, 0, count)


@kernel
def offer(collector: Collector, query: int, found: Pairs, sorter: Sorter, lock: int) -> int:
    """Offer training rows that are within the cutoff, and count those that are kept.

    `lock` is the address of a lock if other threads may serve the same query, and otherwise 0.
    """
    for cell in range(found.indices.size):
        found.indices[cell] += collector.first_row
    if not keeps_nearest(collector):
        first = 0 if collector.kind == LINKED else first_wanted(collector, query)
        _keep_within(collector, query, _from_row(found, first) if first else found, False)
        return found.indices.size
    best = slice_pairs(collector.kept, query * collector.stride, collector.k)
    size = found.indices.size
    count = start = 0
    while start < size:  # In parts, since most of a long list then loses without being sorted.
        part = slice_pairs(found, start, min(2 * (collector.k + LANES), size - start))
        start += part.indices.size
        if size > LANES:
            distance, row = last_wanted(collector, query, lock)
            part = without_losers(part, distance, row + collector.first_row)
        if part.indices.size > 1:
            sort_pairs(part, sorter)
        _acquire(lock)
        count += merge_into(best, part)
        _release(lock)
    return min(count, collector.k)


@inline
def offer_alone(collector: Collector, query: int, found: Pairs, slab: Array) -> None:
    """As `offer` in a radius search, for wanted rows of a query that no other thread serves.

    It spares the threads a contest for the log. `slab` is the start and the stop of this thread's
    own part of it, both 0 at first. `found` has a vector to spare.
    """
    if collector.kind == LOGGED and found.indices.size:
        _log_alone(collector, query, found, slab)
    else:
        _keep_within(collector, query, found, True)


@kernel
def retract(collector: Collector, query: int, num_train: int) -> None:
    """Forget the rows found for a query, which will be offered again. Its cutoff stands."""
    if not keeps_nearest(collector):
        if collector.kind != LINKED:  # A link stays true.
            poke(collector.tally.counts + 8 * query, 0)
        if collector.kind == LOGGED:
            poke(collector.tally.places + 8 * query, NO_RUN)
        return
    distances, indices = slice_pairs(collector.kept, query * collector.stride, collector.k)
    worst, count = distances[-1], 0
    for cell in range(indices.size):
        if not 0 <= indices[cell] - collector.first_row < num_train:
            distances[count], indices[count] = distances[cell], indices[cell]
            count += 1
    for cell in range(count, indices.size):
        distances[cell], indices[cell] = worst, NO_ROW
