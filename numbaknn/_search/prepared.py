"""Training rows made ready for one strategy: a chunk at a time, or once and for all in an Index."""

from typing import NamedTuple

from numbaknn._encoding.codes import Encoding
from numbaknn._metrics.metric import Metric, has_bounds
from numbaknn._rows.rows import Rows, slice_rows
from numbaknn._rows.values import check_values
from numbaknn._runtime.gate import available_threads
from numbaknn._runtime.jit import driver
from numbaknn._runtime.memory import Array
from numbaknn._search.collect.filters import NO_LABELS
from numbaknn._search.planner import (
    BYTE_SCREEN,
    FLOAT_SCREEN,
    PROJECTION,
    SCAN,
    TREE,
    Demand,
    encoding_for,
    first_look,
    is_promising,
)
from numbaknn._search.screen.chunk import MOST_ROWS, Chunk, encode_chunk, scrambled_order
from numbaknn._search.screen.eligible import eligible_lanes
from numbaknn._search.tree.order import kd_order
from numbaknn._search.tree.walk import with_boxes

_MANY_QUERIES, _TYPICAL_K = 10**9, 10


class Prepared(NamedTuple):
    """All the training rows as one chunk. It is empty if the strategy is SCAN."""

    strategy: int
    chunk: Chunk
    eligible: Array


@driver
def prepare_chunk(
    strategy: int, encoding: Encoding, train: Rows, first: int, size: int, most_workers: int
) -> Chunk:
    if strategy > PROJECTION:
        return encode_chunk(encoding, train, first, scrambled_order(size), most_workers)
    order = kd_order(encoding, slice_rows(train, first, first + size), most_workers)
    chunk = encode_chunk(encoding, train, first, order, most_workers)
    return with_boxes(chunk) if strategy == TREE else chunk


@driver
def prepare(metric: Metric, train: Rows) -> Prepared:
    """Prepare for the strategy that serves single queries best."""
    demand, stats = Demand(metric, train, _MANY_QUERIES, _TYPICAL_K), first_look(metric, train)
    strategy = SCAN
    if has_bounds(metric) and train.size <= MOST_ROWS:
        for rung in (FLOAT_SCREEN, BYTE_SCREEN, TREE):
            strategy = rung if is_promising(rung, demand, stats) else strategy
    if strategy == SCAN:
        check_values(train, "X_train")
    encoding, size = (
        encoding_for(strategy, metric, train, stats),
        0 if strategy == SCAN else train.size,
    )
    chunk = prepare_chunk(strategy, encoding, train, 0, size, available_threads())
    return Prepared(strategy, chunk, eligible_lanes(chunk.order, NO_LABELS))
