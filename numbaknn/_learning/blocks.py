"""Queries vote in blocks, since all their neighbours at once might not fit the memory budget."""

from typing import Any, NamedTuple

from numbaknn._arguments import ArrayLike, is_none
from numbaknn._learning.labels import as_labels, check_length
from numbaknn._rows import Rows, check_values
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import Array, Memory, parse_memory
from numbaknn._runtime.progress import Bar

_BYTES_FOUND = 16  # For each neighbour: a distance and an index.
_BYTES_TO_VOTE = 128  # The same, with the vote's arrays and a few made by a weights function.


class Blocks(NamedTuple):
    size: int  # Queries in a block.
    memory: int  # What is left for the search.
    is_single: bool


@driver
def plan_blocks(queries: Rows, k: int, memory: Memory) -> Blocks:
    budget, k = parse_memory(memory), max(k, 1)
    size = max(1, min(queries.size, budget // _BYTES_TO_VOTE // k))
    if size < queries.size:
        check_values(queries, "X")  # A search would count the row from its own block.
    return Blocks(size, budget - budget // _BYTES_TO_VOTE * _BYTES_FOUND, size >= queries.size)


def advance(bar: Bar, pairs: int) -> None:
    """Count a finished block. A single block shows the search's own bar instead."""
    if bar is not None:
        bar.update(pairs)


twin(advance)(lambda bar, pairs: lambda bar, pairs: None)


def as_groups(groups: ArrayLike | None, num_rows: int) -> Array | None:
    """The queries' groups, in a form that `part_of` can cut."""
    return None if groups is None else _one_each(groups, num_rows)


@driver
def _one_each(groups: ArrayLike, num_rows: int) -> Array:
    labels = as_labels(groups, "groups")
    check_length(len(labels), "groups", num_rows, "X")
    return labels


@twin(as_groups)
def _as_groups_compiled(groups: Any, num_rows: Any) -> Any:
    if is_none(groups):
        return lambda groups, num_rows: None
    return lambda groups, num_rows: _one_each(groups, num_rows)


def part_of(groups: Array | None, start: int, stop: int) -> Array | None:
    return None if groups is None else groups[start:stop]


@twin(part_of)
def _part_of_compiled(groups: Any, start: Any, stop: Any) -> Any:
    if is_none(groups):
        return lambda groups, start, stop: None
    return lambda groups, start, stop: groups[start:stop]
