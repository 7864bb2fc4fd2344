"""Serve a graph of wide rows, by the symmetric screen where that is best."""

import numpy as np

from numbaknn._encoding.codes import Encoding, projects, tile_for
from numbaknn._metrics.metric import BOTH_BOUNDS
from numbaknn._runtime.jit import driver, entry_kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import refer
from numbaknn._search import planner
from numbaknn._search.collect.collector import Collector, keeps_nearest, retract
from numbaknn._search.passes import screen_chunks, try_projecting
from numbaknn._search.request import Call, demand_of, may_encode_rows, queries_at_once
from numbaknn._search.screen.chunk import MOST_ROWS
from numbaknn._search.screen.copies import has_many_copies
from numbaknn._search.strategies import (
    BYTE_SCREEN,
    PROJECTION,
    SHORT_SCREEN,
    SYMMETRIC,
    TREE,
    Strategy,
    is_allowed,
    is_planned,
)
from numbaknn._search.symmetric import GRAIN, screen_symmetrically, section_size
from numbaknn._search.tree.regions import NOWHERE
from numbaknn._simd.contract import BYTES, PRODUCT, SQUARED_GAP
from numbaknn._simd.costs import COSTS, GRAPH_NEIGHBOR, pair_cycles
from numbaknn._simd.targets import PANEL

_LEAST_ROWS = 16 * GRAIN  # In a section.
_FEW_PAIRS = 0.5  # Where boxes leave a smaller share, each row does better to take its own way.


@driver
def _is_plain_graph(call: Call) -> bool:
    problem, rows, traits = call.problem, call.problem.train, call.problem.metric.traits
    if not (problem.queries == rows and keeps_nearest(problem.collector) and is_allowed(SYMMETRIC)):
        return False
    has_bounds = traits.bound == BOTH_BOUNDS and traits.operation == SQUARED_GAP
    if not has_bounds or problem.filters.mask.address or not 0 < rows.size <= MOST_ROWS:
        return False
    # Half the tiles are saved, but each of the others has its sums tested twice.
    each_pair = pair_cycles(tile_for(BYTES, PRODUCT, rows.width))
    saved = rows.size * (each_pair / 2 - COSTS.panel / PANEL)
    return not is_planned() or saved > GRAPH_NEIGHBOR * (problem.collector.k + 5)


@entry_kernel
def _recall(collector: Collector, labels: Array) -> None:
    for query in range(labels.size):
        if labels[query]:
            labels[query] = NOWHERE
            retract(refer(collector), query, labels.size)


@driver
def _both_ways(call: Call, strategy: Strategy, encoding: Encoding) -> Array:
    most = section_size(call, encoding)
    if most < (_LEAST_ROWS if is_planned() else 1):
        return np.empty(0, np.uint8)
    labels = screen_symmetrically(call, strategy, encoding, most).view(np.uint8)
    _recall(call.problem.collector, labels)
    return labels


@driver
def _one_way(call: Call, projection: Encoding) -> Array:
    labels = np.zeros(call.problem.train.size, np.uint8)
    call = Call(call.problem, call.budget - labels.size, call.bar)
    for first in range(0, labels.size, queries_at_once(call)):
        pending = np.arange(first, min(first + queries_at_once(call), labels.size))
        labels[screen_chunks(call, PROJECTION, projection, pending)] = NOWHERE
    return labels


@driver
def serve_as_graph(call: Call) -> tuple[Strategy, Array]:
    """The strategy, and for each query NOWHERE if it is still to be served.

    The labels are empty if this is no such graph.
    """
    problem, size, unserved = call.problem, call.problem.train.size, np.empty(0, np.uint8)
    if not (_is_plain_graph(call) and may_encode_rows(call, size)):
        return SYMMETRIC, unserved
    stats, demand = planner.first_look(problem.metric, problem.train), demand_of(call, size)
    if is_planned() and (
        planner.is_promising(TREE, demand, stats) or has_many_copies(problem.metric, problem.train)
    ):
        return SYMMETRIC, unserved
    if planner.is_promising(PROJECTION, demand, stats):
        encoding, tested = try_projecting(call, stats, size, 0)
        if tested < _FEW_PAIRS and is_planned():
            return PROJECTION, _one_way(call, encoding)
        if projects(encoding):
            return SYMMETRIC, _both_ways(call, PROJECTION, encoding)
    for strategy in BYTE_SCREEN, SHORT_SCREEN:
        if planner.is_promising(strategy, demand, stats):
            encoding = planner.encoding_for(strategy, problem.metric, problem.train, stats)
            return SYMMETRIC, _both_ways(call, strategy, encoding)
    return SYMMETRIC, unserved
