"""A search as the user asked for it, and as the strategies carry it out."""

from typing import NamedTuple

from numbaknn._encoding.codes import LEADING
from numbaknn._encoding.sample import STATS_ROWS
from numbaknn._metrics.metric import KernelMetric, coordinate_count
from numbaknn._rows.rows import Rows, padded
from numbaknn._runtime.jit import driver
from numbaknn._runtime.progress import Bar, open_bar
from numbaknn._search.collect.collector import Collector
from numbaknn._search.collect.filters import Filters
from numbaknn._search.planner import Demand, screens_pay
from numbaknn._search.problem import Problem
from numbaknn._search.tree.order import WIDEST_TREE, ordering_bytes


class Request(NamedTuple):
    """A search as the user asked for it."""

    metric: KernelMetric
    queries: Rows
    train: Rows
    filters: Filters
    budget: int
    progress: bool
    is_sparse: bool | None  # Of the training rows, from `sparse_or_none`.


class Call(NamedTuple):
    """What stays the same throughout a search.

    A quarter of the budget is for lists of queries, a quarter for the workers, and half for one
    chunk of training rows.
    """

    problem: Problem
    budget: int
    bar: Bar


@driver
def open_call(request: Request, collector: Collector, budget: int) -> Call:
    problem = Problem(request.metric, request.queries, request.train, request.filters, collector)
    return Call(problem, budget, open_bar(request.progress))


@driver
def queries_at_once(call: Call) -> int:
    width = coordinate_count(call.problem.metric, call.problem.train.width)
    return max(
        1,
        call.budget
        // 4
        // (32 + ordering_bytes(max(width if width <= WIDEST_TREE else 0, LEADING))),
    )


@driver
def demand_of(call: Call, queries: int) -> Demand:
    return Demand(call.problem.metric, call.problem.train, queries, call.problem.collector.k)


@driver
def may_encode_rows(call: Call, queries: int) -> bool:
    """Whether this many queries are worth encoding the training rows for, and a sample fits."""
    width = coordinate_count(call.problem.metric, call.problem.train.width)
    has_room = 8 * STATS_ROWS * padded(width) <= call.budget // 4
    return has_room and screens_pay(demand_of(call, queries))
