"""What a search keeps: each query's k nearest rows, or every row within a radius.

The k nearest are a sorted list in the result, which starts full of placeholders. The size of a
radius answer is not known at first, so its pairs go to a log and are counted. If the log
overflows, the counts give the result its shape and a second search writes straight into it.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._runtime.jit import driver, formula, inline, kernel
from numbaknn._runtime.pointers import address_in, atomic_add, atomic_swap, peek, poke, prefetch
from numbaknn._search.collect.sorting import (
    Pairs,
    Sorter,
    merge_into,
    precedes,
    slice_pairs,
    sort_pairs,
)
from numbaknn._simd.widen import LANES

NO_ROW = np.iinfo(np.int64).max  # A placeholder's index, which loses every tie.


NEAREST, WITHIN = range(2)  # The kinds of collector.


class Within(NamedTuple):
    """The state of a radius search, as addresses of int64 arrays."""

    radius: float
    counts: int  # The length of the log, and then the rows found for each query.
    starts: int  # Where each query's rows go, or 0 while they go to the log.
    places: int  # The query and the rank of each logged pair.


class Collector(NamedTuple):
    """Where results go."""

    kind: int
    k: int  # The length of each query's list, for NEAREST. Other kinds have no such lists.
    stride: int  # Cells from one query's list to the next.
    first_row: int  # The index that is reported for training row 0.
    kept: Pairs
    within: Within


_NOT_WITHIN = Within(0.0, 0, 0, 0)


@driver
def nearest_collector(kept: Pairs, k: int, stride: int, first_row: int) -> Collector:
    return Collector(NEAREST, k, stride, first_row, kept, _NOT_WITHIN)


@driver
def radius_collector(kept: Pairs, within: Within) -> Collector:
    return Collector(WITHIN, 0, 0, 0, kept, within)


@formula
def keeps_nearest(collector: Collector) -> bool:
    """Whether the cutoff falls as rows are offered, and only the first k of a tie are wanted."""
    return collector.kind == NEAREST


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
    return Collector(NEAREST, k, k, 0, kept, _NOT_WITHIN)


@inline
def cutoff(collector: Collector, query: int) -> float:
    """No row farther than this is wanted. It only falls, so a stale value is safe."""
    if keeps_nearest(collector):
        return collector.kept.distances[query * collector.stride + collector.k - 1]
    return collector.within.radius


@inline
def prefetch_list(collector: Collector, query: int) -> None:
    for cell in (0, collector.k - 1):
        prefetch(address_in(collector.kept.distances) + 8 * (query * collector.stride + cell))
        prefetch(address_in(collector.kept.indices) + 8 * (query * collector.stride + cell))


@inline
def _keep_within(collector: Collector, query: int, found: Pairs) -> None:
    within, kept, count = collector.within, collector.kept, found.indices.size
    rank = atomic_add(within.counts + 8 * (query + 1), count)
    if within.starts:
        first = peek(within.starts + 8 * query, np.int64) + rank
    else:
        first = atomic_add(within.counts, count)
    for cell in range(min(count, kept.indices.size - first)):
        kept.distances[first + cell], kept.indices[first + cell] = (
            found.distances[cell],
            found.indices[cell],
        )
        if not within.starts:
            poke(within.places + 16 * (first + cell), (query, rank + cell))


@inline
def _without_losers(found: Pairs, distance: float, index: int) -> Pairs:
    """Rows that tie with the cutoff can be very many, and are slow to sort."""
    count = 0
    for cell in range(found.indices.size):
        found.distances[count], found.indices[count] = pair = (
            found.distances[cell],
            found.indices[cell],
        )
        count += precedes(pair[0], pair[1], distance, index)
    return slice_pairs(found, 0, count)


@kernel
def offer(collector: Collector, query: int, found: Pairs, sorter: Sorter, lock: int) -> int:
    """Offer training rows that are within the cutoff, and count those that are kept.

    `lock` is the address of a lock if other threads may serve the same query, and otherwise 0.
    """
    for cell in range(found.indices.size):
        found.indices[cell] += collector.first_row
    if collector.kind == WITHIN:
        _keep_within(collector, query, found)
        return found.indices.size
    best = slice_pairs(collector.kept, query * collector.stride, collector.k)
    if found.indices.size > LANES and not lock:
        found = _without_losers(found, best.distances[-1], best.indices[-1])
    if found.indices.size > 1:
        sort_pairs(found, sorter)
    while lock and atomic_swap(lock, 1):
        pass
    count = merge_into(best, found)
    if lock:
        atomic_swap(lock, 0)
    return count


@kernel
def retract(collector: Collector, query: int, num_train: int) -> None:
    """Forget the rows found for a query, which will be offered again. Its cutoff stands."""
    if collector.kind == WITHIN:
        poke(collector.within.counts + 8 * (query + 1), 0)
        return
    distances, indices = slice_pairs(collector.kept, query * collector.stride, collector.k)
    worst, count = distances[-1], 0
    for cell in range(indices.size):
        if not 0 <= indices[cell] - collector.first_row < num_train:
            distances[count], indices[count] = distances[cell], indices[cell]
            count += 1
    for cell in range(count, indices.size):
        distances[cell], indices[cell] = worst, NO_ROW
