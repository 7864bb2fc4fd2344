"""Training rows made ready for one strategy: a chunk at a time, or once and for all in an Index."""

from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import Encoding, Scaling, plain_encoding, tile_for
from numbaknn._metrics.metric import NO_BOUND, KernelMetric, coordinate_count
from numbaknn._metrics.union import is_worth_merging
from numbaknn._rows.rows import SPARSE, Rows, padded, slice_rows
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
from numbaknn._search.sparse.inverted import Inverted, no_inverted
from numbaknn._search.sparse.route import inverted_for
from numbaknn._search.strategies import (
    BYTE_SCREEN,
    FLOAT_SCREEN,
    SCAN,
    SHORT_SCREEN,
    TREE,
    Strategy,
    uses_kd_order,
)
from numbaknn._search.tree.boxes import with_boxes
from numbaknn._search.tree.order import kd_order
from numbaknn._simd.contract import DOUBLES
from numbaknn._simd.targets import PANEL

_MANY_QUERIES, _TYPICAL_K = 10**9, 10


class Prepared(NamedTuple):
    """All the training rows as one chunk. It is empty if its strategy is SCAN."""

    chunk: Chunk
    eligible: Array
    planes: Planes  # Empty unless the rows read as bits.
    inverted: Inverted  # Empty unless they are sparse.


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
def _blank_encoding(metric: KernelMetric, train: Rows) -> Encoding:
    """It needs no rows to look at, and no other encoding takes more room for a query."""
    width = 1 if train.storage == SPARSE else coordinate_count(metric, train.width)
    tile = tile_for(DOUBLES, metric.traits.operation, width)
    return plain_encoding(metric, tile, width, np.zeros(padded(width)), Scaling(1.0, 1.0, 1.0))


@driver
def plan_for(metric: KernelMetric, train: Rows) -> tuple[Strategy, Encoding]:
    """The strategy that serves single queries best. The same rows always get the same plan."""
    strategy = SCAN
    is_screened = metric.traits.bound != NO_BOUND and not is_worth_merging(metric, train)
    if is_screened and 0 < train.size <= MOST_ROWS:
        demand, stats = Demand(metric, train, _MANY_QUERIES, _TYPICAL_K), first_look(metric, train)
        for rung in (FLOAT_SCREEN, SHORT_SCREEN, BYTE_SCREEN, TREE):
            strategy = rung if is_promising(rung, demand, stats) else strategy
        if strategy != SCAN:
            return strategy, encoding_for(strategy, metric, train, stats)
    return SCAN, _blank_encoding(metric, train)


@driver
def unprepared(metric: KernelMetric, train: Rows) -> Prepared:
    """What stands in for the prepared form of rows that have none."""
    return prepare(metric, slice_rows(train, 0, 0), None)


def without_lanes(prepared: Prepared, lanes: Array) -> Prepared:
    """The same form, in which some lanes are no longer eligible."""
    eligible = prepared.eligible.copy()
    np.bitwise_and.at(eligible, lanes // PANEL, ~(np.int64(1) << lanes % PANEL))
    return prepared._replace(eligible=eligible)


@driver
def prepare(metric: KernelMetric, train: Rows, is_sparse: bool | None = True) -> Prepared:
    """Check the rows, and encode them by their plan. `is_sparse` is from `sparse_or_none`."""
    strategy, encoding = plan_for(metric, train)
    if strategy == SCAN:
        check_values(train, "X_train", metric.traits.domain)
    size = 0 if strategy == SCAN else train.size
    chunk = prepare_chunk(strategy, encoding, train, 0, size, available_threads())
    eligible, planes = eligible_lanes(chunk.order, NO_LABELS), planes_for(metric, train)
    if is_sparse is None:
        return Prepared(chunk, eligible, planes, no_inverted())
    return Prepared(chunk, eligible, planes, inverted_for(metric, train))


@driver
def planes_in(prepared: Prepared | None) -> Planes:
    if prepared is None:
        return no_planes()
    return prepared.planes


@driver
def inverted_in(prepared: Prepared | None) -> Inverted:
    if prepared is None:
        return no_inverted()
    return prepared.inverted
