"""How many rows each training row counts as, where one stands for its copies.

A row that stands for copies has their number as its weight, and each copy has ~row. With groups, a
query must not count the copies of its own group. So a table holds how many copies of each row each
group has. The filters also hide the row itself from the queries of its group, and for those alone
one copy from another group is searched as its deputy.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._rows.equality import mixed
from numbaknn._runtime.jit import driver, entry_kernel, inline, kernel
from numbaknn._runtime.launch import Work, run
from numbaknn._runtime.memory import Array, ceil_div
from numbaknn._runtime.pointers import address_in, peek, view
from numbaknn._search.collect.filters import Filters, RowLabels, read_label

# A table is an array of int64, so that a collector can know it by one address. It starts with the
# two sets of labels, then has these two cells, and then its slots.
_GROUPS, _TRAIN_GROUPS, _SLOTS, _FILLED, _HEADER = 0, 3, 6, 7, 8
_ROW, _COUNT = range(2)  # A slot has two int32: one of the copies, and how many. 0 if it is empty.
_ROWS_PER_ITEM = 1 << 16


class _Job(NamedTuple):
    kept: Array
    weights: Array
    table: Array


@inline
def _label(table: int, cell: int, row: int) -> int:
    fields = view(table + 8 * cell, (3,), np.int64)
    return read_label(RowLabels(fields[0], fields[1], fields[2]), row)


@inline
def _first_of(weights: int, row: int) -> int:
    weight = int(np.int64(peek(weights + 4 * row, np.int32)))
    return ~weight if weight < 0 else row


@inline
def _slot_for(table: int, weights: int, first: int, group: int) -> int:
    """The address of the slot that counts a row's copies in a group, or else of an empty one."""
    size = peek(table + 8 * _SLOTS, np.int64)
    slots = view(table + 8 * _HEADER, (size, 2), np.int32)
    place = (mixed(mixed(first) + group) >> 32) * size >> 31
    while slots[place, _COUNT]:
        row = int(np.int64(slots[place, _ROW]))
        if _label(table, _TRAIN_GROUPS, row) == group and _first_of(weights, row) == first:
            break
        place = place + 1 if place + 1 < size else 0
    return address_in(slots[place])


@kernel
def _weight_beside_group(table: int, weights: int, query: int, row: int) -> int:
    first, group = _first_of(weights, row), _label(table, _GROUPS, query)
    if (row != first) != (group == _label(table, _TRAIN_GROUPS, first)):
        return 0
    own = view(_slot_for(table, weights, first, group), (2,), np.int32)[_COUNT] + (row != first)
    return int(np.int64(peek(weights + 4 * first, np.int32)) - own)


@inline
def weight_of(weights: int, table: int, query: int, row: int) -> int:
    """For a row that the query may match. `table` is 0 if there are no groups."""
    weight = int(np.int64(peek(weights + 4 * row, np.int32)))
    return _weight_beside_group(table, weights, query, row) if table and weight != 1 else weight


@inline
def _enter(job: _Job, row: int) -> None:
    """Count a copy in its group. If the table is full, the copy is searched as a row of its own."""
    table, weights = address_in(job.table), address_in(job.weights)
    first, group = _first_of(weights, row), _label(table, _TRAIN_GROUPS, row)
    slot = view(_slot_for(table, weights, first, group), (2,), np.int32)
    if slot[_COUNT] == 0:
        if 4 * (job.table[_FILLED] + 1) > 3 * job.table[_SLOTS]:
            job.kept[row], job.weights[row] = 1, 1
            job.weights[first] -= 1
            return
        slot[_ROW] = row
        job.table[_FILLED] += 1
    slot[_COUNT] += 1
    if job.kept[first] == 1 and group != _label(table, _TRAIN_GROUPS, first):
        job.kept[first], job.kept[row] = 2, 1  # Still kept, and it now has its deputy.


@kernel
def _enter_rows(job: _Job, item: int, worker: int) -> int:
    for row in range(item * _ROWS_PER_ITEM, min((item + 1) * _ROWS_PER_ITEM, job.kept.size)):
        if job.weights[row] < 0:
            _enter(job, row)
    return 0


@entry_kernel
def _shorten_chains(weights: Array) -> int:
    """Threads may leave a copy pointing at an earlier copy. Mend that, and count the copies."""
    copies = 0
    for row in range(weights.size):
        if weights[row] < 0:
            weights[row], copies = ~_first_of(address_in(weights), ~weights[row]), copies + 1
    return copies


@driver
def table_of_groups(filters: Filters, kept: Array, weights: Array, room: int) -> Array:
    """The table, in about `room` bytes at most. The deputies join the rows that are `kept`."""
    slots = max(1, min(2 * _shorten_chains(weights), room // 8, 2**31 - 1))
    table = np.zeros(_HEADER + slots, np.int64)
    for cell, labels in (_GROUPS, filters.groups), (_TRAIN_GROUPS, filters.train_groups):
        table[cell], table[cell + 1], table[cell + 2] = labels
    table[_SLOTS] = slots
    work = Work(ceil_div(kept.size, _ROWS_PER_ITEM), 1, 30.0 * kept.size, 0)
    run(_enter_rows, _Job(kept, weights, table), work, None)
    return table
