"""Boxes over panels in k-d order, so that a query at low width sifts only the panels near it.

A node holds the boxes of 16 children, which one vector measures at once. Level 0 boxes the panels,
each later level boxes the nodes of the one before, and the root comes last.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding import Encoding, read_scaled
from numbaknn._rows import Rows, prefetch_row
from numbaknn._runtime.arenas import Cursor, allocate_arenas, carve
from numbaknn._runtime.jit import driver, formula, inline, kernel
from numbaknn._runtime.launch import Work, run, run_once, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div
from numbaknn._runtime.pointers import address_in, view
from numbaknn._search.block import Block, Screen, leave
from numbaknn._search.sift import sift
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import GAP, SQUARED_GAP
from numbaknn._simd.vectors import (
    Vector,
    larger,
    largest,
    load,
    lowest_bit,
    multiply_add,
    smaller,
    smallest,
    splat,
    store,
)
from numbaknn._simd.widen import LANES

_FAN = LANES
_MOST_LEVELS = 8
_LOW, _HIGH = 0, 1


class Path(NamedTuple):
    """A query's way down the tree."""

    point: Array
    first_node: Array  # Of each level.
    node: Array
    gaps: Array  # To the children that are still to be visited, and infinity for the others.


class _Job(NamedTuple):
    encoding: Encoding
    rows: Rows
    order: Array
    boxes: Array  # (node, column, low or high, child)
    arenas: Array


@formula
def carve_path(cursor: Cursor, encoding: Encoding) -> Path:
    return Path(
        carve(cursor, (encoding.centre.size,), np.float64),
        carve(cursor, (_MOST_LEVELS,), np.int64),
        carve(cursor, (_MOST_LEVELS,), np.int64),
        carve(cursor, (_MOST_LEVELS, _FAN), np.float64),
    )


@formula
def leaf_cycles(width: int) -> float:
    return 90.0 + 6 * width


@kernel
def _box_panels(job: _Job, node: int, worker: int) -> int:
    order, boxes, width = job.order, job.boxes, job.encoding.centre.size
    buffers = view(address_in(job.arenas[worker]), (3, width), np.float64)
    point, low, high = buffers[0], buffers[1], buffers[2]
    for child in range(_FAN):
        for column in range(width):
            low[column], high[column] = math.inf, -math.inf
        first = (node * _FAN + child) * PANEL
        for lane in range(first, min(first + PANEL, job.rows.size)):
            prefetch_row(job.rows, order[min(lane + 16, order.size - 1)])
            read_scaled(job.encoding, job.rows, order[lane], point)
            for column in range(0, width, LANES):
                values = load(point, column, LANES)
                store(low, column, smaller(values, load(low, column, LANES)))
                store(high, column, larger(values, load(high, column, LANES)))
        for column in range(boxes.shape[1]):
            boxes[node, column, _LOW, child], boxes[node, column, _HIGH, child] = (
                low[column],
                high[column],
            )
    return 0


@kernel
def _box_nodes(job: _Job, item: int, worker: int) -> int:
    boxes, first, count = job.boxes, 0, ceil_div(job.order.size // PANEL, _FAN)
    while count > 1:
        for child in range(ceil_div(count, _FAN) * _FAN):
            parent, lane = first + count + child // _FAN, child % _FAN
            for column in range(boxes.shape[1]):
                low, high = math.inf, -math.inf
                if child < count:
                    low = smallest(load(boxes, (first + child, column, _LOW, 0), _FAN))
                    high = largest(load(boxes, (first + child, column, _HIGH, 0), _FAN))
                boxes[parent, column, _LOW, lane], boxes[parent, column, _HIGH, lane] = low, high
        first, count = first + count, ceil_div(count, _FAN)
    return 0


@driver
def no_boxes() -> Array:
    return allocate((0, 0, 0, 0), np.float64)


@driver
def build_boxes(encoding: Encoding, rows: Rows, order: Array, most_workers: int) -> Array:
    """The tree over rows in k-d order. The encoding has no centre, so the boxes are exact."""
    nodes = count = lowest = ceil_div(order.size // PANEL, _FAN)
    while count > 1:
        count = ceil_div(count, _FAN)
        nodes += count
    boxes, cycles = allocate((nodes, rows.width, 2, _FAN), np.float64), 60.0 * rows.size
    workers = min(threads_for(cycles), most_workers)
    job = _Job(encoding, rows, order, boxes, allocate_arenas(workers, 24 * encoding.centre.size))
    run(_box_panels, job, Work(lowest, workers, cycles, 0), None)
    run_once(_box_nodes, job)
    return boxes


@inline
def _gaps_to_children(boxes: Array, node: int, point: Array, operation: int) -> Vector:
    """The tile's sum for the nearest point of each box. It is finite unless the box is empty."""
    sums = splat(0.0, _FAN)
    for column in range(boxes.shape[1]):
        low, high = (
            load(boxes, (node, column, _LOW, 0), _FAN),
            load(boxes, (node, column, _HIGH, 0), _FAN),
        )
        gap = larger(larger(low - point[column], point[column] - high), 0)
        if operation == SQUARED_GAP:
            sums = multiply_add(gap, gap, sums)
        else:
            sums = sums + gap if operation == GAP else larger(sums, gap)
    # Only an empty box has its low side above its high side, by infinity.
    return larger(low - high, smaller(sums, 1e300))


@kernel
def walk(job: Screen, block: Block, slot: int, path: Path) -> None:
    """Sift the panels that may hold a wanted row, nearest first."""
    chunk, gaps, operation = job.chunk, path.gaps, job.chunk.encoding.tile.operation
    top, path.first_node[0], count = 0, 0, ceil_div(len(chunk.panels), _FAN)
    while count > 1:
        path.first_node[top + 1] = path.first_node[top] + count
        top, count = top + 1, ceil_div(count, _FAN)
    read_scaled(chunk.encoding, job.problem.queries, block.codes.rows[slot], path.point)
    level, child, visits_left = top + 1, 0, job.limits.visits
    while block.live[slot]:
        if level:
            level -= 1
            path.node[level] = child
            node = path.first_node[level] + child
            store(gaps, (level, 0), _gaps_to_children(chunk.boxes, node, path.point, operation))
        else:
            sift(job, block, child, range(slot, slot + 1))
            visits_left -= 1
            if visits_left < 0:
                leave(block, slot)
        # The limit is the threshold, with all its margins, in the units of the tile's sums.
        limit = block.terms.limit[slot]
        nearest = smallest(load(gaps, (level, 0), _FAN))
        while nearest > limit or nearest == math.inf:
            level += 1
            if level > top:
                return
            nearest = smallest(load(gaps, (level, 0), _FAN))
        lane = lowest_bit(load(gaps, (level, 0), _FAN) == nearest)
        gaps[level, lane], child = math.inf, path.node[level] * _FAN + lane
