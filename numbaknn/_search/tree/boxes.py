"""Boxes over panels in k-d order, and a query's lengths to boxes and to rows.

A node holds the boxes of 16 children, which one vector measures at once. Level 0 boxes the panels,
each later level boxes the nodes of the one before, and the root comes last.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._runtime.jit import driver, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div
from numbaknn._runtime.pointers import address_in, view
from numbaknn._search.screen.chunk import Chunk
from numbaknn._simd.contract import GAP, SINGLES, SQUARED_GAP
from numbaknn._simd.costs import BOX_COLUMN
from numbaknn._simd.targets import PANEL
from numbaknn._simd.vectors import (
    Vector,
    absolute,
    convert,
    larger,
    largest,
    load,
    multiply_add,
    smaller,
    smallest,
    splat,
)
from numbaknn._simd.widen import LANES

FAN = LANES  # A node's children.
_NODES_PER_ITEM = 32
_LOW, _HIGH = 0, 1


class Level(NamedTuple):
    """The nodes at one height of a tree."""

    first: int
    children: int
    below: int  # The first node of the level below, or -1 where the children are panels.


class _Job(NamedTuple):
    chunk: Chunk
    level: Level


@driver
def lowest_level(chunk: Chunk) -> Level:
    return Level(0, len(chunk.panels), -1)


@driver
def level_above(level: Level) -> Level:
    nodes = ceil_div(level.children, FAN)
    return Level(level.first + nodes, nodes, level.first)


@driver
def work_on(level: Level, cycles_per_child: float) -> Work:
    cycles = cycles_per_child * level.children
    return Work(ceil_div(level.children, _NODES_PER_ITEM * FAN), threads_for(cycles), cycles, 0)


@inline
def children_in(level: Level, item: int) -> range:
    """Those of one item of `work_on`. The last node's may go past the level's."""
    stop = min((item + 1) * _NODES_PER_ITEM, ceil_div(level.children, FAN))
    return range(item * _NODES_PER_ITEM * FAN, stop * FAN)


@inline
def _words(chunk: Chunk, place: int, column: int) -> Vector:
    """One column of a vector of rows."""
    address, shape = address_in(chunk.panels[np.uint64(place // PANEL)]), (column + 1, PANEL)
    cell = column, place & PANEL - 1
    if chunk.encoding.tile.word == SINGLES:
        return convert(load(view(address, shape, np.float32), cell, LANES), np.float64)
    return load(view(address, shape, np.float64), cell, LANES)


@inline
def _panel_range(chunk: Chunk, panel: int, column: int) -> tuple[float, float]:
    """The least and the greatest that a column's true values can be."""
    lows, highs = splat(math.inf, LANES), splat(-math.inf, LANES)
    for place in range(panel * PANEL, (panel + 1) * PANEL, LANES):
        words, margins = (
            _words(chunk, place, column),
            convert(load(chunk.terms.margin, place, LANES), np.float64),
        )
        lows, highs = smaller(words - margins, lows), larger(words + margins, highs)
    return smallest(lows), largest(highs)


@kernel
def _fill_boxes(job: _Job, item: int, worker: int) -> int:
    boxes, level = job.chunk.boxes, job.level
    for child in children_in(level, item):
        for column in range(boxes.shape[1]):
            low, high = math.inf, -math.inf
            if child < level.children and level.below < 0:
                low, high = _panel_range(job.chunk, child, column)
            elif child < level.children:
                low = smallest(load(boxes, (level.below + child, column, _LOW, 0), FAN))
                high = largest(load(boxes, (level.below + child, column, _HIGH, 0), FAN))
            box = boxes[level.first + child // FAN, column]
            box[_LOW, child % FAN], box[_HIGH, child % FAN] = low, high
    return 0


@driver
def with_boxes(chunk: Chunk) -> Chunk:
    """The tree over a chunk of float panels in k-d order."""
    level, width = level_above(lowest_level(chunk)), chunk.encoding.tile.depth
    while level.children > 1:
        level = level_above(level)
    tree = Chunk(*chunk[:-1], allocate((level.first, width, 2, FAN), np.float64))
    level = lowest_level(tree)
    while level.first < len(tree.boxes):
        run(_fill_boxes, _Job(tree, level), work_on(level, BOX_COLUMN * width), None)
        level = level_above(level)
    return tree


@inline
def _with_gaps(sums: Vector, gaps: Vector, operation: int) -> Vector:
    if operation == SQUARED_GAP:
        return multiply_add(gaps, gaps, sums)
    return sums + absolute(gaps) if operation == GAP else larger(sums, absolute(gaps))


@inline
def sums_to_children(
    chunk: Chunk, node: int, point: Array, periods: Array, operation: int
) -> Vector:
    """The length to each box, squared if Euclidean. It is infinite only if the box is empty.

    `periods` is empty, or has one for each column.
    """
    boxes, sums = chunk.boxes, splat(0.0, FAN)
    for column in range(boxes.shape[1]):
        before = load(boxes, (node, column, _LOW, 0), FAN) - point[np.uint64(column)]
        after = point[np.uint64(column)] - load(boxes, (node, column, _HIGH, 0), FAN)
        gaps = larger(before, after)
        if periods.size:  # The other way round leads to the box's far side.
            gaps = smaller(periods[np.uint64(column)] + smaller(before, after), gaps)
        sums = _with_gaps(sums, larger(gaps, 0), operation)
    return convert(sums, np.float32)


@inline
def sums_to_rows(chunk: Chunk, place: int, point: Array, periods: Array, operation: int) -> Vector:
    """Likewise, to the words of a vector of rows."""
    sums = splat(0.0, LANES)
    for column in range(chunk.encoding.tile.depth):
        gaps = _words(chunk, place, column) - point[np.uint64(column)]
        if periods.size:
            gaps = smaller(periods[np.uint64(column)] - absolute(gaps), absolute(gaps))
        sums = _with_gaps(sums, gaps, operation)
    return convert(sums, np.float32)
