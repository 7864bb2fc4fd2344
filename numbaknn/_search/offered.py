"""Which lanes of a chunk a screen may return."""

import numpy as np

from numbaknn._metrics import Metric, chebyshev, read_point, sum_of_products
from numbaknn._rows import Rows, padded, slice_rows
from numbaknn._runtime.jit import driver, entry_kernel
from numbaknn._runtime.memory import Array, address_of, allocate, keep_alive
from numbaknn._runtime.pointers import address_in, peek, refer
from numbaknn._search.filters import Labels, is_offered, labels_from
from numbaknn._search.problem import Problem
from numbaknn._simd.targets import PANEL

_SLOTS = 4093  # Only rows with very many copies matter, and a small table holds them all.


@entry_kernel
def _set_bits(order: Array, mask: Labels, offered: Array) -> None:
    for panel in range(offered.size):
        bits = 0
        for lane in range(PANEL):
            row = order[panel * PANEL + lane]
            bits |= int(row >= 0 and is_offered(mask, row)) << lane
        offered[panel] = bits


@driver
def offered_lanes(order: Array, mask: Labels) -> Array:
    """For each panel, one bit for each lane that holds a row which the mask, if any, allows."""
    offered = allocate((order.size // PANEL,), np.int64)
    _set_bits(order, mask, offered)
    return offered


@entry_kernel
def _mask_surplus(
    metric: Metric, rows: Rows, mask: Labels, most: int, buffers: Array, table: Array, kept: Array
) -> None:
    """A slot of `table` holds a row, its hash, and no more than the count of its copies so far."""
    point, other, weights = buffers[0], buffers[1], buffers[2]
    measure, source = refer(metric), refer(rows)
    for column in range(weights.size):
        weights[column] = 1 / (column + np.pi)
    for row in range(rows.size):
        kept[row] = is_offered(mask, row)
        if not kept[row]:
            continue
        read_point(measure, source, row, point)
        other[0] = sum_of_products(point, weights, 1.0)
        digest = peek(address_in(other), np.int64)
        entry = table[digest % len(table)]
        if entry[2] and entry[1] == digest:
            read_point(measure, source, entry[0], other)
            if chebyshev(point, other) == 0:
                entry[2] += 1
                kept[row] = entry[2] <= most
        elif entry[2] > 1:
            entry[2] -= 1
        else:
            entry[0], entry[1], entry[2] = row, digest, 1


@driver
def lanes_for(problem: Problem, first: int, size: int, order: Array, drop_copies: bool) -> Array:
    """The offered lanes of a chunk, less those that are sure to lose a tie to k earlier copies.

    No bound can tell copies apart, so each would need its reference distance.
    """
    filters, k = problem.filters, problem.collector.k
    mask = labels_from(filters.mask, first)
    if not drop_copies or k == 0 or filters.groups.address:
        return offered_lanes(order, mask)
    rows, kept = slice_rows(problem.train, first, first + size), allocate((size,), np.uint8)
    buffers = allocate((3, padded(rows.width)), np.float64)
    table = np.zeros((min(_SLOTS, size // 8 | 1), 3), np.int64)
    _mask_surplus(problem.metric, rows, mask, k + 1, buffers, table, kept)  # One may be the query.
    offered = offered_lanes(order, Labels(address_of(kept), 1, 1))
    keep_alive(kept)
    return offered
