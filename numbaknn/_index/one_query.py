"""One query from Python, in one step into compiled code.

Checking and planning in Python take many times as long as a search of a tree does. This way serves
only a plain float array, or bits under a yes-or-no metric. It returns None for all else, bad values
included, and the long way then computes the answer or names the fault.
"""

import collections
import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba import float64, from_dtype, int64, typeof, types

from numbaknn._api.requests import TrainingSet
from numbaknn._index.contents import Snapshot
from numbaknn._metrics.metric import KernelMetric, reference_cycles
from numbaknn._rows.dense import describe
from numbaknn._rows.packed import PackedBits, packed_rows
from numbaknn._rows.rows import DENSE, SPARSE
from numbaknn._runtime.arenas import cursor_at
from numbaknn._runtime.jit import entry_kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import CACHE_LINE, Array, address_of, round_up
from numbaknn._runtime.pointers import address_in, poke, refer, stack_cell, view
from numbaknn._runtime.records import Records, entry_point
from numbaknn._search.bits.route import tiles_cycles
from numbaknn._search.collect.collector import (
    ALL_ROWS,
    NO_ROW,
    PLACED,
    Collector,
    Reach,
    Tally,
    collect_into,
)
from numbaknn._search.collect.filters import RowLabels
from numbaknn._search.collect.sorting import Pairs, carve_sorter, slice_pairs, sort_pairs
from numbaknn._search.nearest import MISSING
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
from numbaknn._search.strategies import SCAN, Strategy, is_planned
from numbaknn._simd.costs import FETCH_ROW, pair_cycles
from numbaknn.results import Neighbors, RadiusNeighbors

_FLOATS = np.dtype(np.float32), np.dtype(np.float64)
_BITS = np.dtype(bool), np.dtype(np.uint8)
_RADII = float, int, np.float32
_NO_ROWS = np.zeros(2, np.int64)
_MOST_K = 2048
_MOST_WITHIN = 4096  # A larger answer goes the long way.
_MOST_CYCLES = 1e9  # Ctrl-C waits for the whole search.
_MOST_SCAN_CYCLES = 6e5  # For more, the long way may know better than to measure every row.
_ROWS_PER_KEPT = 8  # A mask that keeps more than one row in this many is better screened.
_FEW_KEPT = 1024
_SORTER_BYTES = 24  # For each pair, and a few cache lines more.


class _Space(NamedTuple):
    """All that one call needs besides its arguments. Calls that do not overlap share it."""

    metric: KernelMetric
    found: Pairs
    cells: Array
    scratch: Array


@entry_kernel
def _look_up(
    segments: Segments,
    spaces: Records[_Space],
    x: Array,
    packed_width: int,
    mask: int,
    k: int,
    radius: float,
    spans: int,
) -> int:
    """Find the k nearest rows within the radius, or all if k is 0. Count them, or return -1."""
    (metric, found, cells, scratch), reach = spaces[0], stack_cell(0)
    for cell in range(CELLS):
        cells[cell] = 0
    if k:
        collector = collect_into(slice_pairs(found, 0, k), k)
        for cell in range(k):
            found.distances[cell] = radius
    else:
        poke(reach, radius)
        tally = Tally(address_in(cells) + 8 * FOUND, address_in(cells) + 8 * ZERO, 0)
        collector = Collector(PLACED, 0, 0, 0, found, Reach(reach, 0, ALL_ROWS), tally)
    arenas = view(*arenas_in(scratch, spans), np.uint8)
    query = packed_rows(describe(x), packed_width) if packed_width else describe(x)
    job = Lookup(segments, metric, query, RowLabels(mask, 1, 1), collector, cells, arenas)
    if spans == 1:
        is_good = serve_span(refer(job), 0, 0) == 0
    else:
        is_good = run(serve_span, job, Work(spans, spans, 0.0, 0), None)
    count = k or cells[FOUND]
    if not is_good or count > found.indices.size:
        return -1
    if k == 0:
        sorter = carve_sorter(cursor_at(address_in(arenas)), count)
        sort_pairs(slice_pairs(found, 0, count), refer(sorter))
    while count and found.indices[count - 1] == NO_ROW:
        count -= 1
    renumber(segments, slice_pairs(found, 0, count).indices)
    return count


class _Caller:
    """A space with room for up to k rows and some spans, and the kernel for one type of query."""

    def __init__(self, training: TrainingSet, k: int, spans: int, dtype: np.dtype[Any]) -> None:
        room = k or _MOST_WITHIN
        to_sort = 0 if k else round_up(_SORTER_BYTES * room, CACHE_LINE) + 16 * CACHE_LINE
        size = spans * max(largest_arena(training.segments, k), to_sort) + CACHE_LINE
        self.distances, self.indices = found = Pairs(np.empty(room), np.empty(room, np.int64))
        self.cells = np.empty(CELLS, np.int64)
        space = _Space(training.metric, found, self.cells, np.empty(size, np.uint8))
        self.spaces = Records([space], None)
        self.look_up = _entry_for(typeof(training.segments), typeof(self.spaces), dtype)


@functools.cache
def _entry_for(segments: Any, spaces: Any, dtype: np.dtype[Any]) -> Any:
    x = types.Array(from_dtype(dtype), 1, "A", readonly=True)
    return entry_point(_look_up, segments, spaces, x, int64, int64, int64, float64, int64)


def _cycles_for(metric: KernelMetric, segment: Segment) -> float:
    chunk, train = segment.prepared.chunk, segment.train
    if segment.prepared.planes.order.size:
        return tiles_cycles(1, train.size, train.width)
    if chunk.strategy == SCAN:
        cycles = train.size * reference_cycles(metric, train.width)
        return cycles if cycles < _MOST_SCAN_CYCLES else math.inf
    return 0.0 if chunk.strategy.walks_tree else 8 * train.size * pair_cycles(chunk.encoding.tile)


def _dtypes_for(metric: KernelMetric, storage: int) -> tuple[np.dtype[Any], ...]:
    if metric.traits.fraction and storage != SPARSE:
        return *_FLOATS, *_BITS
    return _FLOATS if storage == DENSE else ()


class OneQuery:
    """What single queries on one snapshot have in common."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._training, self._size = snapshot.training, snapshot.size
        self._segments: Segments
        rows, self._metric, self._segments = snapshot.training
        self._numbers, self._width = rows.shape
        self._cycles = sum(_cycles_for(self._metric, segment) for segment in self._segments)
        self._dtypes = _dtypes_for(self._metric, self._segments[0].train.storage)
        # Threads take and return callers, each in one step.
        self._idle: dict[tuple[Any, ...], list[_Caller]] = collections.defaultdict(list)

    def knn(
        self, X: Any, k: Any, mask: Any = None, pad: Any = False, radius: Any = None
    ) -> Neighbors | None:
        if type(k) is not int or not 0 < k <= _MOST_K:
            return None
        found = self._find(X, k, mask, math.inf if radius is None else radius)
        if found is None:
            return None
        distances, indices = found
        if len(indices) < k:
            if not pad and radius is None:
                return None
            distances = np.concatenate([distances, np.full(k - len(indices), math.inf)])
            indices = np.concatenate([indices, np.full(k - len(indices), MISSING, np.int64)])
        if X.ndim == 1:
            return Neighbors(distances, indices)
        return Neighbors(distances[None], indices[None])

    def radius_neighbors(self, X: Any, radius: Any, mask: Any = None) -> RadiusNeighbors | None:
        found = self._find(X, 0, mask, radius)
        if found is None:
            return None
        indptr = _NO_ROWS.copy()
        indptr[1] = len(found[1])
        return RadiusNeighbors(*found, indptr)

    def _find(self, X: Any, k: int, mask: Any, radius: Any) -> tuple[Array, Array] | None:
        length, packed_width = self._width, 0
        if type(X) is PackedBits and X.shape[-1] == length:
            X, length, packed_width = X.codes, (length + 7) // 8, length
        if not (type(X) is np.ndarray and isinstance(radius, _RADII) and radius >= 0):
            return None
        x, dtype = X[0] if X.ndim == 2 and len(X) == 1 else X, X.dtype
        cycles = self._cycles if mask is None else self._cycles_under(mask)
        is_plain = x.shape == (length,) and dtype in self._dtypes
        if not (is_plain and cycles < _MOST_CYCLES and is_planned()):
            return None
        spans, address = threads_for(cycles), 0 if mask is None else address_of(mask)
        idle = self._idle[k.bit_length(), spans, dtype]
        try:
            caller = idle.pop()
        except IndexError:
            caller = _Caller(self._training, (1 << k.bit_length()) - 1, spans, dtype)
        segments, spaces = self._segments, caller.spaces
        count = caller.look_up(segments, spaces, x, packed_width, address, k, radius, spans)
        if count < 0:
            return None
        if is_reporting():
            _report(caller.cells)
        found = caller.distances[:count].copy(), caller.indices[:count].copy()
        idle.append(caller)
        return found

    def _cycles_under(self, mask: Any) -> float:
        """The cost of measuring each row that a mask keeps, or infinity if that does not pay."""
        is_plain = type(mask) is np.ndarray and mask.dtype == bool and mask.flags.c_contiguous
        if self._metric.traits.fraction or not (is_plain and mask.shape == (self._numbers,)):
            return math.inf
        kept = np.count_nonzero(mask)
        if kept > max(_FEW_KEPT, self._size // _ROWS_PER_KEPT):
            return math.inf
        each = FETCH_ROW + reference_cycles(self._metric, self._width)
        return float(self._size + kept * each)


def _report(cells: Array) -> None:
    count_pairs(*cells[PAIR_COUNTS:SERVED])
    for number, segments in enumerate(cells[SERVED:].tolist()):
        count_served(Strategy(number, 0, False, False), segments)
