"""Find copies of rows, which a search can leave out.

No bound can tell copies apart, so each would otherwise need its reference distance. Among the k
nearest, a late copy is sure to lose its tie. In a count, one copy can stand for the others.

Each thread first takes a range of the rows, which thins out any mass of copies, and then the rows
that are left in one shard of the hashes. Rows that collide in a table wear each other's counts
down, so some copies may be missed, but a count is never too high.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import KernelMetric, read_point
from numbaknn._metrics.sums import largest_gap, sum_of_products
from numbaknn._rows.equality import are_copies, hash_row, mixed
from numbaknn._rows.nonzeros import extent_of
from numbaknn._rows.rows import SPARSE, Rows, padded, slice_rows
from numbaknn._runtime.jit import driver, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate
from numbaknn._search.collect.filters import (
    NO_LABELS,
    NOT_AMONG_ROWS,
    RowLabels,
    labels_from,
    passes_mask,
    read_label,
)
from numbaknn._search.members import next_labelled
from numbaknn._search.problem import Problem
from numbaknn._simd.costs import HASH_ROW

COPIES_BYTES = 6  # Temporary memory for each row.
_AMPLE_TABLE = 20  # Bytes for each row, with which few collide.
_SHARDS_FROM, _MOST_SHARDS = 4, 128  # With fewer threads, two passes would not pay.
_FIRST_SHARD = 2  # Between the passes, a row that is kept has this plus its shard.
_RUN = 4  # A sample takes runs of rows, since copies often stand together.
_MOST_SAMPLED, _SAMPLED_VALUES = 4096, 1 << 19  # One thread reads them.
FEWEST_SAMPLED_FROM = 2048  # Among fewer rows, even all the copies cost little.
_ROW, _HASH, _PAIRS, _SINGLES, _GROUP = range(5)  # An entry of the hash table.


class _Census(NamedTuple):
    metric: KernelMetric
    rows: Rows
    mask: RowLabels
    groups: RowLabels
    most: int  # A row is not needed by a query that may match this many earlier copies.
    stride: int  # From one run of rows to the next.
    weights: Array  # If there are any, those that `collect.weights` describes.


class _Job(NamedTuple):
    census: _Census
    kept: Array
    tables: Array  # One for each item.
    buffers: Array  # Three rows for each item.


@inline
def _is_needed(entry: Array, group: int, most: int) -> bool:
    """Whether some query may need one more copy, which is then counted.

    Copies are counted as pairs from two different groups, and singles that all share one group.
    Every query may match one of each pair, and a query of another group the singles too.
    """
    joins_singles = entry[_SINGLES] == 0 or entry[_GROUP] == group
    if entry[_PAIRS] + (entry[_SINGLES] if joins_singles else 0) >= most:
        return False
    if joins_singles:
        entry[_SINGLES], entry[_GROUP] = entry[_SINGLES] + 1, group
    else:
        entry[_PAIRS], entry[_SINGLES] = entry[_PAIRS] + 1, entry[_SINGLES] - 1
    return True


@inline
def _digest(census: _Census, row: int, buffers: Array) -> int:
    """A hash. Unless rows are weighed, it is that of the point, which stays in a buffer."""
    if census.weights.size:
        return hash_row(census.rows, row, buffers[0])
    read_point(census.metric, census.rows, row, buffers[0])
    return mixed(int(np.float64(sum_of_products(buffers[0], buffers[2], 1.0)).view(np.int64)))


@inline
def _group_of(census: _Census, row: int) -> int:
    return read_label(census.groups, row) if census.groups.address else 0


@inline
def _is_surplus(census: _Census, row: int, entry: Array, buffers: Array) -> bool:
    """For a row that has just been given an entry's hash."""
    first, group = entry[_ROW], _group_of(census, row)
    if census.weights.size == 0:
        read_point(census.metric, census.rows, first, buffers[1])
        return largest_gap(buffers[0], buffers[1]) == 0 and not _is_needed(
            entry, group, census.most
        )
    if not are_copies(census.rows, row, first, buffers):
        return False
    census.weights[first] += census.weights[row]
    census.weights[row] = ~first
    entry[_SINGLES] = min(entry[_SINGLES] + 1, census.most)
    return True


@kernel
def _enter(census: _Census, row: int, table: Array, buffers: Array) -> int:
    """Count a row, and return its hash, or -1 if it is surplus."""
    digest = _digest(census, row, buffers)
    entry = table[(digest & 0x7FFFFFFF) * len(table) >> 31]
    count = entry[_PAIRS] + entry[_SINGLES]
    if count and entry[_HASH] == digest:
        return -1 if _is_surplus(census, row, entry, buffers) else digest
    if count > 1:
        entry[_SINGLES if entry[_SINGLES] else _PAIRS] -= 1
    else:
        entry[_ROW], entry[_HASH], entry[_GROUP] = row, digest, _group_of(census, row)
        entry[_PAIRS], entry[_SINGLES] = 0, 1
    return digest


@inline
def _clear(table: Array) -> None:
    for slot in range(len(table)):
        table[slot, _PAIRS] = table[slot, _SINGLES] = 0


@kernel
def _thin_range(job: _Job, item: int, worker: int) -> int:
    census, kept, table, buffers = job.census, job.kept, job.tables[item], job.buffers[item]
    items = len(job.tables)
    _clear(table)
    for column in range(buffers.shape[1]):
        buffers[2, column] = 1 / (column + np.pi)
    for place in range(kept.size * item // items, kept.size * (item + 1) // items):
        row = place // _RUN * census.stride + place % _RUN
        if census.weights.size:
            census.weights[row] = 1
        digest = _enter(census, row, table, buffers) if passes_mask(census.mask, row) else -1
        shard = _FIRST_SHARD + ((digest >> 32) * items >> 31) if items > 1 else 1
        kept[place] = shard if digest >= 0 else 0
    return 0


@kernel
def _thin_shard(job: _Job, item: int, worker: int) -> int:
    kept, table = job.kept, job.tables[item]
    _clear(table)
    row = next_labelled(kept, _FIRST_SHARD + item, 0)
    while row < kept.size:
        kept[row] = _enter(job.census, row, table, job.buffers[item]) >= 0
        row = next_labelled(kept, _FIRST_SHARD + item, row + 1)
    return 0


@driver
def _take(census: _Census, size: int, room: int, threads: int) -> Array:
    """1 for each row that is kept. Only whole tables, not samples, can have several threads."""
    rows, kept = census.rows, allocate((size,), np.uint8)
    is_sparse = census.weights.size > 0 and rows.storage == SPARSE
    length = padded(extent_of(rows).longest + 1 if is_sparse else rows.width)
    items = min(threads, _MOST_SHARDS, room // 2 // (24 * length))
    # Rows are weighed only if many are copies, and so few are left for the second pass.
    items = max(items, 1) if items >= _SHARDS_FROM or census.weights.size else 1
    cycles = size * (HASH_ROW + length)
    slots = min(room // 80 if items > 1 else room // 40, 1 << 30) // items
    tables, buffers = (
        allocate((items, slots | 1, 5), np.int64),
        allocate((items, 3, length), np.float64),
    )
    job, work = _Job(census, kept, tables, buffers), Work(items, items, cycles, 0)
    run(_thin_range, job, work, None)
    if items > 1:
        run(_thin_shard, job, work, None)
    return kept


@driver
def _take_all(census: _Census, room: int) -> Array:
    size = census.rows.size
    room = min(room, size * (_AMPLE_TABLE if census.weights.size else COPIES_BYTES - 1))
    return _take(census, size, room, threads_for(size * (HASH_ROW + census.rows.width)))


@driver
def _share_of_copies(metric: KernelMetric, rows: Rows, weights: Array) -> float:
    if rows.size < FEWEST_SAMPLED_FROM:
        return 0.0
    affordable = max(_SAMPLED_VALUES // rows.width, _MOST_SAMPLED // 8)
    runs = min(rows.size // 16, _MOST_SAMPLED, affordable) // _RUN
    census = _Census(metric, rows, NO_LABELS, NO_LABELS, 2, rows.size // runs, weights)
    return 1 - np.count_nonzero(_take(census, runs * _RUN, 40 * runs * _RUN, 1)) / (runs * _RUN)


@driver
def has_many_copies(metric: KernelMetric, rows: Rows) -> bool:
    """Whether a sample holds some row three times."""
    return _share_of_copies(metric, rows, np.empty(0, np.int32)) > 0


@driver
def needed_rows(problem: Problem, first: int, size: int, room: int) -> Array:
    """For some training rows, 1 if they pass the mask and may be among a query's k nearest."""
    filters, rows = problem.filters, slice_rows(problem.train, first, first + size)
    mask, groups = labels_from(filters.mask, first), labels_from(filters.train_groups, first)
    most = problem.collector.k + (filters.own_row != NOT_AMONG_ROWS)  # A copy may be the query.
    return _take_all(
        _Census(problem.metric, rows, mask, groups, most, _RUN, np.empty(0, np.int32)), room
    )


@driver
def weighed_rows(
    metric: KernelMetric, rows: Rows, mask: RowLabels, least_share: float, room: int
) -> tuple[Array, Array]:
    """1 for each row that is kept, and how many rows that pass the mask it stands for.

    Both are empty if they do not fit, or if no more than `least_share` of a sample are copies.
    """
    fits = COPIES_BYTES * rows.size <= room and rows.size < 2**31 and least_share < 1
    weights = allocate((rows.size if fits else 0,), np.int32)
    if not (fits and _share_of_copies(metric, rows, weights) > least_share):
        return np.empty(0, np.uint8), np.empty(0, np.int32)
    census = _Census(metric, rows, mask, NO_LABELS, _MOST_SAMPLED, _RUN, weights)
    return _take_all(census, room - 5 * rows.size), weights
