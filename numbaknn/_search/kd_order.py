"""Put rows in the order of a k-d tree's leaves.

The tree is implicit: every aligned run of 2^j panels is a node, whose halves are split at the
median of its widest column. The order affects only speed, so it works on rough float32 copies.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding import Encoding, read_scaled
from numbaknn._rows import Rows
from numbaknn._runtime.arenas import allocate_arenas
from numbaknn._runtime.jit import driver, formula, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div, round_up
from numbaknn._runtime.pointers import address_in, view
from numbaknn._search.chunk import PADDING
from numbaknn._simd.targets import PANEL

_ROWS_PER_ITEM = 1 << 14  # A subtree of this size stays in cache while it is finished.
_SAMPLE = 24
_ROW_BITS = 0xFFFFFFFF


class _Job(NamedTuple):
    encoding: Encoding
    rows: Rows
    points: Array
    keys: Array  # A column's value in the high half, and the row in the low half.
    order: Array
    node_size: int
    arenas: Array


@formula
def ordering_bytes(width: int) -> int:
    """Temporary memory for each row."""
    return 4 * width + 8


@formula
def ordering_cycles(size: int) -> float:
    return size * (40 + 12 * math.log2(size / PANEL + 1))


@kernel
def _copy_points(job: _Job, item: int, worker: int) -> int:
    point = view(address_in(job.arenas[worker]), (job.encoding.centre.size,), np.float64)
    points = job.points
    for row in range(item * _ROWS_PER_ITEM, min((item + 1) * _ROWS_PER_ITEM, len(points))):
        read_scaled(job.encoding, job.rows, row, point)
        for column in range(points.shape[1]):
            points[row, column] = point[column]
        job.keys[row] = row
    return 0


@inline
def _widest_column(points: Array, keys: Array, start: int, stop: int) -> int:
    widest, widest_spread, step = 0, -1.0, max(1, (stop - start) // _SAMPLE)
    for column in range(points.shape[1]):
        low = high = points[keys[start] & _ROW_BITS, column]
        for place in range(start + step, stop, step):
            value = points[keys[place] & _ROW_BITS, column]
            low, high = min(low, value), max(high, value)
        if high - low > widest_spread:
            widest, widest_spread = column, high - low
    return widest


@inline
def _select(keys: Array, start: int, middle: int, stop: int) -> None:
    """Quickselect without branches. Keys are distinct, and random pivots suit any order."""
    state = stop
    while stop - start > 1:
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        size = stop - start
        a, b = keys[start + (state * size >> 31)], keys[start + (state * 7 >> 3) % size]
        pivot = max(min(a, b), min(max(a, b), keys[middle]))
        edge = start
        for place in range(start, stop):
            key = keys[place]
            keys[place], keys[edge] = keys[edge], key
            edge += key < pivot
        if edge == middle:
            return
        start, stop = (edge, stop) if edge < middle else (start, edge)


@kernel
def _split(job: _Job, start: int, size: int) -> None:
    keys, stop = job.keys, min(start + size, job.keys.size)
    if start + size // 2 < stop:
        column = _widest_column(job.points, keys, start, stop)
        patterns = view(address_in(job.points), job.points.shape, np.int32)
        for place in range(start, stop):
            row = keys[place] & _ROW_BITS
            bits = np.int64(patterns[row, column])
            keys[place] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | row  # Ordered as floats are.
        _select(keys, start, start + size // 2, stop)


@kernel
def _split_node(job: _Job, item: int, worker: int) -> int:
    size = job.node_size
    first, stop = item * size, min((item + 1) * size, job.order.size)
    if size > _ROWS_PER_ITEM:
        _split(job, first, size)
        return 0
    while size > PANEL:
        for start in range(first, stop, size):
            _split(job, start, size)
        size //= 2
    for place in range(first, stop):
        job.order[place] = job.keys[place] & _ROW_BITS if place < job.keys.size else PADDING
    return 0


@driver
def kd_order(encoding: Encoding, rows: Rows, most_workers: int) -> Array:
    """The rows in tree order, padded to whole panels."""
    size, cycles = rows.size, ordering_cycles(rows.size)
    points, keys = allocate((size, rows.width), np.float32), allocate((size,), np.int64)
    order = allocate((round_up(size, PANEL),), np.int32)
    workers = min(threads_for(cycles), most_workers)
    arenas = allocate_arenas(workers, 8 * encoding.centre.size)
    node_size = _ROWS_PER_ITEM
    while node_size < size:
        node_size *= 2
    job = _Job(encoding, rows, points, keys, order, node_size, arenas)
    run(_copy_points, job, Work(ceil_div(size, _ROWS_PER_ITEM), workers, 40.0 * size, 0), None)
    while node_size >= _ROWS_PER_ITEM:
        job = _Job(encoding, rows, points, keys, order, node_size, arenas)
        run(_split_node, job, Work(ceil_div(size, node_size), workers, cycles / 4, 0), None)
        node_size //= 2
    return order
