"""One query from Python, in one step into compiled code.

Checking and planning in Python take many times as long as a search of a tree does. This way serves
only a plain float array. It returns None for all else, bad values included, and the long way then
computes the answer or names the fault.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float64, from_dtype, int64, typeof, types, uint8

from numbaknn._index.contents import Snapshot
from numbaknn._metrics.metric import Metric, reference_cycles
from numbaknn._rows.dense import describe
from numbaknn._rows.rows import DENSE
from numbaknn._runtime.arenas import cursor_at
from numbaknn._runtime.jit import entry_kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import CACHE_LINE, Array, address_of, round_up
from numbaknn._runtime.pointers import address_in, poke, refer, stack_cell, view
from numbaknn._runtime.records import Records, entry_point
from numbaknn._search.collect.collector import (
    ALL_ROWS,
    NO_ROW,
    PLACED,
    Collector,
    Reach,
    Tally,
    collect_into,
)
from numbaknn._search.collect.filters import Labels
from numbaknn._search.collect.sorting import Pairs, carve_sorter, slice_pairs, sort_pairs
from numbaknn._search.report import count_pairs, count_served, is_reporting
from numbaknn._search.segments import Segment, Segments, renumber
from numbaknn._search.single import (
    CELLS,
    FOUND,
    PAIR_COUNTS,
    SERVED,
    ZERO,
    Lookup,
    arenas_in,
    largest_arena,
    serve_span,
)
from numbaknn._search.strategies import LADDER, SCAN, is_planned
from numbaknn._simd.costs import pair_cycles
from numbaknn.results import Neighbors, RadiusNeighbors

_FLOATS = np.dtype(np.float32), np.dtype(np.float64)
_RADII = float, int, np.float32
_MOST_K = 2048
_MOST_WITHIN = 4096  # A larger answer goes the long way.
_MOST_CYCLES = 1e9  # Ctrl-C waits for the whole search.
_MOST_SCAN_CYCLES = 6e5  # For more, the long way may know better than to measure every row.
_ROWS_PER_KEPT = 8  # A mask that keeps more than one row in this many is better screened.
_FEW_KEPT = 1024
_FETCH_CYCLES = 200.0  # For a row that is not in the cache.
_SORTER_BYTES = 24  # For each pair, and a few cache lines more.


class _Measure(NamedTuple):
    metric: Metric


@entry_kernel
def _look_up(
    segments: Segments,
    measures: Records[_Measure],
    x: Array,
    mask: int,
    k: int,
    radius: float,
    spans: int,
    distances: Array,
    indices: Array,
    cells: Array,
    scratch: Array,
) -> int:
    """Find the k nearest rows within the radius, or all if k is 0. Count them, or return -1."""
    out, shared, reach = Pairs(distances, indices), address_in(cells), stack_cell(0)
    if k:
        collector = collect_into(out, k)
        for cell in range(k):
            distances[cell] = radius
    else:
        poke(reach, radius)
        tally = Tally(shared + 8 * FOUND, shared + 8 * ZERO, 0)
        collector = Collector(PLACED, 0, 0, 0, out, Reach(reach, 0, ALL_ROWS), tally)
    metric, arenas = measures[0].metric, view(*arenas_in(scratch, spans), np.uint8)
    job = Lookup(segments, metric, describe(x), Labels(mask, 1, 1), collector, cells, arenas)
    if spans == 1:
        is_good = serve_span(refer(job), 0, 0) == 0
    else:
        is_good = run(serve_span, job, Work(spans, spans, 0.0, 0), None)
    count = k or cells[FOUND]
    if not is_good or count > indices.size:
        return -1
    if k == 0:
        sorter = carve_sorter(cursor_at(address_in(arenas)), count)
        sort_pairs(slice_pairs(out, 0, count), refer(sorter))
    while count and indices[count - 1] == NO_ROW:
        count -= 1
    renumber(segments, slice_pairs(out, 0, count).indices)
    return count


def _entry(dtype: np.dtype[Any], segments: Any, measures: Any) -> Any:
    x = types.Array(from_dtype(dtype), 1, "A", readonly=True)
    buffers = float64[::1], int64[::1], int64[::1], uint8[::1]
    return entry_point(_look_up, segments, measures, x, int64, int64, float64, int64, *buffers)


def _cycles_for(metric: Metric, segment: Segment) -> float:
    chunk, train = segment.prepared.chunk, segment.train
    if chunk.strategy == SCAN:
        cycles = train.size * reference_cycles(metric, train.width)
        return cycles if cycles < _MOST_SCAN_CYCLES else math.inf
    return 0.0 if chunk.strategy.walks_tree else 8 * train.size * pair_cycles(chunk.encoding.tile)


class OneQuery:
    """What single queries on one snapshot have in common."""

    def __init__(self, snapshot: Snapshot) -> None:
        shape, self._metric, self._segments = snapshot.training
        self._size, (self._numbers, self._width) = snapshot.size, shape.shape
        self._measures = Records([_Measure(self._metric)], None)
        self._cycles = sum(_cycles_for(self._metric, segment) for segment in self._segments)
        self._is_dense = self._segments[0].train.storage == DENSE
        self._arenas: dict[int, int] = {}
        self._entries: dict[np.dtype[Any], Any] = {}

    def knn(
        self, X: Any, k: Any, mask: Any = None, pad: Any = False, radius: Any = None
    ) -> Neighbors | None:
        if type(k) is not int or not 0 < k <= _MOST_K:
            return None
        distances, indices = np.empty(k), np.empty(k, np.int64)
        count = self._find(X, k, mask, math.inf if radius is None else radius, distances, indices)
        if count < k:
            if count < 0 or not (pad or radius is not None):
                return None
            distances[count:], indices[count:] = math.inf, -1
        return (
            Neighbors(distances, indices)
            if X.ndim == 1
            else Neighbors(distances[None], indices[None])
        )

    def radius_neighbors(self, X: Any, radius: Any, mask: Any = None) -> RadiusNeighbors | None:
        distances, indices = np.empty(_MOST_WITHIN), np.empty(_MOST_WITHIN, np.int64)
        count = self._find(X, 0, mask, radius, distances, indices)
        if count < 0:
            return None
        indptr = np.array((0, count), np.int64)
        return RadiusNeighbors(distances[:count].copy(), indices[:count].copy(), indptr)

    def _find(
        self, X: Any, k: int, mask: Any, radius: Any, distances: Array, indices: Array
    ) -> int:
        if type(X) is not np.ndarray or not isinstance(radius, _RADII) or not radius >= 0:
            return -1
        x, cycles = X[0] if X.ndim == 2 and len(X) == 1 else X, self._cycles
        if mask is not None:
            cycles = self._cycles_under(mask)
        if x.shape != (self._width,) or cycles > _MOST_CYCLES or not is_planned():
            return -1
        entry = self._entries.get(x.dtype) or self._entry_for(x.dtype)
        if entry is None:
            return -1
        spans, cells = threads_for(cycles), np.zeros(CELLS, np.int64)
        scratch = np.empty(
            spans * (self._arenas.get(k) or self._arena_for(k)) + CACHE_LINE, np.uint8
        )
        address = 0 if mask is None else address_of(mask)
        lists = distances, indices, cells, scratch
        count = entry(self._segments, self._measures, x, address, k, radius, spans, *lists)
        if count >= 0 and is_reporting():
            count_pairs(*cells[PAIR_COUNTS:SERVED])
            for strategy in (*LADDER, SCAN):
                count_served(strategy, int(cells[SERVED + strategy.number]))
        return int(count)

    def _cycles_under(self, mask: Any) -> float:
        """The cost of measuring each row that a mask keeps, or infinity if it is not narrow."""
        is_plain = type(mask) is np.ndarray and mask.dtype == bool and mask.flags.c_contiguous
        if not (is_plain and mask.shape == (self._numbers,)):
            return math.inf
        kept = np.count_nonzero(mask)
        if kept > max(_FEW_KEPT, self._size // _ROWS_PER_KEPT):
            return math.inf
        each = _FETCH_CYCLES + reference_cycles(self._metric, self._width)
        return float(2.0 * self._size + kept * each)

    def _entry_for(self, dtype: np.dtype[Any]) -> Any:
        if self._is_dense and dtype in _FLOATS:
            self._entries[dtype] = _entry(dtype, typeof(self._segments), typeof(self._measures))
        return self._entries.get(dtype)

    def _arena_for(self, k: int) -> int:
        to_sort = 0 if k else round_up(_SORTER_BYTES * _MOST_WITHIN, CACHE_LINE) + 16 * CACHE_LINE
        self._arenas[k] = max(largest_arena(self._segments, k), to_sort)
        return self._arenas[k]
