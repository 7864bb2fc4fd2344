"""One query on an index's segments, all in compiled code and with no allocation.

Each thread takes one span of every segment, and all of them fill one collector.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.bits import are_zeros_and_ones, compares_values
from numbaknn._metrics.metric import KernelMetric, read_point, reference_distance
from numbaknn._rows.rows import Rows, padded, prefetch_row, rows_ahead
from numbaknn._runtime.arenas import Cursor, carve, cursor_at, position
from numbaknn._runtime.grid import Grid, locate, lock_for
from numbaknn._runtime.jit import entry_kernel, formula, inline, kernel
from numbaknn._runtime.memory import CACHE_LINE, Array, round_up
from numbaknn._runtime.pointers import (
    address_in,
    atomic_add,
    refer,
    stack_buffer,
    stack_cell,
    view,
)
from numbaknn._runtime.records import dereference, refer_to
from numbaknn._search.bits.tiles import TileSearch, search_tiles, tiles_arena
from numbaknn._search.bits.waiting import best_room
from numbaknn._search.collect.collector import (
    Collector,
    collect_into,
    cutoff,
    keeps_nearest,
    offer,
    retract,
)
from numbaknn._search.collect.filters import NO_LABELS, UNFILTERED, Filters, RowLabels
from numbaknn._search.collect.sorting import Pairs, Sorter, carve_pairs, carve_sorter, slice_pairs
from numbaknn._search.problem import Problem
from numbaknn._search.screen.state import RECHECKED, Screen, capacity_for
from numbaknn._search.screening import arena_size, limits_for, screen_panels
from numbaknn._search.segments import Segment, Segments, home_segment, is_eligible, renumber
from numbaknn._search.strategies import NAMES, PLANES, SCAN
from numbaknn._search.tree.walk import screen_tree
from numbaknn._simd.vectors import first_bits, load, lowest_bit, without_lowest_bit

# The int64 cells that a lookup's threads share. They start at zero, and the first stays so.
ZERO, LOCK, FOUND, PAIR_COUNTS = range(4)
SERVED = PAIR_COUNTS + 2  # For each strategy, the segments that it has served.
CELLS = SERVED + len(NAMES)

_ROWS_AT_ONCE = 256
_MASK_LANES = 32


class Lookup(NamedTuple):
    """The job of one query."""

    segments: Segments
    metric: KernelMetric
    query: Rows
    mask: (
        RowLabels  # Contiguous, by number. With one no screen is used, so it should keep few rows.
    )
    collector: Collector
    cells: Array
    arenas: Array  # One for each span.


class _Direct(NamedTuple):
    point: Array
    other: Array
    picked: Array
    found: Pairs
    sorter: Sorter


@formula
def _carve_direct(cursor: Cursor, width: int) -> _Direct:
    return _Direct(
        carve(cursor, (padded(width),), np.float64),
        carve(cursor, (padded(width),), np.float64),
        carve(cursor, (_ROWS_AT_ONCE,), np.int64),
        carve_pairs(cursor, _ROWS_AT_ONCE),
        carve_sorter(cursor, _ROWS_AT_ONCE),
    )


@formula
def arena_for(segment: Segment, k: int) -> int:
    """The bytes that one span of a segment needs. For a radius search, k is 0."""
    chunk, width, cursor = segment.prepared.chunk, segment.train.width, cursor_at(0)
    _carve_direct(cursor, width)
    size = max(position(cursor), arena_size(chunk.encoding, 1, capacity_for(k, width)))
    if segment.prepared.planes.order.size:
        size = max(size, tiles_arena(1, width, best_room(k)))
    return round_up(size, CACHE_LINE)


@entry_kernel
def largest_arena(segments: Segments, k: int) -> int:
    size = 0
    for place in range(len(segments)):
        size = max(size, arena_for(segments[place], k))
    return size


@inline
def arenas_in(scratch: Array, spans: int) -> tuple[int, tuple[int, int]]:
    """The address and shape of aligned arenas, in scratch memory with a cache line to spare."""
    size = (scratch.size - CACHE_LINE) // spans & -CACHE_LINE
    return round_up(address_in(scratch), CACHE_LINE), (spans, size)


@inline
def _grid(job: Lookup) -> Grid:
    return Grid(1, len(job.arenas), len(job.arenas))


@inline
def _pick_eligible(
    segment: Segment, mask: RowLabels, rows: range, picked: Array
) -> tuple[int, int]:
    """List offered rows while there is room. Return their count, and the first row not seen."""
    count, row = 0, rows.start
    if mask.address and segment.numbers.size == 0:  # Few are kept, so skip a vector at a time.
        values = view(mask.address + segment.first_number, (rows.stop,), np.uint8)
        while count + _MASK_LANES <= picked.size and row + _MASK_LANES <= rows.stop:
            kept = ~(load(values, row, _MASK_LANES) == 0) & first_bits(_MASK_LANES)
            while kept:
                picked[count], kept = row + lowest_bit(kept), without_lowest_bit(kept)
                count += is_eligible(segment, mask, picked[count])
            row += _MASK_LANES
        if row + _MASK_LANES <= rows.stop:
            return count, row
    while count < picked.size and row < rows.stop:
        picked[count] = row
        count, row = count + is_eligible(segment, mask, row), row + 1
    return count, row


@inline
def _measure_picked(problem: Problem, space: _Direct, count: int) -> int:
    """Put the picked rows that are within the cutoff in `found`. Count them, or return -1."""
    metric, train, picked, found = problem.metric, problem.train, space.picked, space.found
    ahead, farthest, near = rows_ahead(train), cutoff(problem.collector, 0), 0
    for place in range(count):
        prefetch_row(train, picked[min(place + ahead, count - 1)])
        read_point(metric, train, picked[place], space.other)
        distance = reference_distance(metric, space.point, space.other, train.width)
        if math.isnan(distance):
            return -1
        found.distances[near], found.indices[near] = distance, picked[place]
        near += distance <= farthest
    return near


@kernel
def _measure_span(job: Lookup, problem: Problem, segment: Segment, span: int) -> bool:
    """Give the reference distance to the offered rows of one span. False if one is NaN."""
    space = refer(_carve_direct(cursor_at(address_in(job.arenas[span])), problem.train.width))
    _, rows = locate(_grid(job), span, 1, problem.train.size)
    row, picked, lock = rows.start, space.picked, lock_for(_grid(job), job.cells[LOCK:], 0)
    mask = dereference(job.mask)
    read_point(problem.metric, problem.queries, 0, space.point)
    while row < rows.stop:
        count, row = _pick_eligible(segment, mask, range(row, rows.stop), picked)
        near = _measure_picked(problem, space, count)
        if near < 0:
            return False
        if near:
            offer(problem.collector, 0, slice_pairs(space.found, 0, near), space.sorter, lock)
        atomic_add(address_in(job.cells) + 8 * (PAIR_COUNTS + RECHECKED), count)
    return True


@inline
def _screen_span(job: Lookup, problem: Problem, segment: Segment, span: int) -> bool:
    """False if the query has given up on the screen."""
    chunk, cells, has_left = segment.prepared.chunk, job.cells, view(stack_cell(0), (1,), np.bool_)
    spans = 1 if chunk.strategy.walks_tree else len(job.arenas)
    screen = Screen(
        problem,
        chunk,
        segment.prepared.eligible,
        view(0, (0, 1), np.int64),
        cells[ZERO : ZERO + 1],
        has_left,
        limits_for(chunk, problem.collector.k, problem.train.width, spans),
        _grid(job),
        cells[LOCK:],
        cells[PAIR_COUNTS:],
        job.arenas,
    )
    if not chunk.strategy.walks_tree:
        screen_panels(refer(screen), span, span)
    elif segment.first_row % len(job.arenas) == span:  # A walk cannot be split.
        screen_tree(refer(screen), 0, span)
    return not has_left[0]


@inline
def _takes_planes(job: Lookup, problem: Problem, segment: Segment, span: int) -> bool:
    if segment.prepared.planes.order.size == 0:
        return False
    buffer = view(address_in(job.arenas[span]), (padded(problem.train.width),), np.float64)
    query = problem.queries
    return not compares_values(problem.metric, query) or are_zeros_and_ones(query, 0, 1, buffer)


@inline
def _search_planes(job: Lookup, problem: Problem, segment: Segment, span: int) -> None:
    present = RowLabels(address_in(segment.present), 1, 1) if segment.present.size else NO_LABELS
    filters, cells = Filters(present, *UNFILTERED[1:]), job.cells
    search = TileSearch(
        Problem(problem.metric, problem.queries, problem.train, filters, problem.collector),
        segment.prepared.planes,
        cells[ZERO : ZERO + 1],
        best_room(problem.collector.k),
        _grid(job),
        cells[LOCK:],
        cells[PAIR_COUNTS:],
        job.arenas,
    )
    search_tiles(refer(search), span, span)


@inline
def _serve_segment(job: Lookup, segment: Segment, span: int) -> bool:
    """Offer the query one span of a segment. False if the lookup has failed."""
    shared, strategy = dereference(job.collector), segment.prepared.chunk.strategy
    collector = Collector(shared.kind, shared.k, shared.stride, segment.first_row, *shared[4:])
    metric, query = dereference(job.metric), dereference(job.query)
    problem = Problem(metric, query, segment.train, UNFILTERED, collector)
    # Scratch memory may be older than the segment.
    if job.mask.address or arena_for(segment, collector.k) > job.arenas.shape[1]:
        strategy = SCAN
    elif _takes_planes(job, problem, segment, span):
        strategy = PLANES
    if strategy == PLANES:
        _search_planes(job, problem, segment, span)
    elif strategy != SCAN and not _screen_span(job, problem, segment, span):
        if len(job.arenas) > 1 or not keeps_nearest(collector):
            return False  # What the segment has given cannot be taken back.
        retract(refer(collector), 0, segment.train.size)
        strategy = SCAN
    if span == 0:
        job.cells[SERVED + strategy.number] += 1
    return strategy != SCAN or _measure_span(job, refer(problem), refer(segment), span)


@kernel
def serve_span(job: Lookup, span: int, worker: int) -> int:
    """Offer the query one span of every segment.

    It fails for a bad query or a failing metric. With several spans, or with a radius, it also
    fails if a screen gives up.
    """
    segments = job.segments
    space = _carve_direct(cursor_at(address_in(job.arenas[span])), job.query.width)
    if not read_point(job.metric, job.query, 0, space.point):
        return 1
    home = home_segment(segments, job.metric, space.point, space.other) if len(segments) > 2 else 1
    for step in range(len(segments)):
        segment = refer_to(segments, (home - step) % len(segments))
        if segment.train.size and not _serve_segment(job, dereference(segment), span):
            return 1
    return 0


@entry_kernel
def search_one(
    segments: Segments, metric: KernelMetric, query: Rows, out: Pairs, scratch: Array
) -> bool:
    """Fill `out` with the nearest rows, on this thread. False for a bad query or failing metric."""
    cells, collector = view(stack_buffer(CELLS), (CELLS,), np.int64), collect_into(out, out[0].size)
    for cell in range(CELLS):
        cells[cell] = 0
    arenas = view(*arenas_in(scratch, 1), np.uint8)
    job = Lookup(segments, metric, query, NO_LABELS, collector, cells, arenas)
    if serve_span(refer(job), 0, 0):
        return False
    renumber(segments, out.indices)
    return True
