"""Stream training rows past a few packed queries, or queries past a few packed training rows."""

import math
from typing import NamedTuple

import numpy as np
from numba import float32, int64

from numbaknn._metrics.metric import read_point, reference_distance
from numbaknn._rows.rows import Rows
from numbaknn._runtime.arenas import Cursor, carve, cursor_at
from numbaknn._runtime.grid import Grid, lock_for
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, atomic_add, refer
from numbaknn._search.collect.collector import cutoff, keeps_nearest, offer
from numbaknn._search.collect.filters import may_match, passes_mask
from numbaknn._search.collect.sorting import Pairs, Sorter, carve_pairs, carve_sorter, slice_pairs
from numbaknn._search.problem import Problem
from numbaknn._search.screen.candidates import Candidates, carve_candidates, upper_bound_on
from numbaknn._search.screen.chunk import PADDING
from numbaknn._search.stream.bounds import Packed, raw_square, squared_reach, tile_term
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import STRIP, run_tile
from numbaknn._simd.vectors import (
    count_bits,
    first_bits,
    load,
    lowest_bit,
    smaller,
    smallest,
    splat,
    store,
    store_compressed,
    without_lowest_bit,
)
from numbaknn._simd.widen import LANES


class Stream(NamedTuple):
    """The job of either task. An item is `grid.block` raw rows."""

    problem: Problem
    packed: Packed
    pending: Array
    grid: Grid
    locks: Array
    rechecked: Array
    arenas: Array


class _Scratch(NamedTuple):
    sums: Array  # For each panel, those of one strip.
    squares: Array
    points: Array  # A query and a training row.
    reach: Array  # For each packed query.
    bounds: Candidates  # For one raw query, by lane.
    found: Pairs
    sorter: Sorter


@formula
def carve_scratch(cursor: Cursor, packed: Packed) -> _Scratch:
    lanes = packed.chunk.order.size
    return _Scratch(
        carve(cursor, (lanes // PANEL, STRIP, PANEL), np.float64),
        carve(cursor, (STRIP,), np.float64),
        carve(cursor, (2, packed.chunk.encoding.centre.size), np.float64),
        carve(cursor, (lanes,), np.float32),
        carve_candidates(cursor, 1, lanes),
        carve_pairs(cursor, lanes),
        carve_sorter(cursor, lanes),
    )


@kernel
def _run_strip(packed: Packed, rows: Rows, strip: range, scratch: _Scratch) -> None:
    for row in strip:
        scratch.squares[row - strip.start] = raw_square(packed, rows, row)
    tile, first = packed.chunk.encoding.tile, rows.address + strip.start * rows.row_stride
    for panel in range(len(scratch.sums)):
        words, sums = address_in(packed.chunk.panels[panel]), address_in(scratch.sums[panel])
        run_tile(tile, first, rows.row_stride, len(strip), words, sums)


@inline
def _follow_collector(job: Stream, scratch: _Scratch, lane: int) -> None:
    distance = cutoff(job.problem.collector, job.pending[lane])
    scratch.reach[lane] = squared_reach(job.packed, job.problem.metric, distance)


@kernel
def _offer_row(job: Stream, scratch: _Scratch, row: int, first: int, lanes: int) -> int:
    """Offer a training row to the queries in some lanes. Count them, or -1 for a bad value."""
    problem, metric, count = job.problem, job.problem.metric, 0
    if not read_point(metric, problem.train, row, scratch.points[1]):
        return -1
    while lanes and passes_mask(problem.filters.mask, row):
        lane, lanes = first + lowest_bit(lanes), without_lowest_bit(lanes)
        query, found = job.pending[lane], slice_pairs(scratch.found, 0, 1)
        if may_match(problem.filters, query, row):
            read_point(metric, problem.queries, query, scratch.points[0])
            distance = reference_distance(
                metric, scratch.points[0], scratch.points[1], problem.train.width
            )
            found.distances[0], found.indices[0], count = distance, row, count + 1
            if distance <= cutoff(problem.collector, query):
                offer(
                    problem.collector,
                    query,
                    found,
                    scratch.sorter,
                    lock_for(job.grid, job.locks, query),
                )
            _follow_collector(job, scratch, lane)
    return count


@kernel
def stream_rows(job: Stream, item: int, worker: int) -> int:
    packed, train, queries, rechecked = job.packed, job.problem.train, job.pending.size, 0
    scratch = refer(carve_scratch(cursor_at(address_in(job.arenas[worker])), packed))
    for lane in range(queries):
        _follow_collector(job, scratch, lane)
    stop = min((item + 1) * job.grid.block, train.size)
    for start in range(item * job.grid.block, stop, STRIP):
        strip = range(start, min(start + STRIP, stop))
        _run_strip(packed, train, strip, scratch)
        for first in range(0, queries, LANES):
            word, own = packed.chunk.encoding.tile.word, load(packed.lower, first, LANES)
            present = first_bits(min(queries - first, LANES))
            for place in range(len(strip)):
                square = scratch.squares[place] * (1 - packed.slack)
                lower = tile_term(word, scratch.sums, place, first) + own + square
                lanes = ~(lower > load(scratch.reach, first, LANES)) & present
                count = _offer_row(job, scratch, start + place, first, lanes) if lanes else 0
                if count < 0:
                    return 1
                rechecked += count
    atomic_add(address_in(job.rechecked), rechecked)
    return 0


@inline
def _limit_for(job: Stream, scratch: _Scratch, place: int, query: int) -> float:
    """Bound each packed row, leaving out the query's own term. Return the greatest useful bound."""
    packed, bounds, collector = job.packed, scratch.bounds, job.problem.collector
    word, sums, lower, upper = (
        packed.chunk.encoding.tile.word,
        scratch.sums,
        bounds.lower,
        bounds.upper,
    )
    own_lower, own_upper, least = packed.lower, packed.upper, splat(np.float32(math.inf), LANES)
    for first in range(0, job.problem.train.size, LANES):
        products = tile_term(word, sums, place, first)
        uppers = products + load(own_upper, first, LANES)
        store(lower, (0, first), products + load(own_lower, first, LANES))
        store(upper, (0, first), uppers)
        least = smaller(uppers, least)
    square, bounds.counts[0] = scratch.squares[place], job.problem.train.size
    limit = squared_reach(packed, job.problem.metric, cutoff(collector, query)) - square
    if keeps_nearest(collector):
        k = collector.k
        limit = min(limit, smallest(least) if k == 1 else upper_bound_on(bounds, 0, k))
    return limit + square * packed.slack


@inline
def _list_within(packed: Packed, bounds: Candidates, limit: float) -> int:
    """List the rows that are not ruled out, and count them."""
    order, lower, rows, count = packed.chunk.order, bounds.lower[0], bounds.rows[0], 0
    for first in range(0, bounds.counts[0], LANES):
        lanes = ~(load(lower, first, LANES) > limit) & (load(order, first, LANES) > PADDING)
        store_compressed(rows, count, load(order, first, LANES), lanes)
        count += count_bits(lanes)
    return count


@inline
def _serve_query(job: Stream, scratch: _Scratch, place: int, query: int) -> int:
    problem, metric, train = job.problem, job.problem.metric, job.problem.train
    limit, farthest = _limit_for(job, scratch, place, query), cutoff(problem.collector, query)
    point, other, found, near = scratch.points[0], scratch.points[1], scratch.found, 0
    picked = scratch.bounds.rows[0, : _list_within(job.packed, scratch.bounds, float32(limit))]
    read_point(metric, problem.queries, query, point)
    for row in picked:
        read_point(metric, train, int64(row), other)
        found.distances[near] = distance = reference_distance(metric, point, other, train.width)
        found.indices[near], near = row, near + (distance <= farthest)
    offer(problem.collector, query, slice_pairs(found, 0, near), scratch.sorter, 0)
    return picked.size


@kernel
def stream_queries(job: Stream, item: int, worker: int) -> int:
    """For one run of queries with no filters, and a metric with both bounds."""
    scratch = refer(carve_scratch(cursor_at(address_in(job.arenas[worker])), job.packed))
    first, rechecked = job.pending[0] + item * job.grid.block, 0
    stop = min(first + job.grid.block, job.pending[-1] + 1)
    for start in range(first, stop, STRIP):
        strip = range(start, min(start + STRIP, stop))
        _run_strip(job.packed, job.problem.queries, strip, scratch)
        for query in strip:
            rechecked += _serve_query(job, scratch, query - start, query)
    atomic_add(address_in(job.rechecked), rechecked)
    return 0
