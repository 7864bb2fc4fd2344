"""Which training rows a query may match."""

from typing import NamedTuple

import numpy as np

from numbaknn._runtime.jit import entry_kernel, formula, inline
from numbaknn._runtime.pointers import peek

NOT_AMONG_ROWS = -(2**62)


class RowLabels(NamedTuple):
    """One integer or bool for each row, in an array that the caller keeps alive."""

    address: int  # 0 if there are none.
    stride: int
    size: int  # In bytes. It is negative for signed integers.


class Filters(NamedTuple):
    """Which rows are on offer."""

    mask: RowLabels
    groups: RowLabels
    train_groups: RowLabels
    own_row: int  # Query i is training row own_row + i, which it never matches.


NO_LABELS = RowLabels(0, 0, 0)
UNFILTERED = Filters(NO_LABELS, NO_LABELS, NO_LABELS, NOT_AMONG_ROWS)


@formula
def labels_from(labels: RowLabels, row: int) -> RowLabels:
    return RowLabels(labels.address + row * labels.stride, labels.stride, labels.size)


@inline
def passes_mask(mask: RowLabels, row: int) -> bool:
    return mask.address == 0 or peek(mask.address + row * mask.stride, np.uint8) != 0


@inline
def read_label(labels: RowLabels, row: int) -> int:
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


@entry_kernel
def count_eligible(mask: RowLabels, num_train: int, enough: int) -> int:
    """How many rows a mask allows. The count stops at `enough`."""
    if mask.address == 0:
        return min(num_train, enough)
    count = row = 0
    while count < enough and row < num_train:
        count, row = count + passes_mask(mask, row), row + 1
    return count
