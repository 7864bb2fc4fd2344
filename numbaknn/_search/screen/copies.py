"""Find rows that are sure to lose a tie to earlier copies of themselves.

No bound can tell copies apart, so each would otherwise need its reference distance.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import Metric, read_point
from numbaknn._metrics.sums import largest_gap, sum_of_products
from numbaknn._rows.rows import Rows, padded
from numbaknn._runtime.jit import driver, entry_kernel
from numbaknn._runtime.memory import Array, allocate
from numbaknn._runtime.pointers import address_in, peek, refer
from numbaknn._search.collect.filters import NO_LABELS, Labels, passes_mask

COPIES_BYTES = 4  # Temporary memory for each row.
_RUN = 4  # A sample takes runs of rows, since copies often stand together.
_MOST_SAMPLED = 2048
_ROWS_PER_REPEAT = 200  # With fewer repeats than this in a sample, copies are not worth finding.


class _Census(NamedTuple):
    metric: Metric
    rows: Rows
    mask: Labels
    most: int  # Copies of one row to keep.
    stride: int  # From one run of rows to the next.


@entry_kernel
def _count_copies(whole: _Census, buffers: Array, table: Array, kept: Array) -> int:
    """Fill `kept`, and count the rows that are not.

    A slot of `table` holds a row, its hash, and no more than the count of its copies so far.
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
        if entry[2] and entry[1] == digest:
            read_point(census.metric, census.rows, entry[0], other)
            if largest_gap(point, other) == 0:
                entry[2] += 1
                kept[place] = entry[2] <= census.most
                dropped += entry[2] > census.most
        elif entry[2] > 1:
            entry[2] -= 1
        else:
            entry[0], entry[1], entry[2] = row, digest, 1
    return dropped


@driver
def _take(census: _Census, size: int, slots: int) -> tuple[Array, int]:
    buffers, kept = (
        allocate((3, padded(census.rows.width)), np.float64),
        allocate((size,), np.uint8),
    )
    return kept, _count_copies(census, buffers, np.zeros((slots | 1, 3), np.int64), kept)


@driver
def has_many_copies(metric: Metric, rows: Rows) -> bool:
    runs = min(rows.size // 16, _MOST_SAMPLED) // _RUN
    if runs < 32:  # Then even all the copies cost little.
        return False
    _, dropped = _take(
        _Census(metric, rows, NO_LABELS, 1, rows.size // runs), runs * _RUN, runs * _RUN
    )
    return dropped * _ROWS_PER_REPEAT > runs * _RUN


@driver
def first_copies(metric: Metric, rows: Rows, mask: Labels, most: int) -> Array:
    """A mask of the offered rows that are not known to have `most` offered copies before them."""
    return _take(_Census(metric, rows, mask, most, _RUN), rows.size, rows.size // 8)[0]
