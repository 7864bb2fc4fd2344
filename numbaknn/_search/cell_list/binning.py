"""Sort rows by their bin."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import KernelMetric
from numbaknn._rows.rows import Rows, prefetch_row
from numbaknn._runtime.jit import driver, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div
from numbaknn._runtime.pointers import stack_buffer, view
from numbaknn._search.cell_list.counting import sort_by_key
from numbaknn._search.cell_list.lattice import (
    AXES,
    Lattice,
    bin_count,
    bin_of,
    read_position,
    wrapping_error,
)
from numbaknn._search.collect.filters import NO_LABELS, RowLabels, passes_mask
from numbaknn._search.problem import Problem
from numbaknn._simd.costs import LOCATE_ROW
from numbaknn._simd.widen import LANES

BYTES_PER_ROW = 8 * AXES + 4 + 8 + 1  # Its position, its number, two bins and a little to spare.
ROWS_AHEAD = 8
_ROWS_PER_ITEM = 4096


class Bins(NamedTuple):
    """The training rows. Bin b holds the places from `starts[b]` to `starts[b + 1]`."""

    lattice: Lattice
    starts: Array
    order: Array  # The row at each place. Those that the mask excludes come last, in no bin.
    positions: Array  # By axis, and then by place. This and `order` have a vector to spare.
    error: float  # Of any position, as a length.


class _Keying(NamedTuple):
    metric: KernelMetric
    rows: Rows
    chosen: Array  # Empty for all the rows.
    mask: RowLabels
    lattice: Lattice
    keys: Array


class _Copying(NamedTuple):
    metric: KernelMetric
    rows: Rows
    chosen: Array
    order: Array  # Places in `chosen`, which become rows.
    positions: Array
    errors: Array  # The greatest in each item.


@kernel
def _find_keys(job: _Keying, item: int, worker: int) -> int:
    position = view(stack_buffer(LANES), (LANES,), np.float64)
    for place in range(item * _ROWS_PER_ITEM, min((item + 1) * _ROWS_PER_ITEM, job.keys.size)):
        row = job.chosen[place] if job.chosen.size else place
        if place + ROWS_AHEAD < job.chosen.size:
            prefetch_row(job.rows, job.chosen[place + ROWS_AHEAD])
        error = read_position(job.metric, job.rows, row, position)
        is_binned = passes_mask(job.mask, row) and error < math.inf
        job.keys[place] = bin_of(job.lattice, position) if is_binned else bin_count(job.lattice)
    return 0


@driver
def _work_for(rows: int) -> Work:
    cycles = LOCATE_ROW * rows
    return Work(ceil_div(rows, _ROWS_PER_ITEM), threads_for(cycles), cycles, 0)


@driver
def _sorted(
    metric: KernelMetric, rows: Rows, chosen: Array, mask: RowLabels, lattice: Lattice
) -> tuple[Array, Array]:
    size = chosen.size or rows.size
    job = _Keying(metric, rows, chosen, mask, lattice, allocate((size,), np.int32))
    run(_find_keys, job, _work_for(size), None)
    return sort_by_key(job.keys, bin_count(lattice) + 1)


@kernel
def _copy_positions(job: _Copying, item: int, worker: int) -> int:
    position, most = view(stack_buffer(LANES), (LANES,), np.float64), 0.0
    first, stop = item * _ROWS_PER_ITEM, min((item + 1) * _ROWS_PER_ITEM, job.order.size - LANES)
    for place in range(first, stop if job.chosen.size else 0):
        job.order[place] = job.chosen[job.order[place]]
    for place in range(first, stop):
        prefetch_row(job.rows, job.order[min(place + ROWS_AHEAD, stop - 1)])
        error = read_position(job.metric, job.rows, job.order[place], position)
        most = max(most, error if error < math.inf else math.inf)
        for axis in range(AXES):
            job.positions[axis, place] = position[axis]
    job.errors[item] = most
    return 0


@driver
def bin_rows(problem: Problem, lattice: Lattice, chosen: Array) -> Bins:
    """With none chosen, bin all. The error is infinite for a bad value or an overflow."""
    metric, train = problem.metric, problem.train
    starts, order = _sorted(metric, train, chosen, problem.filters.mask, lattice)
    positions, work = allocate((AXES, order.size), np.float64), _work_for(order.size - LANES)
    job = _Copying(metric, train, chosen, order, positions, allocate((work.items,), np.float64))
    run(_copy_positions, job, work, None)
    return Bins(
        lattice, starts, order, positions, float(job.errors.max()) + wrapping_error(lattice)
    )


@driver
def order_queries(problem: Problem, lattice: Lattice, pending: Array) -> Array:
    """Places in `pending`, by bin, so that one query finds the last one's rows in the cache."""
    return _sorted(problem.metric, problem.queries, pending, NO_LABELS, lattice)[1]
