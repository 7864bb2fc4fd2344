"""Give a search for the k nearest rows its result arrays."""

import numpy as np

from numbaknn._rows.values import check_values
from numbaknn._runtime.jit import driver, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div, check_result_fits
from numbaknn._search.collect.collector import clear, nearest_collector
from numbaknn._search.collect.filters import check_k
from numbaknn._search.collect.sorting import Pairs, slice_pairs
from numbaknn._search.ladder import search
from numbaknn._search.prepared import Prepared
from numbaknn._search.request import Request

_CELLS_PER_ITEM = 1 << 18


@kernel
def _clear_item(pairs: Pairs, item: int, worker: int) -> int:
    start = item * _CELLS_PER_ITEM
    clear(slice_pairs(pairs, start, min(_CELLS_PER_ITEM, pairs.indices.size - start)))
    return 0


@driver
def placeholders(queries: int, k: int) -> tuple[Array, Array]:
    check_result_fits(16.0 * queries * k, "pass fewer queries at a time")
    distances, indices = allocate((queries, k), np.float64), allocate((queries, k), np.int64)
    cycles = 8.0 * indices.size  # Mostly the first touch of each page.
    work = Work(ceil_div(indices.size, _CELLS_PER_ITEM), threads_for(cycles), cycles, 0)
    run(_clear_item, Pairs(distances.ravel(), indices.ravel()), work, None)
    return distances, indices


@driver
def nearest(request: Request, prepared: Prepared | None, k: int, own: int) -> tuple[Array, Array]:
    """The k nearest rows of each query. The first `own` columns are left for the caller to fill."""
    check_k(request.filters, request.queries.size, request.train.size, k, own)
    if prepared is None and request.queries.size * k > request.train.size * request.train.width:
        # Numba would never free the result after an error.
        check_values(request.train, "X_train", request.metric.traits.domain)
    distances, indices = placeholders(request.queries.size, k)
    if k > own:
        kept = Pairs(distances.ravel()[own:], indices.ravel()[own:])
        search(request, prepared, nearest_collector(kept, k - own, k, 0), request.budget)
    return distances, indices
