"""What a search keeps: each query's k nearest rows, or every row within a radius.

The k nearest are a heap in the result, which starts full of placeholders. The size of a radius
answer is not known at first, so its pairs go to a log and are counted. If the log overflows, the
counts give the result its shape and a second search writes straight into it.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._runtime.jit import driver, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, ceil_div
from numbaknn._runtime.pointers import atomic_add, atomic_swap, peek, poke
from numbaknn._search.heap import heapify, precedes, sink, sort_heap, stretch

NO_ROW = np.iinfo(np.int64).max  # A placeholder's index, which loses every tie.
_CELLS_PER_ITEM = 4096


class Within(NamedTuple):
    """The state of a radius search, as addresses of int64 arrays."""

    radius: float
    counts: int  # The length of the log, and then the rows found for each query.
    starts: int  # Where each query's rows go, or 0 while they go to the log.
    places: int  # The query and the rank of each logged pair.


class Collector(NamedTuple):
    """Where results go."""

    k: int  # 0 for a radius search.
    stride: int  # Cells from one query's heap to the next.
    first_row: int  # The index that is reported for training row 0.
    distances: Array
    indices: Array
    within: Within


NOT_WITHIN = Within(0.0, 0, 0, 0)


@inline
def _start(within: Within, query: int) -> int:
    return peek(within.starts + 8 * query, np.int64)


@inline
def _heap_of(collector: Collector, query: int) -> tuple[Array, Array]:
    return stretch(collector.distances, collector.indices, query * collector.stride, collector.k)


@inline
def cutoff(collector: Collector, query: int) -> float:
    """No row farther than this is wanted. It only falls, so a stale value is safe."""
    if collector.k:
        return collector.distances[query * collector.stride]
    return collector.within.radius


@inline
def _keep_within(collector: Collector, query: int, index: int, distance: float) -> None:
    within = collector.within
    rank = atomic_add(within.counts + 8 * (query + 1), 1)
    cell = _start(within, query) + rank if within.starts else atomic_add(within.counts, 1)
    if cell < collector.indices.size:
        collector.distances[cell], collector.indices[cell] = distance, index
        if not within.starts:
            poke(within.places + 16 * cell, (query, rank))


@kernel
def offer(collector: Collector, query: int, row: int, distance: float, lock: int) -> bool:
    """Offer a row that is within the cutoff, and tell whether it was kept.

    `lock` is the address of a lock if other threads may serve the same query, and otherwise 0.
    """
    index = collector.first_row + row
    if collector.k == 0:
        _keep_within(collector, query, index, distance)
        return True
    while lock and atomic_swap(lock, 1):
        pass
    heap = _heap_of(collector, query)
    is_kept = precedes(distance, index, heap[0][0], heap[1][0])
    if is_kept:
        sink(heap, collector.k, 0, distance, index)
    if lock:
        atomic_swap(lock, 0)
    return is_kept


@kernel
def retract(collector: Collector, query: int, num_train: int) -> None:
    """Forget the rows found for a query, which will be offered again. Its cutoff stands."""
    if collector.k == 0:
        poke(collector.within.counts + 8 * (query + 1), 0)
        return
    distances, indices = heap = _heap_of(collector, query)
    worst = distances[0]
    for cell in range(indices.size):
        if 0 <= indices[cell] - collector.first_row < num_train:
            distances[cell], indices[cell] = worst, NO_ROW
    heapify(heap)


@kernel
def put_in_order(collector: Collector, query: int) -> None:
    if collector.k:
        sort_heap(_heap_of(collector, query))
    else:
        start, stop = _start(collector.within, query), _start(collector.within, query + 1)
        found = stretch(collector.distances, collector.indices, start, stop - start)
        heapify(found)
        sort_heap(found)


class _Ordering(NamedTuple):
    collector: Collector
    queries: int
    step: int


@kernel
def _order_results(job: _Ordering, item: int, worker: int) -> int:
    for query in range(item * job.step, min((item + 1) * job.step, job.queries)):
        put_in_order(job.collector, query)
    return 0


@driver
def put_all_in_order(collector: Collector, queries: int) -> None:
    cells = collector.indices.size
    step, cycles = max(1, _CELLS_PER_ITEM * queries // max(cells, 1)), 40.0 * cells
    work = Work(ceil_div(queries, step), threads_for(cycles), cycles, 0)
    run(_order_results, _Ordering(collector, queries, step), work, None)
