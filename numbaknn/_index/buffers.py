"""One query into the caller's buffers, from Python and from `@njit`."""

from typing import Any

import numpy as np
from numba import float64, int64, uint8

from numbaknn._api.arrays import check_widths, query_rows
from numbaknn._index.contents import Snapshot
from numbaknn._rows.rows import slice_rows
from numbaknn._rows.values import refuse_values
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import CACHE_LINE, Array, allocate
from numbaknn._search.collect.sorting import Pairs
from numbaknn._search.single import arena_for, largest_arena, search_one
from numbaknn._search.supply import check_k

_BUFFERS = (
    "distances, indices and scratch must be contiguous, writable 1-D arrays "
    "of float64, int64 and uint8"
)


def _check_buffers(distances: Any, indices: Any, scratch: Any) -> None:
    for array, dtype in (distances, np.float64), (indices, np.int64), (scratch, np.uint8):
        if not (
            isinstance(array, np.ndarray)
            and array.dtype == dtype
            and array.ndim == 1
            and array.flags.carray
        ):
            raise TypeError(_BUFFERS)


@twin(_check_buffers)
def _check_buffers_compiled(distances: Any, indices: Any, scratch: Any) -> Any:
    if (distances, indices, scratch) != (float64[::1], int64[::1], uint8[::1]):
        raise TypeError(_BUFFERS)
    return lambda distances, indices, scratch: None


@driver
def new_scratch(snapshot: Snapshot, k: int) -> Array:
    check_k(k, snapshot.size)
    return allocate((largest_arena(snapshot.training.segments, k) + CACHE_LINE,), np.uint8)


@driver
def fill_buffers(
    snapshot: Snapshot, x: Array, distances: Array, indices: Array, scratch: Array
) -> None:
    _, metric, segments = snapshot.training
    query, last = query_rows(x, "x"), segments[len(segments) - 1]
    check_widths(query, last.train)
    _check_buffers(distances, indices, scratch)
    if query.size != 1 or len(distances) != len(indices):
        raise InputError("knn_into takes one query, and two buffers of one length")
    check_k(len(indices), snapshot.size)
    # The last segment's needs never change, so old scratch memory stays good.
    if scratch.size < arena_for(last, len(indices)) + CACHE_LINE:
        raise InputError(
            "scratch is too small; take it from this index's scratch({})", len(indices)
        )
    if not search_one(segments, metric, query, Pairs(distances, indices), scratch):
        refuse_values(query, slice_rows(query, 0, 0), metric.traits.domain)
