"""Training rows made ready for one strategy: a chunk at a time, or once and for all in an Index."""

from typing import NamedTuple

from numbaknn._encoding.codes import Encoding
from numbaknn._metrics.metric import NO_BOUND, Metric
from numbaknn._rows.rows import Rows, slice_rows
from numbaknn._rows.values import check_values
from numbaknn._runtime.gate import available_threads
from numbaknn._runtime.jit import driver
from numbaknn._runtime.memory import Array
from numbaknn._search.bits.planes import Planes, no_planes
from numbaknn._search.bits.route import planes_for
from numbaknn._search.collect.filters import NO_LABELS
from numbaknn._search.planner import Demand, encoding_for, first_look, is_promising
from numbaknn._search.screen.chunk import MOST_ROWS, Chunk, encode_chunk, scrambled_order
from numbaknn._search.screen.eligible import eligible_lanes
from numbaknn._search.strategies import (
    BYTE_SCREEN,
    FLOAT_SCREEN,
    SCAN,
    TREE,
    Strategy,
    uses_kd_order,
)
from numbaknn._search.tree.order import kd_order
from numbaknn._search.tree.walk import with_boxes

_MANY_QUERIES, _TYPICAL_K = 10**9, 10


class Prepared(NamedTuple):
    """All the training rows as one chunk. It is empty if its strategy is SCAN."""

    chunk: Chunk
    eligible: Array
    planes: Planes  # Empty unless the rows read as bits.


@driver
def prepare_chunk(
    strategy: Strategy, encoding: Encoding, train: Rows, first: int, size: int, most_workers: int
) -> Chunk:
    if not uses_kd_order(strategy):
        return encode_chunk(strategy, encoding, train, first, scrambled_order(size), most_workers)
    order = kd_order(encoding, slice_rows(train, first, first + size), most_workers)
    chunk = encode_chunk(strategy, encoding, train, first, order, most_workers)
    return with_boxes(chunk) if strategy.walks_tree else chunk


@driver
def prepare(metric: Metric, train: Rows) -> Prepared:
    """Prepare for the strategy that serves single queries best."""
    demand, stats = Demand(metric, train, _MANY_QUERIES, _TYPICAL_K), first_look(metric, train)
    strategy = SCAN
    if metric.traits.bound != NO_BOUND and train.size <= MOST_ROWS:
        for rung in (FLOAT_SCREEN, BYTE_SCREEN, TREE):
            strategy = rung if is_promising(rung, demand, stats) else strategy
    if strategy == SCAN:
        check_values(train, "X_train")
    encoding, size = (
        encoding_for(strategy, metric, train, stats),
        0 if strategy == SCAN else train.size,
    )
    chunk = prepare_chunk(strategy, encoding, train, 0, size, available_threads())
    return Prepared(chunk, eligible_lanes(chunk.order, NO_LABELS), planes_for(metric, train))


@driver
def planes_in(prepared: Prepared | None) -> Planes:
    if prepared is None:
        return no_planes()
    return prepared.planes
