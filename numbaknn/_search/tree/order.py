"""Put rows in the order of a k-d tree's leaves.

The tree is implicit: every aligned run of 2^j panels is a node, whose halves are split at the
median of its widest column. The order affects only speed, so keys are rough float32 values.
They are taken from a point within the node, so that no offset can swallow the differences.
The columns of rows that will be projected are their leading directions.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import Encoding
from numbaknn._encoding.encode import read_scaled
from numbaknn._metrics.sums import sum_of_products
from numbaknn._rows.rows import Rows, prefetch_row
from numbaknn._runtime.arenas import allocate_arenas
from numbaknn._runtime.jit import driver, formula, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div, round_up
from numbaknn._runtime.pointers import address_in, view
from numbaknn._search.screen.chunk import PADDING
from numbaknn._simd.costs import ORDER_LEVEL, ORDER_ROW
from numbaknn._simd.targets import PANEL
from numbaknn._simd.vectors import count_bits, load, store_compressed

_ROWS_PER_COPY = 512
_ROWS_PER_ITEM = 1 << 12  # A subtree of this size stays in cache while it is finished.
_SAMPLE = 24
_ROWS_AHEAD = 8
_KEYS = 8  # In one vector.
_ROW_BITS = 0xFFFFFFFF


class _Job(NamedTuple):
    encoding: Encoding
    rows: Rows
    members: Array  # The rows to order, or none for all of them.
    points: Array
    keys: Array  # A column's value in the high half, and the row in the low half.
    spare: Array
    order: Array
    node_size: int
    arenas: Array


@formula
def ordering_bytes(width: int) -> int:
    """Temporary memory for each row."""
    return 8 * width + 16


@formula
def ordering_cycles(size: int) -> float:
    return size * (ORDER_ROW + ORDER_LEVEL * math.log2(size / PANEL + 1))


@kernel
def _copy_points(job: _Job, item: int, worker: int) -> int:
    point = view(address_in(job.arenas[worker]), (job.encoding.centre.size,), np.float64)
    points, leading = job.points, job.encoding.leading
    for row in range(item * _ROWS_PER_COPY, min((item + 1) * _ROWS_PER_COPY, len(points))):
        if row + _ROWS_AHEAD < job.members.size:
            prefetch_row(job.rows, job.members[row + _ROWS_AHEAD])
        read_scaled(job.encoding, job.rows, job.members[row] if job.members.size else row, point)
        for column in range(points.shape[1]):
            points[row, column] = (
                sum_of_products(point, leading[column], 1.0) if len(leading) else point[column]
            )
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
def _partition(keys: Array, spare: Array, start: int, stop: int, pivot: int) -> int:
    """Put the keys below `pivot` first, and return where the others start."""
    edge = moved = place = start
    while place + _KEYS <= stop:
        lanes = load(keys, place, _KEYS)
        below = lanes < pivot
        store_compressed(keys, edge, lanes, below)
        store_compressed(spare, moved, lanes, ~below)
        edge, moved = edge + count_bits(below), moved + _KEYS - count_bits(below)
        place += _KEYS
    for last in range(place, stop):
        keys[edge] = spare[moved] = key = keys[last]
        edge, moved = edge + (key < pivot), moved + (key >= pivot)
    others, room = spare[start:moved], keys[edge:stop]
    for cell in range(others.size):
        room[cell] = others[cell]
    return edge


@inline
def _select(keys: Array, spare: Array, start: int, middle: int, stop: int) -> None:
    """Quickselect, until few keys can be on the wrong side. Random pivots suit any order."""
    state, enough = stop, max(3, (stop - start) // 256)
    while stop - start > enough:
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
        a = keys[start + (state * (stop - start) >> 31)]
        b = keys[start + ((state * 40503 & 0x7FFFFFFF) * (stop - start) >> 31)]
        edge = _partition(keys, spare, start, stop, max(min(a, b), min(max(a, b), keys[middle])))
        start, stop = (edge, stop) if edge <= middle else (start, edge)


@kernel
def _split(job: _Job, start: int, size: int) -> None:
    keys, stop = job.keys, min(start + size, job.keys.size)
    if start + size // 2 < stop:
        column = _widest_column(job.points, keys, start, stop)
        origin = job.points[keys[start + size // 4] & _ROW_BITS, column]
        for place in range(start, stop):
            row = keys[place] & _ROW_BITS
            bits = np.int64(np.float32(job.points[row, column] - origin).view(np.int32))
            keys[place] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | row  # Ordered as floats are.
        _select(keys, job.spare, start, start + size // 2, stop)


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
    return kd_order_of(encoding, rows, np.empty(0, np.int64), most_workers)


@driver
def kd_order_of(encoding: Encoding, rows: Rows, members: Array, most_workers: int) -> Array:
    """The same for some of the rows, as places in `members`."""
    size = members.size or rows.size
    cycles = ordering_cycles(size) + size * rows.width
    points, keys = (
        allocate((size, len(encoding.leading) or encoding.width), np.float64),
        allocate((size,), np.int64),
    )
    spare = allocate((size,), np.int64)
    order = allocate((round_up(size, PANEL),), np.int32)
    workers = min(threads_for(cycles), most_workers)
    arenas = allocate_arenas(workers, 8 * encoding.centre.size)
    node_size = _ROWS_PER_ITEM
    while node_size < size:
        node_size *= 2
    job = _Job(encoding, rows, members, points, keys, spare, order, node_size, arenas)
    run(_copy_points, job, Work(ceil_div(size, _ROWS_PER_COPY), workers, cycles / 4, 0), None)
    while node_size >= _ROWS_PER_ITEM:
        job = _Job(encoding, rows, members, points, keys, spare, order, node_size, arenas)
        run(_split_node, job, Work(ceil_div(size, node_size), workers, cycles / 4, 0), None)
        node_size //= 2
    return order
