"""Decide whether a search is a graph that the symmetric screen serves best."""

import numpy as np

from numbaknn._encoding.codes import projects, tile_for
from numbaknn._encoding.sample import SampleStats
from numbaknn._metrics.metric import BOTH_BOUNDS
from numbaknn._runtime.jit import driver, entry_kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import refer
from numbaknn._search import planner
from numbaknn._search.collect.collector import Collector, keeps_nearest, retract
from numbaknn._search.passes import projected_encoding
from numbaknn._search.request import Call, demand_of, may_encode_rows
from numbaknn._search.screen.chunk import MOST_ROWS
from numbaknn._search.screen.copies import has_many_copies
from numbaknn._search.strategies import (
    BYTE_SCREEN,
    PROJECTION,
    SHORT_SCREEN,
    SYMMETRIC,
    TREE,
    is_allowed,
    is_planned,
)
from numbaknn._search.symmetric import GRAIN, screen_symmetrically, section_size
from numbaknn._search.tree.regions import NOWHERE
from numbaknn._simd.contract import BYTES, PRODUCT, SQUARED_GAP
from numbaknn._simd.costs import COSTS, GRAPH_NEIGHBOR, pair_cycles
from numbaknn._simd.targets import PANEL

_LEAST_ROWS = 16 * GRAIN  # In a section.
_SYMMETRIC_SHARE = 0.6  # Of the time of a screen that computes each pair twice.


@driver
def _is_plain_graph(call: Call) -> bool:
    problem, rows, traits = call.problem, call.problem.train, call.problem.metric.traits
    if not (problem.queries == rows and keeps_nearest(problem.collector) and is_allowed(SYMMETRIC)):
        return False
    has_bounds = traits.bound == BOTH_BOUNDS and traits.operation == SQUARED_GAP
    if not has_bounds or problem.filters.mask.address or not 0 < rows.size <= MOST_ROWS:
        return False
    # Half the tiles are saved, but each of the others has its sums tested twice.
    saved = (
        rows.size
        * (pair_cycles(tile_for(BYTES, PRODUCT, rows.width)) - 2 * COSTS.panel / PANEL)
        / 2
    )
    return not is_planned() or saved > GRAPH_NEIGHBOR * (problem.collector.k + 5)


@driver
def _has_better_way(call: Call, stats: SampleStats) -> bool:
    problem, demand = call.problem, demand_of(call, call.problem.train.size)
    if planner.is_promising(TREE, demand, stats) or has_many_copies(problem.metric, problem.train):
        return True
    if not planner.is_promising(PROJECTION, demand, stats):
        return False
    return projects(projected_encoding(call, stats, demand.queries, 0, _SYMMETRIC_SHARE))


@entry_kernel
def _recall(collector: Collector, labels: Array) -> None:
    for query in range(labels.size):
        if labels[query]:
            labels[query] = NOWHERE
            retract(refer(collector), query, labels.size)


@driver
def serve_as_graph(call: Call) -> Array:
    """For each query NOWHERE if it is still to be served. Empty if this is no such graph."""
    problem, unserved = call.problem, np.empty(0, np.uint8)
    if not (_is_plain_graph(call) and may_encode_rows(call, problem.train.size)):
        return unserved
    stats, demand = (
        planner.first_look(problem.metric, problem.train),
        demand_of(call, problem.train.size),
    )
    strategy = BYTE_SCREEN if planner.is_promising(BYTE_SCREEN, demand, stats) else SHORT_SCREEN
    if not planner.is_promising(strategy, demand, stats) or (
        is_planned() and _has_better_way(call, stats)
    ):
        return unserved
    encoding = planner.encoding_for(strategy, problem.metric, problem.train, stats)
    most = section_size(call, encoding)
    if most < (_LEAST_ROWS if is_planned() else 1):
        return unserved
    labels = screen_symmetrically(call, strategy, encoding, most).view(np.uint8)
    _recall(problem.collector, labels)
    return labels
