"""Cut the pairs of queries and training rows into items of work."""

from typing import NamedTuple

import numpy as np

from numbaknn._runtime.jit import driver, formula, inline
from numbaknn._runtime.memory import Array, ceil_div, round_up
from numbaknn._runtime.pointers import address_in

ITEMS_PER_WORKER = 4  # So that a slow thread holds nobody up for long.
_CYCLES_PER_ITEM = 1e9  # Ctrl-C waits for a whole item.
_LOCKS, _LOCK_STRIDE = 256, 8


class Grid(NamedTuple):
    """Items of work: blocks of queries, times spans of the training rows or panels."""

    block: int
    spans: int
    items: int


@formula
def plan_grid(queries: int, most: int, step: int, cycles: float, workers: int) -> Grid:
    """Blocks of at most `most` queries, in multiples of `step` where possible.

    Training rows are split only when there are too few blocks, or when a block takes too long.
    """
    blocks = max(ceil_div(queries, most), min(workers, queries // max(8, 4 * step)))
    is_enough = blocks >= workers  # Whole steps may then leave a few idle, which costs less.
    if is_enough:
        blocks = round_up(blocks, workers)
    block = min(most, queries, round_up(ceil_div(queries, blocks), step))
    blocks = ceil_div(queries, block)
    spans = 1 if is_enough else ceil_div(workers, blocks)
    if spans > 1 and blocks * spans % workers:
        spans = ceil_div(workers * ITEMS_PER_WORKER, blocks)
    spans = max(spans, int(cycles / blocks / _CYCLES_PER_ITEM) + 1)
    return Grid(block, spans, blocks * spans)


@inline
def locate(grid: Grid, item: int, queries: int, size: int) -> tuple[range, range]:
    """An item's queries, and its part of `size` rows or panels."""
    blocks = grid.items // grid.spans
    first, span = item % blocks * grid.block, item // blocks
    part = range(size * span // grid.spans, size * (span + 1) // grid.spans)
    return range(first, min(first + grid.block, queries)), part


@driver
def new_locks(grid: Grid) -> Array:
    """Locks for threads that share queries, each in a cache line of its own."""
    return np.zeros((_LOCKS if grid.spans > 1 else 0) * _LOCK_STRIDE, np.int64)


@inline
def lock_for(grid: Grid, locks: Array, query: int) -> int:
    """The address of a query's lock if threads can share the query, and otherwise 0."""
    return address_in(locks) + (query & _LOCKS - 1) * 8 * _LOCK_STRIDE if grid.spans > 1 else 0
