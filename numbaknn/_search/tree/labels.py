"""Mark the parts of a tree that a query cannot match, so that its walk need not enter them.

Boxes know nothing of filters. Without these labels, a query among many rows of its own group, or
many surplus copies, would visit them all.

A search that links rows has a second set of labels, which its walks fill in: one row of each child
whose rows have all been linked together.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._runtime.jit import driver, inline, kernel
from numbaknn._runtime.launch import run
from numbaknn._runtime.memory import Array, allocate
from numbaknn._search.collect.collector import LINKED
from numbaknn._search.collect.filters import RowLabels, read_label
from numbaknn._search.collect.links import root_of
from numbaknn._search.problem import Problem
from numbaknn._search.screen.chunk import Chunk
from numbaknn._search.screen.state import Screen
from numbaknn._search.tree.boxes import FAN, Level, children_in, level_above, lowest_level, work_on
from numbaknn._simd.costs import LABEL_CHILD
from numbaknn._simd.targets import PANEL
from numbaknn._simd.vectors import first_bits, load, lowest_bit, without_lowest_bit

# A child's label is the one group of all its eligible rows, or else one of these.
_EMPTY, _MIXED = np.iinfo(np.int64).min, np.iinfo(np.int64).min + 1
_ROWS_PER_QUERY = 512  # With more rows than this for each query, labelling would not pay.


class _Job(NamedTuple):
    chunk: Chunk
    eligible: Array
    groups: RowLabels
    labels: Array
    level: Level


@inline
def _joined(label: int, other: int) -> int:
    if label == _EMPTY:
        return other
    return _MIXED if other != _EMPTY and other != label else label


@inline
def _panel_label(job: _Job, panel: int) -> int:
    lanes, label = job.eligible[panel], _EMPTY
    if not job.groups.address:
        return _MIXED if lanes else _EMPTY
    while lanes and label != _MIXED:
        row = job.chunk.first + job.chunk.order[panel * PANEL + lowest_bit(lanes)]
        label, lanes = (
            _joined(label, max(read_label(job.groups, row), _MIXED)),
            without_lowest_bit(lanes),
        )
    return label


@kernel
def _label_nodes(job: _Job, item: int, worker: int) -> int:
    level = job.level
    for child in children_in(level, item):
        label = _EMPTY
        if child < level.children and level.below < 0:
            label = _panel_label(job, child)
        elif child < level.children:
            for lane in range(FAN):
                label = _joined(label, job.labels[level.below + child, lane])
        job.labels[level.first + child // FAN, child % FAN] = label
    return 0


@driver
def node_labels(problem: Problem, chunk: Chunk, eligible: Array, queries: int) -> Array:
    """A label for each child of each node, or none at all where they would not help."""
    groups, links = problem.filters.train_groups, problem.collector.kind == LINKED
    is_busy = chunk.strategy.walks_tree and (links or queries * _ROWS_PER_QUERY > chunk.order.size)
    if not is_busy or (not links and groups.address == 0 and eligible.all()):
        return allocate((0, FAN), np.int64)
    nodes, level = len(chunk.boxes), lowest_level(chunk)
    labels = np.full((2 * nodes if links else nodes, FAN), _MIXED, np.int64)
    while level.first < nodes:
        run(
            _label_nodes,
            _Job(chunk, eligible, groups, labels, level),
            work_on(level, LABEL_CHILD),
            None,
        )
        level = level_above(level)
    return labels


@inline
def closed_children(labels: Array, node: int, groups: RowLabels, query: int) -> int:
    """One bit for each child that holds no row which the query may match."""
    children = load(labels, (node, 0), FAN)
    group = read_label(groups, query) if groups.address else _EMPTY
    return (children == _EMPTY) | (children == (group if group > _MIXED else _EMPTY))


@inline
def _common_root(job: Screen, node: int, child: int) -> int:
    """The root of all the eligible rows below a child, as far as is known, or else _MIXED."""
    chunk, parents, root = job.chunk, job.problem.collector.tally.counts, _EMPTY
    lanes = job.eligible[child] if node < 0 else ~(load(job.node_labels, (node, 0), FAN) == _EMPTY)
    lanes &= -1 if node < 0 else first_bits(FAN)
    while lanes and root != _MIXED:
        lane, lanes = lowest_bit(lanes), without_lowest_bit(lanes)
        if node < 0:
            row = chunk.first + chunk.order[child * PANEL + lane]
        else:
            row = job.node_labels[len(chunk.boxes) + node, lane]
        root = _joined(root, _MIXED if row == _MIXED else root_of(parents, row))
    return root if root >= 0 else _MIXED


@kernel
def is_linked_to(job: Screen, first_nodes: Array, level: int, child: int, query: int) -> bool:
    """Whether all the rows below a child of some level are known to be linked to a query."""
    cell = len(job.chunk.boxes) + first_nodes[level] + child // FAN, child % FAN
    parents, row = job.problem.collector.tally.counts, job.node_labels[cell]
    if row == _MIXED:
        row = _common_root(job, first_nodes[level - 1] + child if level else -1, child)
        if row == _MIXED:
            return False
        job.node_labels[cell] = row
    return root_of(parents, row) == root_of(parents, query)
