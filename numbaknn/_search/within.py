"""Fill a collector of the rows within a radius: by a cell list if it suits, else by the ladder."""

import numpy as np

from numbaknn._runtime.jit import driver, entry_kernel
from numbaknn._runtime.memory import Array, allocate
from numbaknn._runtime.pointers import refer
from numbaknn._runtime.progress import close_bar
from numbaknn._search.cell_list.route import queries_per_visit, serve_from_bins, suits_cell_list
from numbaknn._search.collect.collector import Collector, asks, wants_later_rows
from numbaknn._search.ladder import serve, serve_all, serve_sparse
from numbaknn._search.prepared import Prepared
from numbaknn._search.problem import Problem
from numbaknn._search.report import count_served
from numbaknn._search.request import Call, Request, open_call, queries_at_once
from numbaknn._search.strategies import CELL_LIST


@entry_kernel
def _list_queries(whole: Problem, first: int, pending: Array) -> int:
    problem, count = refer(whole), 0
    for query in range(first, first + pending.size):
        pending[count] = query
        count += asks(problem.filters, problem.collector.reach, query)
    return count


@driver
def _serve_in_steps(call: Call, prepared: Prepared | None, uses_bins: bool) -> None:
    queries, piece = call.problem.queries.size, queries_at_once(call)
    step = queries_per_visit(call) if uses_bins else piece
    for first in range(0, queries, step):
        pending = allocate((min(step, queries - first),), np.int64)
        pending = pending[: _list_queries(call.problem, first, pending)]
        if uses_bins and pending.size:
            listed, pending = pending.size, serve_from_bins(call, pending[:0], pending)
            count_served(CELL_LIST, listed - pending.size)
        size = max(1, piece * 3 // 4) if pending.size > piece else piece  # Leave room for these.
        for start in range(0, pending.size, size):
            serve(call, prepared, pending[start : start + size])


@driver
def _serve_dense(call: Call, prepared: Prepared | None) -> None:
    problem, uses_bins = call.problem, suits_cell_list(call, prepared is not None)
    if uses_bins or (wants_later_rows(problem.collector) and problem.filters.mask.address):
        _serve_in_steps(call, prepared, uses_bins)
    else:
        serve_all(call, prepared)


@driver
def search_within(
    request: Request, prepared: Prepared | None, collector: Collector, budget: int
) -> None:
    call = open_call(request, collector, budget)
    if not serve_sparse(call, prepared, request.is_sparse):
        _serve_dense(call, prepared)
    close_bar(call.bar)
