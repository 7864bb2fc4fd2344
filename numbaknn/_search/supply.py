"""The one check of k: that every query may match at least k rows."""

import numpy as np

from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, entry_kernel, inline
from numbaknn._runtime.memory import Array, keep_alive
from numbaknn._search.collect.filters import (
    NOT_AMONG_ROWS,
    Filters,
    RowLabels,
    count_eligible,
    passes_mask,
    read_label,
)
from numbaknn._search.segments import Segments, filters_within

_GROUP, _COUNT = range(2)  # The columns of a hash table of groups.


@inline
def _slot_for(table: Array, group: int) -> int:
    slot = (group * 0x2545F4914F6CDD1D >> 24) % len(table)
    while table[slot, _COUNT] and table[slot, _GROUP] != group:
        slot = slot + 1 if slot + 1 < len(table) else 0
    return slot


@entry_kernel
def _add_witnesses(filters: Filters, num_train: int, k: int, table: Array, size: int) -> int:
    """Count more witnesses by group, and return how many there are now.

    Witnesses are eligible rows, at most k of a group. Once there are 2k, every query has k.
    """
    row = 0
    while size < 2 * k and row < num_train:
        if passes_mask(filters.mask, row):
            group = read_label(filters.train_groups, row)
            entry = table[_slot_for(table, group)]
            if entry[_COUNT] < k:
                entry[_GROUP], entry[_COUNT], size = group, entry[_COUNT] + 1, size + 1
        row += 1
    return size


@entry_kernel
def _most_of_own_group(groups: RowLabels, num_queries: int, table: Array) -> int:
    most = 0
    for query in range(num_queries):
        most = max(most, table[_slot_for(table, read_label(groups, query)), _COUNT])
    return most


@driver
def fewest_on_offer(filters: Filters, num_queries: int, segments: Segments, k: int) -> int:
    """The fewest rows that any query may match, or else some number that is at least k."""
    has_groups, size, rows = filters.groups.address != 0, 0, 0
    for place in range(len(segments)):
        rows += segments[place].train.size
    k = max(1, min(k, rows))
    table = np.zeros((min(3 * k, 2 * rows) * has_groups + 1, 2), np.int64)
    for place in range(len(segments)):
        if size == 2 * k:
            break
        segment = segments[place]
        own, arrays = filters_within(filters, segment)
        if has_groups:
            size = _add_witnesses(own, segment.train.size, k, table, size)
        else:
            size += count_eligible(own.mask, segment.train.size, 2 * k - size)
        keep_alive(arrays)
    if has_groups and size < 2 * k:
        return size - _most_of_own_group(filters.groups, num_queries, table)
    return size - int(not has_groups and size > 0 and filters.own_row != NOT_AMONG_ROWS)


@driver
def check_k(k: int, on_offer: int) -> None:
    if k < 1:
        raise InputError("k must be at least 1, not {}", k)
    if k > on_offer:
        raise InputError("k is {}, but only {} training rows are on offer", k, on_offer)
