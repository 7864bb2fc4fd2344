"""Put rows in the order of a k-d tree's leaves.

The tree is implicit: every aligned run of 2^j panels is a node, whose halves are split at the
median of its widest column. The columns of rows that will be projected are their leading
directions. The order affects only speed, so values are rough float32 offsets from some row.

Rows are shuffled first, so any stretch of a node is a fair sample of it. Threads can therefore
split a large node in pieces, each at its own median, and those medians nearly agree.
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
from numbaknn._runtime.launch import Work, run, run_once, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div, round_up
from numbaknn._runtime.pointers import address_in, view
from numbaknn._search.screen.chunk import PADDING, golden_stride
from numbaknn._search.strategies import Strategy
from numbaknn._search.tree.halves import LARGEST_VALUE, Points, Span, split
from numbaknn._simd.costs import ORDER_COLUMN, ORDER_LEVEL, ORDER_ROW
from numbaknn._simd.targets import PANEL
from numbaknn._simd.vectors import (
    absolute,
    below_or,
    count_bits,
    larger,
    largest,
    load,
    smaller,
    smallest,
    splat,
)
from numbaknn._simd.widen import LANES

WIDEST_TREE = 64
_PIECE = 1 << 14  # Rows in one item. A node of this size is finished in the cache.
_CACHED_VALUES = 1 << 15
_ROWS_PER_READ = 1 << 10
_RUN = 4  # Rows stay together in the shuffle, to share cache lines.
_ROWS_AHEAD = 16
_FINEST = 2.0**-12  # Offsets that differ by less than this share of themselves are taken anew.
_LEAST_RETAKEN = 16 * PANEL
_COLUMN, _ORIGIN = range(2)  # The plan for a node. Without an origin, its offsets stay.
_NO_ORIGIN = -1


class _Job(NamedTuple):
    encoding: Encoding
    rows: Rows
    members: Array  # The rows to order, or none for all of them.
    size: int
    stride: int  # Of the shuffle.
    points: Points
    node_size: int
    plans: Array
    lists: Array  # For each worker that splits.
    arenas: Array


class _Listing(NamedTuple):
    order: Array
    members: Array


@formula
def ordering_bytes(width: int) -> int:
    """Temporary memory for each row."""
    return 4 * width + 8


@formula
def stays_cached(strategy: Strategy, train: Rows) -> bool:
    """Whether a tree is so small that its queries gain nothing from an order."""
    return strategy.walks_tree and train.size * train.width <= _CACHED_VALUES


@formula
def ordering_cycles(size: int, columns: int) -> float:
    return size * (ORDER_ROW + (ORDER_LEVEL + ORDER_COLUMN * columns) * math.log2(size / PANEL + 1))


@inline
def _value(point: Array, leading: Array, column: int) -> float:
    return sum_of_products(point, leading[column], 1.0) if len(leading) else float(point[column])


@kernel
def _take_offsets(job: _Job, span: Span, origin: int, worker: int) -> None:
    """Read the rows at some places, as offsets from one row."""
    columns, order, leading = job.points.columns, job.points.order, job.encoding.leading
    buffers = view(address_in(job.arenas[worker]), (2, job.encoding.centre.size), np.float64)
    point, zero, stop = buffers[0], buffers[1], min(span[1], job.size)
    read_scaled(job.encoding, job.rows, origin, point)
    for column in range(len(columns)):
        zero[column] = _value(point, leading, column)
    for place in range(span[0], stop):
        prefetch_row(job.rows, order[min(place + _ROWS_AHEAD, stop - 1)])
        read_scaled(job.encoding, job.rows, order[place], point)
        for column in range(len(columns)):
            value = _value(point, leading, column) - zero[column]
            columns[column, place] = value if abs(value) < LARGEST_VALUE else LARGEST_VALUE


@kernel
def _shuffle(job: _Job, item: int, worker: int) -> int:
    order, runs = job.points.order, job.size // _RUN
    start, stop = item * _ROWS_PER_READ, min((item + 1) * _ROWS_PER_READ, order.size)
    source = start // _RUN * job.stride % max(runs, 1)
    for first in range(start, stop, _RUN):
        for step in range(_RUN):
            order[first + step] = (source * _RUN if first < runs * _RUN else first) + step
        source += job.stride - (runs if source + job.stride >= runs else 0)
    for place in range(start, min(stop, job.size) if job.members.size else 0):
        order[place] = job.members[order[place]]
    for place in range(max(start, job.size), stop):
        order[place] = PADDING
        for column in range(len(job.points.columns)):
            job.points.columns[column, place] = math.inf
    _take_offsets(job, (start, stop), job.members[0] if job.members.size else 0, worker)
    return 0


@inline
def _widest_column(columns: Array, start: int) -> int:
    """By a node's first two vectors, of which the second may end in padding."""
    widest, widest_spread = 0, np.float32(0)
    for column in range(len(columns)):
        first, second = (
            load(columns, (column, start), LANES),
            load(columns, (column, start + LANES), LANES),
        )
        second = below_or(second, math.inf, first)
        spread = largest(larger(first, second)) - smallest(smaller(first, second))
        widest, widest_spread = (
            column if spread > widest_spread else widest,
            max(spread, widest_spread),
        )
    return widest


@inline
def _is_blurred(columns: Array, start: int) -> bool:
    """Whether many of a node's rows are so near its first that rounding may have merged them."""
    gaps, size = splat(np.float32(0), LANES), np.float32(0)
    for column in range(len(columns)):
        gaps = larger(
            absolute(load(columns, (column, start), LANES) - columns[column, start]), gaps
        )
        size = max(size, abs(columns[column, start]))
    return count_bits(gaps < size * _FINEST) > LANES // 4


@inline
def _sharpen(job: _Job, start: int, stop: int, worker: int) -> int:
    """If a node is blurred, take offsets anew from its first row, and return that row."""
    if not _is_blurred(job.points.columns, start):
        return _NO_ORIGIN
    _take_offsets(job, (start, stop), job.points.order[start], worker)
    return int(np.int64(job.points.order[start]))


@kernel
def _plan_nodes(job: _Job, item: int, worker: int) -> int:
    """All the pieces of a node must agree. A blurred node's first rows are read to choose by."""
    columns, order = job.points.columns, job.points.order
    for node in range(ceil_div(order.size - job.node_size // 2, job.node_size)):
        start = node * job.node_size
        job.plans[node, _ORIGIN] = _sharpen(job, start, start + 2 * LANES, worker)
        job.plans[node, _COLUMN] = _widest_column(columns, start)
    return 0


@kernel
def _split_piece(job: _Job, item: int, worker: int) -> int:
    """Split one share of a large node's low half, and the same share of its high half."""
    places, pieces = job.points.order.size, job.node_size // _PIECE
    node, piece = divmod(item, pieces)
    start, middle = (
        node * job.node_size + piece * _PIECE // 2,
        node * job.node_size + job.node_size // 2,
    )
    vectors = min(places - middle, job.node_size // 2) // LANES
    low = start, start + _PIECE // 2
    high = (
        middle + vectors * piece // pieces * LANES,
        middle + vectors * (piece + 1) // pieces * LANES,
    )
    if job.plans[node, _ORIGIN] != _NO_ORIGIN:
        for span in low, high:
            _take_offsets(job, span, job.plans[node, _ORIGIN], worker)
    if high[0] < high[1]:
        split(job.points, job.plans[node, _COLUMN], low, high, job.lists[worker])
    return 0


@kernel
def _finish_node(job: _Job, item: int, worker: int) -> int:
    """Split a small node and all those below it, depth first."""
    places, columns = job.points.order.size, job.points.columns
    for start in range(item * _PIECE, min((item + 1) * _PIECE, places), 2 * PANEL):
        size = (start | _PIECE) & -(start | _PIECE)  # Of the largest node that starts here.
        while size > PANEL:
            middle, stop = start + size // 2, min(start + size, places)
            if middle < stop:
                if size >= _LEAST_RETAKEN:
                    _sharpen(job, start, stop, worker)
                column = _widest_column(columns, start)
                split(job.points, column, (start, middle), (middle, stop), job.lists[worker])
            size //= 2
    return 0


@driver
def kd_order(encoding: Encoding, rows: Rows, most_workers: int) -> Array:
    """The rows in tree order, padded to whole panels."""
    return kd_order_of(encoding, rows, np.empty(0, np.int64), most_workers)


@driver
def kd_order_of(encoding: Encoding, rows: Rows, members: Array, most_workers: int) -> Array:
    """The same for some of the rows, whose numbers must fit int32."""
    size = members.size or rows.size
    places, columns = round_up(size, PANEL), len(encoding.leading) or encoding.width
    cycles = ordering_cycles(size, columns) + size * rows.width
    shape = columns, places + LANES  # A spare vector keeps columns out of each other's cache sets.
    points = Points(allocate(shape, np.float32), allocate((places,), np.int32))
    pieces, node_size = ceil_div(places, _PIECE), _PIECE
    while node_size < places:
        node_size *= 2
    workers = min(threads_for(cycles), most_workers)
    lists = allocate((min(workers, pieces), 2, min(places, _PIECE // 2) + LANES), np.int32)
    plans = allocate((pieces, 2), np.int64)
    arenas = allocate_arenas(workers, 16 * encoding.centre.size)
    given = encoding, rows, members, size, golden_stride(size // _RUN), points
    job = _Job(*given, node_size, plans, lists, arenas)
    run(_shuffle, job, Work(ceil_div(places, _ROWS_PER_READ), workers, cycles / 4, 0), None)
    while node_size > _PIECE:
        items = ceil_div(places - node_size // 2, node_size) * (node_size // _PIECE)
        run_once(_plan_nodes, job)
        run(_split_piece, job, Work(items, len(lists), cycles / 16, 0), None)
        node_size //= 2
        job = _Job(*given, node_size, plans, lists, arenas)
    run(_finish_node, job, Work(pieces, len(lists), cycles / 2, 0), None)
    return points.order


@kernel
def _list_members(job: _Listing, item: int, worker: int) -> int:
    for place in range(item * _PIECE, min((item + 1) * _PIECE, job.members.size)):
        job.members[place] = job.order[place]
    return 0


@driver
def copy_order(order: Array, members: Array) -> None:
    """Overwrite a list of rows with an order of the same rows."""
    cycles = 4.0 * members.size
    work = Work(ceil_div(members.size, _PIECE), threads_for(cycles), cycles, 0)
    run(_list_members, _Listing(order, members), work, None)
