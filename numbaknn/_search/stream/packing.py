"""Centre a block's queries, and put them into panels."""

import numpy as np

from numbaknn._metrics.metric import read_point
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in
from numbaknn._search.stream.bounds import set_query_terms
from numbaknn._search.stream.state import Packed, Stream
from numbaknn._simd.targets import PANEL
from numbaknn._simd.transpose import GROUP, to_lanes
from numbaknn._simd.vectors import convert, load, splat, store
from numbaknn._simd.widen import LANES


@inline
def _centre_on(job: Stream, packed: Packed, count: int) -> None:
    """The mean of the first `count` queries, or the origin for inner products."""
    in_place = job.shape.in_place
    for column in range(0, packed.centre.size, LANES):
        sums = splat(0.0, LANES)
        for lane in range(count if job.form.weight else 0):
            sums += load(packed.points, (lane, column), LANES)
        mean = sums * (1 / count)
        rounded = convert(mean, np.float32)
        store(packed.centre, column, convert(rounded, np.float64) if in_place else mean)
        store(packed.row_centre, column, rounded if in_place else splat(np.float32(0), LANES))


@inline
def write_centred(point: Array, centre: Array, out: Array) -> None:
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
        _centre_on(job, packed, len(lanes))
    panel = lanes.start // PANEL
    for first in range(PANEL - GROUP, -1, -GROUP):
        for place in range(GROUP):  # Spare lanes repeat the last query.
            point = points[min(lanes.start + first + place, lanes.stop - 1)]
            write_centred(point, centre, group[place])
        words = address_in(packed.panels[panel])
        to_lanes(job.tile, address_in(group), group.strides[0], words, first)
    set_query_terms(packed, panel, job.form)
    return True
