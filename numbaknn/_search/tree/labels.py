"""Mark the parts of a tree that a query cannot match, so that its walk need not enter them.

Boxes know nothing of filters. Without these labels, a query among many rows of its own group, or
many surplus copies, would visit them all.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._runtime.jit import driver, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div
from numbaknn._search.collect.filters import RowLabels, read_label
from numbaknn._search.screen.chunk import Chunk
from numbaknn._simd.targets import PANEL
from numbaknn._simd.vectors import load, lowest_bit, without_lowest_bit
from numbaknn._simd.widen import LANES

FAN = LANES  # A node's children.
# A child's label is the one group of all its eligible rows, or else one of these.
_EMPTY, _MIXED = np.iinfo(np.int64).min, np.iinfo(np.int64).min + 1
_ROWS_PER_QUERY = 512  # With more rows than this for each query, labelling would not pay.
_NODES_PER_ITEM = 64


class _Job(NamedTuple):
    chunk: Chunk
    eligible: Array
    groups: RowLabels
    labels: Array
    below: int  # The first node of the level below, or -1 where the children are panels.
    children: int
    first: int  # The first node of this level.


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
    stop = min((item + 1) * _NODES_PER_ITEM, ceil_div(job.children, FAN))
    for child in range(item * _NODES_PER_ITEM * FAN, stop * FAN):
        label = _EMPTY
        if child < job.children and job.below < 0:
            label = _panel_label(job, child)
        elif child < job.children:
            for lane in range(FAN):
                label = _joined(label, job.labels[job.below + child, lane])
        job.labels[job.first + child // FAN, child % FAN] = label
    return 0


@driver
def node_labels(chunk: Chunk, eligible: Array, groups: RowLabels, queries: int) -> Array:
    """A label for each child of each node, or none at all where they would not help."""
    is_worthwhile = chunk.strategy.walks_tree and queries * _ROWS_PER_QUERY > chunk.order.size
    if not is_worthwhile or (groups.address == 0 and eligible.all()):
        return allocate((0, FAN), np.int64)
    labels, below, first, children = (
        allocate((len(chunk.boxes), FAN), np.int64),
        -1,
        0,
        eligible.size,
    )
    while first < len(labels):
        nodes, cycles = ceil_div(children, FAN), 50.0 * children
        work = Work(ceil_div(nodes, _NODES_PER_ITEM), threads_for(cycles), cycles, 0)
        run(_label_nodes, _Job(chunk, eligible, groups, labels, below, children, first), work, None)
        below, first, children = first, first + nodes, nodes
    return labels


@inline
def closed_children(labels: Array, node: int, groups: RowLabels, query: int) -> int:
    """One bit for each child that holds no row which the query may match."""
    children = load(labels, (node, 0), FAN)
    group = read_label(groups, query) if groups.address else _EMPTY
    return (children == _EMPTY) | (children == (group if group > _MIXED else _EMPTY))
