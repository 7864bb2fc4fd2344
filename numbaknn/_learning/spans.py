"""Divide the queries of a vote among threads."""

from typing import NamedTuple

from numbaknn._runtime.jit import driver, inline
from numbaknn._runtime.launch import Work, threads_for
from numbaknn._runtime.memory import Array, ceil_div

_BALLOTS_PER_ITEM = 4096


class Spans(NamedTuple):
    """Each item of a launch takes `step` consecutive queries."""

    num_queries: int
    step: int


@driver
def divide_queries(indptr: Array, cycles_per_ballot: int) -> tuple[Spans, Work]:
    num_queries, num_ballots = len(indptr) - 1, int(indptr[-1])
    step = max(1, _BALLOTS_PER_ITEM * num_queries // (num_ballots + num_queries + 1))
    items, cycles = ceil_div(num_queries, step), float(cycles_per_ballot * num_ballots)
    return Spans(num_queries, step), Work(items, min(threads_for(cycles), items), cycles, 0)


@inline
def queries_of(spans: Spans, item: int) -> range:
    return range(item * spans.step, min((item + 1) * spans.step, spans.num_queries))
