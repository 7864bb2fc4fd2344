"""Multiply a batch of training rows by one panel of queries."""

import math

import numpy as np

from numbaknn._metrics.metric import read_point
from numbaknn._metrics.sums import sum_of_products
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import ceil_div
from numbaknn._runtime.pointers import address_in, view
from numbaknn._search.stream.bounds import row_product, row_term
from numbaknn._search.stream.packing import write_centred
from numbaknn._search.stream.state import Batch, Packed, Stream
from numbaknn._simd.contract import SINGLES
from numbaknn._simd.costs import COSTS, LEAST_WORD, STREAM_PRODUCT, STREAM_TILE
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import (
    STRIP,
    TILE_QUERIES,
    TILE_VECTORS,
    VECTOR_LANES,
    first_queries,
    run_tile_across,
)
from numbaknn._simd.transpose import GROUP
from numbaknn._simd.vectors import splat, store

_NEAREST_WORDS = 1 << 12  # Rows whose terms are found together, and then are still in the cache.


@formula
def _vectors_for(queries: int) -> int:
    return min(ceil_div(queries, VECTOR_LANES), TILE_VECTORS)


@formula
def row_cycles(width: int, queries: int) -> tuple[float, float]:
    """For one row's products with the queries of a panel: by the tile, and one by one."""
    whole_panel = width * COSTS.word[SINGLES]
    by_tile = max(whole_panel * _vectors_for(queries) / TILE_VECTORS, width * LEAST_WORD)
    one_by_one = queries * (STREAM_PRODUCT + 2 * whole_panel / PANEL)
    return STREAM_TILE + by_tile, one_by_one if queries <= GROUP else math.inf


@inline
def _words_of(job: Stream, batch: Batch, first: int) -> tuple[int, int]:
    """The address and the stride of a batch's rows in float32."""
    if job.shape.in_place:
        train = job.problem.train
        return train.address + first * train.row_stride, train.row_stride
    return address_in(batch.singles), batch.singles.strides[0]


@kernel
def _open_rows(job: Stream, packed: Packed, batch: Batch, first: int, places: range) -> bool:
    """Find some rows' own terms. False for a bad value, unless the row is read in place."""
    metric, train, in_place = job.problem.metric, job.problem.train, job.shape.in_place
    points, singles = batch.points, batch.singles
    squares, has_point = batch.squares, batch.has_point
    for place in range(places.start, 0 if in_place else places.stop):
        if not read_point(metric, train, first + place, points[place]):
            return False
        write_centred(points[place], packed.centre, singles[place])
    (address, stride), centre = _words_of(job, batch, first), packed.row_centre
    shape = (train.width if in_place else centre.size,)
    for place in places:
        values, cell = view(address + place * stride, shape, np.float32), np.uint64(place)
        squares[cell], has_point[cell] = row_term(values, centre), not in_place
    for place in range(places.start, places.stop if metric.traits.has_unit_points else 0):
        if sum_of_products(points[place], points[place], 1.0) == 0:
            squares[place] = math.nan  # It lies nearer to unit rows than its distance says.
    return True


@inline
def _multiply_one_by_one(
    packed: Packed, batch: Batch, rows: tuple[int, int], count: int, places: range
) -> None:
    """Only a block's last panel has so few queries, and those are still in `packed.group`."""
    queries, sums = packed.group, batch.sums
    (address, stride), shape = rows, (packed.panels.shape[1],)
    for place in places:
        values = view(address + place * stride, shape, np.float32)
        for lane in range(count):
            sums[np.uint64(place), lane] = row_product(values, queries[lane])


@kernel
def multiply_batch(job: Stream, packed: Packed, batch: Batch, lanes: range, rows: range) -> bool:
    """Fill the batch's sums, and for a block's first panel its terms. False for a bad value."""
    (address, stride), step = _words_of(job, batch, rows.start), STRIP
    if lanes.start == 0:
        step = TILE_QUERIES * (_NEAREST_WORDS // TILE_QUERIES // job.shape.width + 1)
        step = min(step, STRIP)
    by_tile, one_by_one = row_cycles(job.shape.width, len(lanes))
    panel = address_in(packed.panels[lanes.start // PANEL])
    for first in range(0, len(rows), step):
        places = range(first, min(first + step, len(rows)))
        if lanes.start == 0 and not _open_rows(job, packed, batch, rows.start, places):
            return False
        for place in places if len(lanes) < PANEL else range(0):  # Stale lanes could be slow.
            store(batch.sums, (place, 0), splat(np.float32(0), PANEL))
        if one_by_one < by_tile:
            _multiply_one_by_one(packed, batch, (address, stride), len(lanes), places)
        else:
            strip = first_queries(address + first * stride, stride, len(places))
            sums = address_in(batch.sums[first])
            run_tile_across(job.tile, _vectors_for(len(lanes)), strip, panel, sums)
    return True
