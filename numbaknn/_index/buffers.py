"""One query into the caller's buffers, from Python and from `@njit`."""

from typing import Any

import numpy as np
from numba import float64, int64, uint8

from numbaknn._api.arrays import check_widths, query_rows
from numbaknn._index.contents import Snapshot
from numbaknn._rows.rows import Rows, slice_rows
from numbaknn._rows.sparse import sparse_or_none
from numbaknn._rows.values import check_values, refuse_values
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import CACHE_LINE, Array, allocate, keep_alive
from numbaknn._search.collect.sorting import Pairs
from numbaknn._search.segments import Segments
from numbaknn._search.single import arena_for, largest_arena, search_one
from numbaknn._search.sparse.single import search_one_sparse, sparse_scratch_size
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
def _scratch_size(snapshot: Snapshot, k: int, is_sparse: bool | None) -> int:
    _, metric, segments = snapshot.training
    if is_sparse is not None and metric.traits.sparse_lanes:
        return sparse_scratch_size(segments, k)
    return largest_arena(segments, k) + CACHE_LINE


@driver
def new_scratch(snapshot: Snapshot, k: int) -> Array:
    check_k(k, snapshot.size)
    return allocate((_scratch_size(snapshot, k, sparse_or_none(snapshot.training.rows)),), np.uint8)


@driver
def _fill_by_nonzeros(
    snapshot: Snapshot, query: Rows, out: Pairs, scratch: Array, is_sparse: bool | None
) -> bool:
    """False unless the rows are sparse, and the metric lets a search follow their nonzeros."""
    _, metric, segments = snapshot.training
    if is_sparse is not None and metric.traits.sparse_lanes:
        check_values(query, "X", metric.traits.domain)
        if not search_one_sparse(segments, metric, query, out, scratch):
            raise InputError("scratch is too small for rows this long; pass a larger uint8 array")
        return True
    return False


@driver
def fill_buffers(
    snapshot: Snapshot, x: Array, distances: Array, indices: Array, scratch: Array
) -> None:
    segments: Segments
    _, metric, segments = snapshot.training
    query, last = query_rows(x, "x"), segments[len(segments) - 1]
    check_widths(query, last.train)
    _check_buffers(distances, indices, scratch)
    if query.size != 1 or len(distances) != len(indices):
        raise InputError("knn_into takes one query, and two buffers of one length")
    check_k(len(indices), snapshot.size)
    out, is_sparse = Pairs(distances, indices), sparse_or_none(snapshot.training.rows)
    if _fill_by_nonzeros(snapshot, query, out, scratch, is_sparse):
        keep_alive(x)
        return
    # The last segment's needs never change, so old scratch memory stays good.
    if scratch.size < arena_for(last, len(indices)) + CACHE_LINE:
        raise InputError(
            "scratch is too small; take it from this index's scratch({})", len(indices)
        )
    if not search_one(segments, metric, query, out, scratch):
        refuse_values(query, slice_rows(query, 0, 0), metric.traits.domain)
