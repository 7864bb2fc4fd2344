"""A search as the user asked for it, and as the strategies carry it out."""

from typing import NamedTuple

from numbaknn._metrics.metric import Metric, coordinate_count
from numbaknn._rows.rows import Rows
from numbaknn._runtime.jit import driver
from numbaknn._runtime.progress import Bar, open_bar
from numbaknn._search.collect.collector import Collector
from numbaknn._search.collect.filters import Filters
from numbaknn._search.planner import WIDEST_TREE, Demand
from numbaknn._search.problem import Problem
from numbaknn._search.tree.order import ordering_bytes


class Request(NamedTuple):
    """A search as the user asked for it."""

    metric: Metric
    queries: Rows
    train: Rows
    filters: Filters
    budget: int
    progress: bool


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
    width = min(coordinate_count(call.problem.metric, call.problem.train.width), WIDEST_TREE)
    return max(1, call.budget // 4 // (32 + ordering_bytes(width)))


@driver
def demand_of(call: Call, queries: int) -> Demand:
    return Demand(call.problem.metric, call.problem.train, queries, call.problem.collector.k)
