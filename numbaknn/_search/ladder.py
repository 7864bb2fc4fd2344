"""Take queries down the ladder of strategies, until each is served."""

import numpy as np

from numbaknn._encoding.sample import SampleStats
from numbaknn._runtime.jit import driver
from numbaknn._runtime.memory import Array
from numbaknn._runtime.progress import close_bar
from numbaknn._search import planner
from numbaknn._search.bits.route import search_bits
from numbaknn._search.collect.collector import Collector
from numbaknn._search.graph import serve_as_graph
from numbaknn._search.members import members_of
from numbaknn._search.passes import screen_afresh, screen_prepared
from numbaknn._search.prepared import Prepared, inverted_in, planes_in
from numbaknn._search.regional import serve_by_regions
from numbaknn._search.report import count_served
from numbaknn._search.request import (
    Call,
    Request,
    demand_of,
    may_encode_rows,
    open_call,
    queries_at_once,
)
from numbaknn._search.scan import scan
from numbaknn._search.sparse.route import search_sparse
from numbaknn._search.strategies import LADDER, TREE, Strategy, is_allowed
from numbaknn._search.stream.route import try_streaming
from numbaknn._search.tree.regions import NOWHERE


@driver
def _is_prepared_for(prepared: Prepared | None, strategy: Strategy) -> bool:
    if prepared is None:
        return False
    return prepared.chunk.strategy == strategy and is_allowed(strategy)


@driver
def serve(call: Call, prepared: Prepared | None, pending: Array) -> None:
    """Take some queries, no more than `queries_at_once`, down the ladder."""
    if call.problem.metric.traits.fraction and search_bits(call, planes_in(prepared), pending):
        return
    is_untried, pending = try_streaming(call, prepared is not None, pending)
    if pending.size == 0:
        return
    # Taken when first needed.
    stats = SampleStats(call.problem.metric, np.empty(0), 1.0, 1.0, 1.0, 1.0, False, 1.0)
    may_encode = may_encode_rows(call, pending.size)
    for strategy in LADDER:
        before = pending.size
        if _is_prepared_for(prepared, strategy):
            pending = screen_prepared(call, prepared, pending)
        elif may_encode:
            if stats.centre.size == 0:
                stats = planner.first_look(call.problem.metric, call.problem.train)
            if planner.is_promising(strategy, demand_of(call, pending.size), stats):
                pending = screen_afresh(call, strategy, stats, pending)
        count_served(strategy, before - pending.size)
        if 0 < pending.size < before and is_untried:  # So few may now be left that it pays.
            is_untried, pending = try_streaming(call, prepared is not None, pending)
        if pending.size == 0:
            return
        if pending.size < before:
            may_encode = may_encode_rows(call, pending.size)
    scan(call.problem, pending, call.budget - call.budget // 4, call.bar)


@driver
def serve_the_rest(call: Call, prepared: Prepared | None, labels: Array) -> int:
    """Serve the queries that are labelled NOWHERE, and count the others."""
    call, served = Call(call.problem, call.budget - labels.size, call.bar), labels.size
    pending = members_of(labels, NOWHERE, 0, queries_at_once(call))
    while pending.size:
        served, start = served - pending.size, pending[-1] + 1
        serve(call, prepared, pending)
        pending = members_of(labels, NOWHERE, start, queries_at_once(call))
    return served


@driver
def serve_all(call: Call, prepared: Prepared | None) -> None:
    """Two strategies take all the queries at once, and leave only some for the ladder."""
    queries, step = call.problem.queries.size, queries_at_once(call)
    strategy, labels = serve_as_graph(call)
    if labels.size == 0 and not _is_prepared_for(prepared, TREE):
        strategy, labels = serve_by_regions(call)
    if labels.size:
        count_served(strategy, serve_the_rest(call, prepared, labels))
        return
    for first in range(0, queries, step):
        serve(call, prepared, np.arange(first, min(first + step, queries)))


@driver
def serve_sparse(call: Call, prepared: Prepared | None, is_sparse: bool | None) -> bool:
    """Serve all the queries by the nonzeros of the training rows, or return False."""
    if is_sparse is None:
        return False
    return search_sparse(call, inverted_in(prepared))


@driver
def search(request: Request, prepared: Prepared | None, collector: Collector, budget: int) -> None:
    """Fill the collector. The queries' values have been checked."""
    call = open_call(request, collector, budget)
    if not serve_sparse(call, prepared, request.is_sparse):
        serve_all(call, prepared)
    close_bar(call.bar)
