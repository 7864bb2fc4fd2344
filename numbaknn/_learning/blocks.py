"""Queries vote in blocks, since all their neighbours at once might not fit the memory budget."""

from typing import Any, NamedTuple

import numpy as np

from numbaknn._api.arrays import query_rows
from numbaknn._api.filters import as_groups, labels_for
from numbaknn._api.requests import Options, TrainingSet, find_nearest
from numbaknn._rows.values import check_values
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import Array, parse_memory
from numbaknn._runtime.optional import is_none
from numbaknn._runtime.progress import Bar, advance, expect, open_bar
from numbaknn.results import Neighbors

_BYTES_FOUND = 16  # For each neighbour: a distance and an index.
_BYTES_TO_VOTE = 128  # The same, with the vote's arrays and a few made by a weights function.


class Blocks(NamedTuple):
    """A search that is made `size` queries at a time. The caller closes the bar."""

    queries: Array
    training: TrainingSet
    k: int
    options: Options
    size: int
    bar: Bar  # Counts blocks. A single block shows the search's own, finer bar instead.


@driver
def plan_blocks(X: Array, training: TrainingSet, k: int, options: Options) -> Blocks:
    rows, num_neighbors = query_rows(X, "X"), parse_memory(options.memory) // _BYTES_TO_VOTE
    size = max(1, num_neighbors // max(k, 1))
    is_single = size >= rows.size
    groups, train_groups = as_groups(options.groups, options.train_groups)
    labels_for(groups, "groups", rows.size)  # Checks their number before they are cut.
    if not is_single:
        check_values(rows, "X")  # A search would count the row from its own block.
    bar = open_bar(options.progress and not is_single)
    expect(bar, rows.size * len(training.rows))
    memory = parse_memory(options.memory) - num_neighbors * _BYTES_FOUND
    each = Options(options.mask, groups, train_groups, memory, options.progress and is_single)
    return Blocks(np.atleast_2d(X), training, k, each, size, bar)


@driver
def search_block(blocks: Blocks, start: int) -> Neighbors:
    """The neighbours of the block of queries that begins at `start`."""
    mask, groups, train_groups, memory, progress = blocks.options
    stop = start + blocks.size
    options = Options(mask, _part_of(groups, start, stop), train_groups, memory, progress)
    found = find_nearest(blocks.queries[start:stop], blocks.training, blocks.k, options)
    advance(blocks.bar, len(found.indices) * len(blocks.training.rows))
    return found


def _part_of(groups: Array | None, start: int, stop: int) -> Array | None:
    return None if groups is None else groups[start:stop]


@twin(_part_of)
def _part_of_compiled(groups: Any, start: Any, stop: Any) -> Any:
    if is_none(groups):
        return lambda groups, start, stop: None
    return lambda groups, start, stop: groups[start:stop]
