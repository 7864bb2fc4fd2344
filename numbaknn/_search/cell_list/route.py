"""Decide whether a cell list suits a search, and run it."""

import math

import numpy as np

from numbaknn._metrics.metric import NO_BOUND, KernelMetric
from numbaknn._runtime.arenas import allocate_arenas
from numbaknn._runtime.jit import driver
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, ceil_div
from numbaknn._runtime.progress import expect
from numbaknn._search.cell_list.binning import BYTES_PER_ROW, bin_rows, order_queries
from numbaknn._search.cell_list.lattice import AXES, axes_of, lattice_for
from numbaknn._search.cell_list.visit import RECHECKED, SCREENED, Visit, visit_arena, visit_item
from numbaknn._search.collect.collector import keeps_nearest
from numbaknn._search.report import count_pairs
from numbaknn._search.request import Call
from numbaknn._search.strategies import CELL_LIST, is_allowed, is_planned
from numbaknn._simd.contract import PRODUCT
from numbaknn._simd.costs import BIN_QUERY

_PAIRS_PER_ITEM = 1 << 27  # At worst. Ctrl-C waits for a whole item.
_MOST_PER_ITEM = 512
_BUDGET_PER_QUERY = 96  # So that the lists of queries take under a quarter.
_LEAST_PAIRS, _LEAST_QUERIES = 1 << 17, 24  # With fewer, the direct scan is as fast.
_MOST_ROWS = 1 << 29  # Rows and bins are numbered in int32.


@driver
def _room_for_workers(call: Call, rows: int) -> int:
    """A quarter of the budget is for the lists of queries."""
    return call.budget * 3 // 4 - BYTES_PER_ROW * rows


@driver
def bin_capacity(call: Call) -> int:
    """The most rows that can be listed and then binned, with room for several workers."""
    return max(0, (call.budget * 5 // 8 - visit_arena()) // (BYTES_PER_ROW + 8))


@driver
def queries_per_visit(call: Call) -> int:
    return max(1, call.budget // _BUDGET_PER_QUERY)


@driver
def fits_bins(metric: KernelMetric, width: int) -> bool:
    has_lengths = metric.traits.bound != NO_BOUND and metric.traits.operation != PRODUCT
    return has_lengths and axes_of(metric, width) <= AXES


@driver
def bins_pay(call: Call, is_prepared: bool) -> bool:
    """Whether a cell list suits a search, if memory allows."""
    metric, queries, train = call.problem.metric, call.problem.queries.size, call.problem.train
    if not (fits_bins(metric, train.width) and 0 < train.size <= _MOST_ROWS):
        return False
    least = max(_LEAST_QUERIES, _LEAST_PAIRS // train.size, train.size // 16 if is_prepared else 0)
    is_wanted = queries >= least if is_planned() else is_allowed(CELL_LIST)
    return is_wanted and not keeps_nearest(call.problem.collector)


@driver
def suits_cell_list(call: Call, is_prepared: bool) -> bool:
    """Whether one cell list should hold all the rows."""
    return (
        bins_pay(call, is_prepared)
        and _room_for_workers(call, call.problem.train.size) >= visit_arena()
    )


@driver
def serve_from_bins(call: Call, chosen: Array, pending: Array) -> Array:
    """Offer some queries the chosen rows, or else all. Return those whom bins did not help."""
    problem, size = call.problem, chosen.size or call.problem.train.size
    lattice = lattice_for(problem, chosen, pending)
    is_one_set = problem.queries == problem.train and pending.size == size and chosen.size == 0
    order = np.empty(0, np.int32) if is_one_set else order_queries(problem, lattice, pending)
    bins, cycles = bin_rows(problem, lattice, chosen), BIN_QUERY * pending.size
    if not bins.error < math.inf:
        return pending
    workers = min(threads_for(cycles), _room_for_workers(call, size) // visit_arena())
    job = Visit(
        problem,
        bins,
        pending,
        bins.order if is_one_set else order,
        np.zeros(pending.size, np.bool_),
        max(1, min(_MOST_PER_ITEM, _PAIRS_PER_ITEM // size, pending.size // workers // 4)),
        np.zeros((workers, 2), np.int64),
        np.zeros(2, np.int64),
        allocate_arenas(workers, visit_arena()),
    )
    work = Work(ceil_div(pending.size, job.step), workers, cycles, pending.size * size)
    expect(call.bar, work.pairs)
    run(visit_item, job, work, call.bar)
    count_pairs(job.pair_counts[SCREENED], job.pair_counts[RECHECKED])
    return pending[job.has_left]
