"""Stream one span of the training rows past one block of queries."""

import math

import numpy as np
from numba import int64

from numbaknn._metrics.metric import read_point, reference_distance
from numbaknn._runtime.arenas import cursor_at
from numbaknn._runtime.grid import locate, lock_for
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, atomic_add, refer
from numbaknn._runtime.records import dereference
from numbaknn._search.collect.collector import NO_ROW, cutoff, keeps_nearest, offer, without_losers
from numbaknn._search.collect.filters import NOT_AMONG_ROWS, may_match, passes_mask
from numbaknn._search.collect.sorting import slice_pairs
from numbaknn._search.stream.bounds import note_hits, reach_for_nearest, reach_of
from numbaknn._search.stream.packing import pack_panel
from numbaknn._search.stream.products import multiply_batch
from numbaknn._search.stream.state import (
    Batch,
    Scratch,
    Stream,
    carve_scratch,
    waiting_room,
)
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import STRIP
from numbaknn._simd.vectors import lowest_bit, without_lowest_bit

_BAD_VALUE = -1
_PAIRS_PER_CHECK = 16  # A block that rechecks a greater share of its pairs gives up.


@inline
def _reach_now(job: Stream, query: int) -> float:
    distance = cutoff(job.problem.collector, query)
    return reach_of(job.problem.metric, job.shape.width, distance, job.form)


@kernel
def _follow_collector(job: Stream, scratch: Scratch, lane: int, query: int) -> None:
    reach = scratch.packed.reach
    reach[lane] = min(reach[lane], _reach_now(job, query))


@inline
def _offer_waiting(job: Stream, scratch: Scratch, lane: int, query: int) -> None:
    place = lane & PANEL - 1
    found = slice_pairs(scratch.waiting, place * waiting_room(job.shape.k), scratch.counts[place])
    if not keeps_nearest(job.problem.collector):  # A list of the nearest drops the rest by itself.
        found = without_losers(found, cutoff(job.problem.collector, query), NO_ROW)
    offer(job.problem.collector, query, found, scratch.sorter, lock_for(job.grid, job.locks, query))
    scratch.counts[place] = 0


@inline
def _read_hits(job: Stream, batch: Batch, first: int, count: int) -> int:
    """Read the noted rows, and keep those that the mask allows. Count them, or give _BAD_VALUE."""
    problem, hits, has_point, kept = job.problem, batch.hits, batch.has_point, 0
    for hit in range(count):
        place = hits[0, kept] = hits[0, hit]
        hits[1, kept], point = hits[1, hit], batch.points[place]
        row = first + place
        if not (has_point[place] or read_point(problem.metric, problem.train, row, point)):
            return _BAD_VALUE
        has_point[place] = True
        kept += passes_mask(problem.filters.mask, row)
    return kept


@inline
def _measure_hits(
    job: Stream, scratch: Scratch, queries: Array, lanes: range, first: int, count: int
) -> int:
    """Give the noted pairs their reference distance, and count them."""
    problem, hits = job.problem, scratch.batch.hits
    rows, points = scratch.batch.points, scratch.packed.points
    (distances, indices), counts = dereference(scratch.waiting), scratch.counts
    room, measured = waiting_room(job.shape.k), 0
    while count:  # Each pass takes one lane for each row, so that no branch is hard to predict.
        unseen, count = count, 0
        for hit in range(unseen):
            place, bits = np.uint64(hits[0, hit]), hits[1, hit]
            hits[0, np.uint64(count)], hits[1, np.uint64(count)] = place, without_lowest_bit(bits)
            count += without_lowest_bit(bits) != 0
            bit, row = np.uint64(lowest_bit(bits)), first + int64(place)
            lane = np.uint64(lanes.start) + bit
            if may_match(problem.filters, queries[lane], row):
                cell = np.uint64(int64(bit) * room + counts[bit])
                distances[cell] = reference_distance(
                    problem.metric, points[lane], rows[place], job.shape.width
                )
                indices[cell], counts[bit], measured = row, counts[bit] + 1, measured + 1
                if counts[bit] == room:
                    _offer_waiting(job, scratch, int64(lane), queries[lane])
                    _follow_collector(job, scratch, int64(lane), queries[lane])
    return measured


@inline
def _rows_to_rank(job: Stream) -> int:
    """How many rows a first threshold must take in, or 0 if none can be had that way."""
    collector, filters = job.problem.collector, job.problem.filters
    wanted = collector.k + (filters.own_row != NOT_AMONG_ROWS)
    is_filtered = filters.mask.address or filters.groups.address
    return wanted if keeps_nearest(collector) and not is_filtered else 0


@kernel
def _screen_panel(
    job: Stream, scratch: Scratch, queries: Array, lanes: range, rows: range, span: range
) -> int:
    """Offer a batch to the queries of one panel. Count the rechecks, or return _BAD_VALUE."""
    packed, batch, panel, size = scratch.packed, scratch.batch, lanes.start // PANEL, len(rows)
    if not multiply_batch(job, packed, batch, lanes, rows):
        return _BAD_VALUE
    rechecked = 0
    if rows.start == span.start:
        for lane in lanes:
            packed.reach[lane] = _reach_now(job, queries[lane])
        if _rows_to_rank(job):
            reach_for_nearest(packed, batch, panel, size, _rows_to_rank(job), job.form)
    step = size if _rows_to_rank(job) else STRIP  # Without a first threshold, let one form soon.
    for first in range(0, size, step):
        hits = note_hits(packed, batch, lanes, range(first, min(first + step, size)), job.form)
        hits = _read_hits(job, batch, rows.start, hits)
        if hits == _BAD_VALUE:
            return _BAD_VALUE
        rechecked += _measure_hits(job, scratch, queries, lanes, rows.start, hits)
    if rechecked == 0:
        return 0
    for lane in lanes:
        if scratch.counts[lane - lanes.start]:
            _offer_waiting(job, scratch, lane, queries[lane])
        if rows.stop < span.stop:
            _follow_collector(job, scratch, lane, queries[lane])
    return rechecked


@inline
def _stream_span(job: Stream, scratch: Scratch, places: range, span: range) -> int:
    """Count the rechecks, or return _BAD_VALUE."""
    queries, size, rechecked = job.pending[places.start : places.stop], len(span), 0
    patience = job.shape.k * (4 + math.log(size + 1)) + 64 + size / _PAIRS_PER_CHECK
    for start in range(span.start, span.stop, job.shape.batch):
        rows = range(start, min(start + job.shape.batch, span.stop))
        for first in range(0, queries.size, PANEL):
            if rechecked > patience * queries.size:
                for place in places:
                    job.has_left[place] = True
                return rechecked
            lanes = range(first, min(first + PANEL, queries.size))
            if start == span.start and not pack_panel(job, scratch.packed, queries, lanes):
                return _BAD_VALUE
            measured = _screen_panel(job, scratch, queries, lanes, rows, span)
            if measured == _BAD_VALUE:
                return _BAD_VALUE
            rechecked += measured
    return rechecked


@kernel
def stream_item(job: Stream, item: int, worker: int) -> int:
    cursor = cursor_at(address_in(job.arenas[worker]))
    scratch = refer(carve_scratch(cursor, job.shape, job.grid.block))
    for place in range(PANEL):
        scratch.counts[place] = 0
    places, span = locate(job.grid, item, job.pending.size, job.problem.train.size)
    rechecked = _stream_span(job, scratch, places, span)
    atomic_add(address_in(job.rechecked), rechecked)
    return rechecked == _BAD_VALUE
