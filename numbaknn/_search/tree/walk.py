"""Boxes over panels in k-d order, so that a query at low width filters only the panels near it.

A node holds the boxes of 16 children, which one vector measures at once. Level 0 boxes the panels,
each later level boxes the nodes of the one before, and the root comes last.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import Encoding
from numbaknn._encoding.encode import read_scaled
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import driver, entry_kernel, formula, inline, kernel
from numbaknn._runtime.memory import Array, allocate, ceil_div, round_up
from numbaknn._runtime.pointers import address_in, refer, view
from numbaknn._search.screen.chunk import Chunk
from numbaknn._search.screen.panel_filter import filter_panel
from numbaknn._search.screen.state import QueryBlock, Screen
from numbaknn._search.screen.verify import leave
from numbaknn._search.tree.labels import FAN, closed_children
from numbaknn._simd.contract import GAP, SINGLES, SQUARED_GAP
from numbaknn._simd.targets import PANEL
from numbaknn._simd.vectors import (
    Vector,
    convert,
    larger,
    largest,
    load,
    lowest_bit,
    multiply_add,
    smaller,
    smallest,
    splat,
    store,
    without_lowest_bit,
)

_MOST_LEVELS = 8
_LOW, _HIGH = 0, 1


class Path(NamedTuple):
    """A query's way down the tree."""

    point: Array
    first_node: Array  # Of each level.
    node: Array
    gaps: Array  # To the children that are still to be visited, and infinity for the others.


@formula
def carve_path(cursor: Cursor, encoding: Encoding) -> Path:
    return Path(
        carve(cursor, (encoding.centre.size,), np.float64),
        carve(cursor, (_MOST_LEVELS,), np.int64),
        carve(cursor, (_MOST_LEVELS,), np.int64),
        carve(cursor, (_MOST_LEVELS, FAN), np.float64),
    )


@inline
def _panel_range(chunk: Chunk, panel: int, column: int) -> tuple[float, float]:
    """The least and the greatest that a column's true values can be."""
    address, shape = address_in(chunk.panels[panel]), (chunk.encoding.tile.depth, PANEL)
    if chunk.encoding.tile.word == SINGLES:
        words = convert(load(view(address, shape, np.float32), (column, 0), PANEL), np.float64)
    else:
        words = load(view(address, shape, np.float64), (column, 0), PANEL)
    margins = convert(load(chunk.terms.margin, panel * PANEL, PANEL), np.float64)
    return smallest(words - margins), largest(words + margins)


@entry_kernel
def _fill_boxes(whole: Chunk) -> None:
    chunk, boxes = refer(whole), whole.boxes
    below, first, count = -1, 0, len(whole.panels)  # The first nodes of two levels, and children.
    while first < len(boxes):
        for child in range(round_up(count, FAN)):
            for column in range(boxes.shape[1]):
                low, high = math.inf, -math.inf
                if child < count and first == 0:
                    low, high = _panel_range(chunk, child, column)
                elif child < count:
                    low = smallest(load(boxes, (below + child, column, _LOW, 0), FAN))
                    high = largest(load(boxes, (below + child, column, _HIGH, 0), FAN))
                box = boxes[first + child // FAN, column]
                box[_LOW, child % FAN], box[_HIGH, child % FAN] = low, high
        count = ceil_div(count, FAN)
        below, first = first, first + count


@driver
def with_boxes(chunk: Chunk) -> Chunk:
    """The tree over a chunk of float panels in k-d order."""
    nodes = count = ceil_div(len(chunk.panels), FAN)
    while count > 1:
        count = ceil_div(count, FAN)
        nodes += count
    boxes = allocate((nodes, chunk.encoding.tile.depth, 2, FAN), np.float64)
    tree = Chunk(*chunk[:-1], boxes)
    _fill_boxes(tree)
    return tree


@inline
def _gaps_to_children(boxes: Array, node: int, point: Array, operation: int) -> Vector:
    """The tile's sum for the nearest point of each box. It is finite unless the box is empty."""
    sums = splat(0.0, FAN)
    for column in range(boxes.shape[1]):
        low, high = (
            load(boxes, (node, column, _LOW, 0), FAN),
            load(boxes, (node, column, _HIGH, 0), FAN),
        )
        gap = larger(larger(low - point[column], point[column] - high), 0)
        if operation == SQUARED_GAP:
            sums = multiply_add(gap, gap, sums)
        else:
            sums = sums + gap if operation == GAP else larger(sums, gap)
    # Only an empty box has its low side above its high side, by infinity.
    return larger(low - high, smaller(sums, 1e300))


@inline
def _skip_closed(job: Screen, query: int, node: int, gaps: Array) -> None:
    closed = closed_children(job.node_labels, node, job.problem.filters.groups, query)
    while closed:
        gaps[lowest_bit(closed)], closed = math.inf, without_lowest_bit(closed)


@kernel
def walk(job: Screen, block: QueryBlock, slot: int, path: Path) -> None:
    """Filter the panels that may hold a wanted row, nearest first."""
    chunk, gaps, operation = job.chunk, path.gaps, job.chunk.encoding.tile.operation
    top, path.first_node[0], count = 0, 0, ceil_div(len(chunk.panels), FAN)
    while count > 1:
        path.first_node[top + 1] = path.first_node[top] + count
        top, count = top + 1, ceil_div(count, FAN)
    read_scaled(chunk.encoding, job.problem.queries, block.codes.rows[slot], path.point)
    level, child, visits_left = top + 1, 0, job.limits.visits
    while block.live[slot]:
        if level:
            level -= 1
            path.node[level] = child
            node = path.first_node[level] + child
            store(gaps, (level, 0), _gaps_to_children(chunk.boxes, node, path.point, operation))
            if len(job.node_labels):
                _skip_closed(job, block.codes.rows[slot], node, gaps[level])
        else:
            filter_panel(job, block, child, range(slot, slot + 1))
            visits_left -= 1
            if visits_left < 0:
                leave(block, slot)
        # The limit is the threshold, with all its margins, in the units of the tile's sums.
        limit = block.terms.limit[slot]
        nearest = smallest(load(gaps, (level, 0), FAN))
        while nearest > limit or nearest == math.inf:
            level += 1
            if level > top:
                return
            nearest = smallest(load(gaps, (level, 0), FAN))
        lane = lowest_bit(load(gaps, (level, 0), FAN) == nearest)
        gaps[level, lane], child = math.inf, path.node[level] * FAN + lane
