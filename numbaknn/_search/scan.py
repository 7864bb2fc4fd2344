"""The direct scan: the reference distance to every row. It takes any metric and any data."""

from typing import NamedTuple

import numpy as np

from numbaknn._metrics import read_point, reference_distance
from numbaknn._rows import padded, refuse_values
from numbaknn._runtime.grid import Grid, locate, lock_for
from numbaknn._runtime.jit import driver, kernel
from numbaknn._runtime.launch import run
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, view
from numbaknn._runtime.progress import Bar, expect
from numbaknn._search.collector import cutoff, offer
from numbaknn._search.filters import is_offered, may_match
from numbaknn._search.problem import Problem
from numbaknn._sweep import plan_sweep


class Scan(NamedTuple):
    """The job of one direct scan."""

    problem: Problem
    pending: Array  # The queries to serve.
    grid: Grid
    lock: Array
    arenas: Array


@kernel
def scan_item(job: Scan, item: int, worker: int) -> int:
    problem, width = job.problem, job.problem.train.width
    metric, collector, lock = problem.metric, problem.collector, lock_for(job.grid, job.lock)
    places, rows = locate(job.grid, item, job.pending.size, problem.train.size)
    points = view(address_in(job.arenas[worker]), (len(places) + 1, padded(width)), np.float64)
    point = points[len(places)]
    for place in places:
        read_point(metric, problem.queries, job.pending[place], points[place - places.start])
    for row in rows:
        if not read_point(metric, problem.train, row, point):
            return 1
        if not is_offered(problem.filters, row):
            continue
        for place in places:
            query = job.pending[place]
            if may_match(problem.filters, query, row):
                distance = reference_distance(metric, points[place - places.start], point, width)
                if distance <= cutoff(collector, query):
                    offer(collector, query, row, distance, lock)
                elif distance != distance:
                    return 1
    return 0


@driver
def scan(problem: Problem, pending: Array, budget: int, bar: Bar) -> None:
    """Offer every training row to each pending query."""
    sweep = plan_sweep(problem.metric, pending.size, problem.train, budget)
    job = Scan(problem, pending, sweep.grid, np.zeros(1, np.int64), sweep.arenas)
    expect(bar, sweep.work.pairs)
    if not run(scan_item, job, sweep.work, bar):
        refuse_values(problem.queries, problem.train)
