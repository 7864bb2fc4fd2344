"""Find rows that are sure to lose a tie to earlier copies of themselves.

No bound can tell copies apart, so each would otherwise need its reference distance.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import KernelMetric, read_point
from numbaknn._metrics.sums import largest_gap, sum_of_products
from numbaknn._rows.rows import Rows, padded, slice_rows
from numbaknn._runtime.jit import driver, entry_kernel, inline
from numbaknn._runtime.memory import Array, allocate
from numbaknn._runtime.pointers import address_in, peek, refer
from numbaknn._search.collect.filters import (
    NO_LABELS,
    RowLabels,
    labels_from,
    passes_mask,
    read_label,
)
from numbaknn._search.problem import Problem

COPIES_BYTES = 6  # Temporary memory for each row.
_RUN = 4  # A sample takes runs of rows, since copies often stand together.
_MOST_SAMPLED = 4096
_ROW, _HASH, _PAIRS, _SINGLES, _GROUP = range(5)  # An entry of the hash table.


class _Census(NamedTuple):
    metric: KernelMetric
    rows: Rows
    mask: RowLabels
    groups: RowLabels
    most: int  # A row is not needed by a query that may match this many earlier copies.
    stride: int  # From one run of rows to the next.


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


@entry_kernel
def _count_copies(whole: _Census, buffers: Array, table: Array, kept: Array) -> int:
    """Fill `kept`, and count the rows that are not.

    Rows that collide in `table` wear each other's counts down, so a count is never too high.
    """
    census, point, other, weights, dropped = refer(whole), buffers[0], buffers[1], buffers[2], 0
    for column in range(weights.size):
        weights[column] = 1 / (column + np.pi)
    for place in range(kept.size):
        row = place // _RUN * census.stride + place % _RUN
        kept[place] = passes_mask(census.mask, row)
        if not kept[place]:
            continue
        read_point(census.metric, census.rows, row, point)
        other[0] = sum_of_products(point, weights, 1.0)
        digest = peek(address_in(other), np.int64)
        entry = table[digest % len(table)]
        group = read_label(census.groups, row) if census.groups.address else 0
        count = entry[_PAIRS] + entry[_SINGLES]
        if count and entry[_HASH] == digest:
            read_point(census.metric, census.rows, entry[_ROW], other)
            if largest_gap(point, other) == 0 and not _is_needed(entry, group, census.most):
                kept[place], dropped = False, dropped + 1
        elif count > 1:
            entry[_SINGLES if entry[_SINGLES] else _PAIRS] -= 1
        else:
            entry[_ROW], entry[_HASH], entry[_GROUP] = row, digest, group
            entry[_PAIRS], entry[_SINGLES] = 0, 1
    return dropped


@driver
def _take(census: _Census, size: int, slots: int) -> tuple[Array, int]:
    buffers, kept = (
        allocate((3, padded(census.rows.width)), np.float64),
        allocate((size,), np.uint8),
    )
    return kept, _count_copies(census, buffers, np.zeros((slots | 1, 5), np.int64), kept)


@driver
def has_many_copies(metric: KernelMetric, rows: Rows) -> bool:
    """Whether a sample holds some row three times."""
    runs = min(rows.size // 16, _MOST_SAMPLED) // _RUN
    if runs < 32:  # Then even all the copies cost little.
        return False
    _, dropped = _take(
        _Census(metric, rows, NO_LABELS, NO_LABELS, 2, rows.size // runs), runs * _RUN, runs * _RUN
    )
    return dropped > 0


@driver
def needed_rows(problem: Problem, first: int, size: int, room: int) -> Array:
    """For some training rows, 1 if they pass the mask and may be among a query's k nearest."""
    filters, rows = problem.filters, slice_rows(problem.train, first, first + size)
    mask, groups = labels_from(filters.mask, first), labels_from(filters.train_groups, first)
    most = problem.collector.k + 1  # One of the copies may be the query itself.
    census = _Census(problem.metric, rows, mask, groups, most, _RUN)
    return _take(census, rows.size, min(rows.size // 8, room // 40))[0]
