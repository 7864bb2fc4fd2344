"""The reference distance from each row of one table to the same row of another."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._matrix.sparse import measure_sparse_pairs
from numbaknn._metrics.metric import KernelMetric, read_point, reference_cycles, reference_distance
from numbaknn._rows.rows import Rows, padded
from numbaknn._rows.values import check_values
from numbaknn._runtime.arenas import allocate_arenas
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import DEFAULT_MEMORY, Array, allocate, ceil_div
from numbaknn._runtime.pointers import address_in, view
from numbaknn._simd.costs import PAIRED_ROW

_CYCLES_PER_ITEM = 1e5


class _Job(NamedTuple):
    metric: KernelMetric
    xs: Rows
    ys: Rows
    step: int
    arenas: Array  # Room for two points.
    out: Array


@kernel
def _measure_item(job: _Job, item: int, worker: int) -> int:
    points = view(address_in(job.arenas[worker]), (2, padded(job.xs.width)), np.float64)
    x, y = points[0], points[1]
    for row in range(item * job.step, min((item + 1) * job.step, job.out.size)):
        if not (read_point(job.metric, job.xs, row, x) and read_point(job.metric, job.ys, row, y)):
            return 1
        job.out[row] = reference_distance(job.metric, x, y, job.xs.width)
        if math.isnan(job.out[row]):
            return 1
    return 0


@driver
def measure_paired(metric: KernelMetric, xs: Rows, ys: Rows, is_sparse: bool | None) -> Array:
    if is_sparse is not None and metric.traits.sparse_lanes:
        return measure_sparse_pairs(metric, xs, ys, ("X", "Y"))
    each, length = PAIRED_ROW + xs.width + reference_cycles(metric, xs.width), padded(xs.width)
    workers = max(1, min(threads_for(each * xs.size), DEFAULT_MEMORY // (16 * length)))
    arenas, out = allocate_arenas(workers, 16 * length), allocate((xs.size,), np.float64)
    job = _Job(metric, xs, ys, int(_CYCLES_PER_ITEM / each) + 1, arenas, out)
    work = Work(ceil_div(xs.size, job.step), workers, each * xs.size, 0)
    if not run(_measure_item, job, work, None):
        check_values(xs, "X", metric.traits.domain)
        check_values(ys, "Y", metric.traits.domain)
        raise InputError("metric raised an error or returned NaN for a pair of rows")
    return out
