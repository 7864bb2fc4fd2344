"""Which training rows a query may match."""

from typing import NamedTuple

import numpy as np

from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, entry_kernel, formula, inline
from numbaknn._runtime.memory import Array, allocate
from numbaknn._runtime.pointers import peek

NOT_AMONG_ROWS = -(2**62)


class Labels(NamedTuple):
    """One integer or bool for each row, in an array that the caller keeps alive."""

    address: int  # 0 if there are none.
    stride: int
    size: int  # In bytes. It is negative for signed integers.


class Filters(NamedTuple):
    """Which rows are on offer."""

    mask: Labels
    groups: Labels
    train_groups: Labels
    own_row: int  # Query i is training row own_row + i, which it never matches.


NO_LABELS = Labels(0, 0, 0)
UNFILTERED = Filters(NO_LABELS, NO_LABELS, NO_LABELS, NOT_AMONG_ROWS)


@formula
def labels_from(labels: Labels, row: int) -> Labels:
    return Labels(labels.address + row * labels.stride, labels.stride, labels.size)


@inline
def passes_mask(mask: Labels, row: int) -> bool:
    return mask.address == 0 or peek(mask.address + row * mask.stride, np.uint8) != 0


@inline
def read_label(labels: Labels, row: int) -> int:
    address, size = labels.address + row * labels.stride, abs(labels.size)
    if size == 8:
        return peek(address, np.int64)
    if size == 4:
        label = np.int64(peek(address, np.int32))
    else:
        label = np.int64(peek(address, np.int16) if size == 2 else peek(address, np.int8))
    return int(label if labels.size < 0 else label & (1 << 8 * size) - 1)


@inline
def may_match(filters: Filters, query: int, row: int) -> bool:
    """Whether a row that is offered is neither the query itself nor of its group."""
    groups = filters.groups
    if groups.address and read_label(groups, query) == read_label(filters.train_groups, row):
        return False
    return row != filters.own_row + query


@inline
def _count(groups: Array, size: int, group: int) -> int:
    count = 0
    for place in range(size):
        count += groups[place] == group
    return count


@entry_kernel
def _fewest_eligible(filters: Filters, num_queries: int, num_train: int, witnesses: Array) -> int:
    """The fewest rows that any query may match, or at least k, for 2k witnesses.

    Witnesses are offered rows, at most k of a group. Once there are 2k, every query has k.
    """
    k, size, full_group, has_full = witnesses.size // 2, 0, 0, False
    has_groups = filters.groups.address != 0
    for row in range(num_train):
        if size == witnesses.size:
            return k
        group = read_label(filters.train_groups, row) if has_groups else row
        if passes_mask(filters.mask, row) and not (has_full and group == full_group):
            witnesses[size] = group
            size += 1
            if has_groups and _count(witnesses, size, group) == k:
                full_group, has_full = group, True
    if not has_groups:
        return size - (size > 0 and filters.own_row != NOT_AMONG_ROWS)
    fewest = size
    for query in range(num_queries):
        fewest = min(fewest, size - _count(witnesses, size, read_label(filters.groups, query)))
    return fewest


@driver
def check_k(filters: Filters, num_queries: int, num_train: int, k: int, own: int) -> None:
    """Refuse a k that some query cannot reach. `own` of the k are the query itself."""
    if k < 1:
        raise InputError("k must be at least 1, not {}", k)
    eligible = max(0, num_train - int(filters.own_row != NOT_AMONG_ROWS))
    if (filters.mask.address or filters.groups.address) and 0 < k - own <= eligible:
        witnesses = allocate((2 * (k - own),), np.int64)
        eligible = _fewest_eligible(filters, num_queries, num_train, witnesses)
    if k - own > eligible:
        raise InputError("k is {}, but only {} training rows are on offer", k, eligible + own)
