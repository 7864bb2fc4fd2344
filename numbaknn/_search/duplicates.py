"""The groups of rows that chains of close pairs link.

A copy of a row has that row's neighbours, so copies are found by a hash and set aside before the
search. Otherwise a million equal rows would make half a million million pairs. A copy then joins
the group of its first row, if that row is in any pair at all.

Rows that are close but unequal are not compared once they are known to be linked, and `crowds`
links large masses of them beforehand.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._matrix.sparse import measure_sparse_pairs
from numbaknn._metrics.metric import KernelMetric, read_point, reference_distance
from numbaknn._rows.equality import are_copies, hash_row
from numbaknn._rows.nonzeros import extent_of
from numbaknn._rows.rows import Rows, padded
from numbaknn._runtime.jit import driver, entry_kernel, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, address_of, allocate, ceil_div, check_budget, keep_alive
from numbaknn._runtime.pointers import address_in
from numbaknn._runtime.progress import close_bar
from numbaknn._search.cell_list.route import fits_bins
from numbaknn._search.collect.collector import ALL_ROWS, LINKED, Tally, radius_collector
from numbaknn._search.collect.filters import NO_LABELS, Filters, RowLabels, may_match, passes_mask
from numbaknn._search.collect.links import compare_and_swap, root_of
from numbaknn._search.crowds import gather_crowds
from numbaknn._search.ladder import serve_the_rest
from numbaknn._search.members import next_labelled
from numbaknn._search.problem import Problem
from numbaknn._search.radius import new_pairs, reach_for
from numbaknn._search.request import Request, open_call
from numbaknn._search.sparse.route import follows_nonzeros
from numbaknn._search.within import search_within
from numbaknn._simd.costs import HASH_ROW

_VALUES_PER_ITEM = 1 << 16
_EMPTY = -1

# A row's standing, which serves as the search's mask. A row that is _PAIRED is in some pair.
_SET_ASIDE, _SEARCHED, _PAIRED = range(3)
_FIRST_SHARD = 3  # Until then it is this plus a part of its hash, which tells who looks it up.
_MOST_SHARDS, _CYCLES_PER_SHARD = 128, 2e8


class _Job(NamedTuple):
    metric: KernelMetric
    rows: Rows
    filters: Filters
    radius: float
    step: int
    shards: int
    points: Array  # Room for two, for each worker.
    table: Array  # Open addressing. A slot holds a hash, with a first row in its low bits.
    parents: Array  # Each row's hash, and then its first row if it is set aside, or else itself.
    standing: Array
    own_distances: Array  # Of sparse rows, each from itself. Otherwise they are measured as needed.


@kernel
def _hash_rows(job: _Job, item: int, worker: int) -> int:
    for row in range(item * job.step, min((item + 1) * job.step, job.rows.size)):
        job.parents[row] = digest = hash_row(job.rows, row, job.points[worker, 0])
        job.standing[row] = _FIRST_SHARD + ((digest >> 32) * job.shards >> 31)
    return 0


@inline
def _first_copy(job: _Job, row: int, worker: int) -> int:
    """The first row that equals this one, which may be itself."""
    table, digest = job.table, job.parents[row]
    slot, tag = digest & table.size - 1, digest & -table.size
    while not compare_and_swap(address_in(table) + 8 * slot, _EMPTY, tag + row):
        first = table[slot] - tag
        if 0 <= first < table.size and are_copies(job.rows, row, first, job.points[worker]):
            return int(first)
        slot = slot + 1 & table.size - 1
    return row


@inline
def _is_near_itself(job: _Job, row: int, worker: int) -> bool:
    """Under some metrics, such as the inner product, even equal rows may be no pair."""
    if job.own_distances.size:
        return bool(job.own_distances[row] <= job.radius)
    point = job.points[worker, 0]
    read_point(job.metric, job.rows, row, point)
    return reference_distance(job.metric, point, point, job.rows.width) <= job.radius


@inline
def _standing_of_copy(job: _Job, row: int, first: int, worker: int) -> int:
    """With groups, one copy from another group stays, to pair with rows of the first's group."""
    if job.standing[first] == _PAIRED or not may_match(job.filters, row, first):
        return _SET_ASIDE
    if _is_near_itself(job, row, worker):
        job.standing[first] = _PAIRED
    return _SEARCHED if job.filters.groups.address else _SET_ASIDE


@kernel
def _set_copies_aside(job: _Job, item: int, worker: int) -> int:
    """Equal rows are in one shard, which takes them in order."""
    row = next_labelled(job.standing, _FIRST_SHARD + item, 0)
    while row < job.rows.size:
        standing, parent = _SET_ASIDE, row
        if passes_mask(job.filters.mask, row):
            first = _first_copy(job, row, worker)
            standing = _SEARCHED if first == row else _standing_of_copy(job, row, first, worker)
            parent = first if standing == _SET_ASIDE else row
        job.standing[row], job.parents[row] = standing, parent
        row = next_labelled(job.standing, _FIRST_SHARD + item, row + 1)
    return 0


@driver
def _room_for_rows(metric: KernelMetric, rows: Rows, is_sparse: bool | None) -> tuple[int, Array]:
    """The length of a buffer that a row is read into, and the job's `own_distances`."""
    if is_sparse is not None and metric.traits.sparse_lanes:
        return padded(extent_of(rows).longest + 1), measure_sparse_pairs(
            metric, rows, rows, ("X", "X")
        )
    return padded(rows.width), np.empty(0)


@driver
def _find_copies(request: Request, radius: float) -> tuple[Array, Array]:
    rows, slots = request.train, 2
    length, own_distances = _room_for_rows(request.metric, rows, request.is_sparse)
    while 4 * slots < 5 * rows.size:
        slots *= 2
    check_budget(request.budget, 16 * length)
    cycles = rows.size * (HASH_ROW + 4.0 * length)
    workers = min(threads_for(cycles), request.budget // (16 * length))
    job = _Job(
        request.metric,
        rows,
        request.filters,
        radius,
        max(1, _VALUES_PER_ITEM // length),
        min(_MOST_SHARDS, max(workers, int(cycles / _CYCLES_PER_SHARD))),
        allocate((workers, 2, length), np.float64),
        np.full(slots, _EMPTY, np.int64),
        allocate((rows.size,), np.int64),
        allocate((rows.size,), np.uint8),
        own_distances,
    )
    items = ceil_div(rows.size, job.step)
    run(_hash_rows, job, Work(items, workers, cycles, 0), None)
    run(_set_copies_aside, job, Work(job.shards, workers, cycles, 0), None)
    return job.parents, job.standing


@driver
def _may_gather(problem: Problem) -> bool:
    """Points have trees, which skip linked nodes. Wide sparse rows are never made dense."""
    metric, rows = problem.metric, problem.train
    return not (fits_bins(metric, rows.width) or follows_nonzeros(metric, rows))


@driver
def _link_pairs(request: Request, radii: Array, parents: Array) -> None:
    tally, budget = Tally(address_of(parents), 0, 0), request.budget
    collector = radius_collector(LINKED, new_pairs(0), reach_for(radii, ALL_ROWS), tally)
    problem = Problem(request.metric, request.train, request.train, request.filters, collector)
    labels = gather_crowds(problem, budget) if _may_gather(problem) else np.empty(0, np.uint8)
    if labels.size:
        call = open_call(request, collector, budget)
        serve_the_rest(call, None, labels)
        close_bar(call.bar)
    else:
        collector = radius_collector(LINKED, new_pairs(0), reach_for(radii, 1), tally)
        search_within(request, None, collector, budget)
    keep_alive(radii)


@entry_kernel
def _name_groups(parents: Array, standing: Array) -> None:
    """Give each row its root. Nothing has been linked to a row that was set aside."""
    for row in range(parents.size):
        if standing[row] != _SET_ASIDE and parents[row] != row:
            parents[row] = root = root_of(address_in(parents), row)
            standing[row] = standing[root] = _PAIRED
    for row in range(parents.size):
        if standing[row] == _SET_ASIDE:
            parents[row] = parents[parents[row]] if standing[parents[row]] == _PAIRED else row


@driver
def linked_groups(request: Request, radii: Array) -> Array:
    """For each row of one set, the least row that a chain of pairs links it to."""
    metric, rows, _, filters, budget, progress, is_sparse = request
    parents, standing = _find_copies(request, float(radii[0]))
    mask = NO_LABELS if standing.all() else RowLabels(address_of(standing), 1, 1)
    # Rows with one parent are linked already. So parents, even as they change, can serve as groups.
    groups = filters.groups if filters.groups.address else RowLabels(address_of(parents), 8, 8)
    searched = Filters(mask, groups, groups, filters.own_row)
    _link_pairs(Request(metric, rows, rows, searched, budget, progress, is_sparse), radii, parents)
    _name_groups(parents, standing)
    return parents
