"""Find the rows that have a label, in an array of one byte a row."""

import numpy as np

from numbaknn._runtime.jit import driver, entry_kernel, inline
from numbaknn._runtime.memory import Array, allocate
from numbaknn._simd.vectors import load, lowest_bit, without_lowest_bit

_LABELS_PER_LOOK = 32


@inline
def next_labelled(labels: Array, label: int, row: int) -> int:
    """The first row from `row` on that has a label, or else the number of rows."""
    if row < labels.size and labels[row] == label:
        return row
    while row + _LABELS_PER_LOOK <= labels.size:
        found = load(labels, row, _LABELS_PER_LOOK) == label
        if found:
            return int(row + lowest_bit(found))
        row += _LABELS_PER_LOOK
    while row < labels.size and labels[row] != label:
        row += 1
    return row


@entry_kernel
def _gather(labels: Array, label: int, start: int, members: Array) -> int:
    count = 0
    while start < labels.size and count < members.size:
        if start + _LABELS_PER_LOOK <= labels.size:
            found, step = load(labels, start, _LABELS_PER_LOOK) == label, _LABELS_PER_LOOK
        else:
            found, step = int(labels[start] == label), 1
        while found and count < members.size:
            members[count], found = start + lowest_bit(found), without_lowest_bit(found)
            count += 1
        start += step
    return count


@driver
def members_of(labels: Array, label: int, start: int, most: int) -> Array:
    """The first `most` rows from `start` on that have a label."""
    members = allocate((max(0, min(most, labels.size - start)),), np.int64)
    return members[: _gather(labels, label, start, members)]
