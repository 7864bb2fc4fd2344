"""A forest that threads join without locks. A tree's root is its least row.

`parents` is the address of one int64 for each row. A parent is never above its child, and only
ever falls to another row of the same tree, so a stale value is safe.
"""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from numbaknn._runtime.jit import entry_kernel, inline
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import INT64, address_in, peek


@intrinsic
def compare_and_swap(_: Any, address: Any, old: Any, new: Any) -> Any:
    """Write `new` if the int64 at `address` is still `old`, and tell whether it was."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cell = builder.inttoptr(values[0], INT64.as_pointer())
        return builder.extract_value(builder.cmpxchg(cell, *values[1:], "acq_rel", "acquire"), 1)

    return types.boolean(*[types.int64] * 3), build


@inline
def root_of(parents: int, row: int) -> int:
    """The root of a row's tree. The path to it is halved on the way."""
    while True:
        parent = peek(parents + 8 * row, np.int64)
        grandparent = peek(parents + 8 * parent, np.int64)
        if grandparent == parent:
            return int(parent)
        compare_and_swap(parents + 8 * row, parent, grandparent)
        row = grandparent


@inline
def link(parents: int, row: int, other: int) -> None:
    """Join the trees of two rows."""
    while True:
        row, other = root_of(parents, row), root_of(parents, other)
        low, high = min(row, other), max(row, other)
        if low == high or compare_and_swap(parents + 8 * high, high, low):
            return


@entry_kernel
def link_all(parents: Array, pairs: Array) -> None:
    for pair in range(len(pairs)):
        link(address_in(parents), pairs[pair, 0], pairs[pair, 1])


@entry_kernel
def point_at_roots(parents: Array) -> None:
    for row in range(parents.size):
        parents[row] = parents[parents[row]]  # An earlier row, so it has its root already.
