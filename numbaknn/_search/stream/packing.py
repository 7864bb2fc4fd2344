"""Put queries into panels, and make a batch of training rows ready for the tile."""

import math

import numpy as np

from numbaknn._metrics.metric import read_point
from numbaknn._metrics.sums import sum_of_products
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, view
from numbaknn._search.stream.bounds import row_term, set_query_terms, slack_for
from numbaknn._search.stream.state import Batch, Packed, Stream
from numbaknn._simd.targets import PANEL
from numbaknn._simd.transpose import GROUP, to_lanes
from numbaknn._simd.vectors import convert, load, splat, store
from numbaknn._simd.widen import LANES


@inline
def _centre_on(packed: Packed, count: int, in_place: bool) -> None:
    """The mean of the first `count` queries."""
    for column in range(0, packed.centre.size, LANES):
        sums = splat(0.0, LANES)
        for lane in range(count):
            sums += load(packed.points, (lane, column), LANES)
        mean = sums * (1 / count)
        rounded = convert(mean, np.float32)
        store(packed.centre, column, convert(rounded, np.float64) if in_place else mean)
        store(packed.row_centre, column, rounded if in_place else splat(np.float32(0), LANES))


@inline
def _write_centred(point: Array, centre: Array, out: Array) -> None:
    for column in range(0, point.size, LANES):
        store(out, column, load(point, column, LANES) - load(centre, column, LANES))


@kernel
def pack_panel(job: Stream, packed: Packed, queries: Array, lanes: range) -> bool:
    """Pack some of a block's queries. The first panel sets the centre. False for a bad value."""
    problem, points, centre, group = job.problem, packed.points, packed.centre, packed.group
    for lane in lanes:
        if not read_point(problem.metric, problem.queries, queries[lane], points[lane]):
            return False
    if lanes.start == 0:
        _centre_on(packed, len(lanes), job.shape.in_place)
    panel = lanes.start // PANEL
    for first in range(0, PANEL, GROUP):
        for place in range(GROUP):  # Spare lanes repeat the last query.
            point = points[min(lanes.start + first + place, lanes.stop - 1)]
            _write_centred(point, centre, group[place])
        words = address_in(packed.panels[panel])
        to_lanes(job.tile, address_in(group), group.strides[0], words, first)
    set_query_terms(packed, panel, slack_for(job.tile))
    return True


@inline
def words_of(job: Stream, batch: Batch, first: int) -> tuple[int, int]:
    """The address and the stride of a batch's rows in float32."""
    if job.shape.in_place:
        train = job.problem.train
        return train.address + first * train.row_stride, train.row_stride
    return address_in(batch.singles), batch.singles.strides[0]


@kernel
def open_batch(job: Stream, packed: Packed, batch: Batch, rows: range) -> bool:
    """Find each row's own term. False for a bad value, unless the row is read in place."""
    metric, train, in_place = job.problem.metric, job.problem.train, job.shape.in_place
    (address, stride), centre = words_of(job, batch, rows.start), packed.row_centre
    squares, has_point = batch.squares, batch.has_point
    for place in range(len(rows)):
        has_point[place], point = not in_place, batch.points[place]
        if not in_place:
            if not read_point(metric, train, rows.start + place, point):
                return False
            _write_centred(point, packed.centre, batch.singles[place])
        size = train.width if in_place else point.size
        squares[place] = row_term(view(address + place * stride, (size,), np.float32), centre)
        if metric.traits.has_unit_points and sum_of_products(point, point, 1.0) == 0:
            squares[place] = math.nan  # It lies nearer to unit rows than its distance says.
    return True
