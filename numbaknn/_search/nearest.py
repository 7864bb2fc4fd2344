"""Give a search for the k nearest rows its result arrays."""

import math

import numpy as np

from numbaknn._runtime.jit import driver
from numbaknn._runtime.memory import Array, allocate, check_result_fits
from numbaknn._search.collector import NO_ROW, NOT_WITHIN, Collector
from numbaknn._search.filters import check_on_offer
from numbaknn._search.ladder import Request, search
from numbaknn._search.prepared import Prepared
from numbaknn._search.sorting import Pairs
from numbaknn._values import check_values


@driver
def placeholders(queries: int, k: int) -> tuple[Array, Array]:
    check_result_fits(16.0 * queries * k, "pass fewer queries at a time")
    distances, indices = allocate((queries, k), np.float64), allocate((queries, k), np.int64)
    distances.fill(math.inf)
    indices.fill(NO_ROW)
    return distances, indices


@driver
def nearest(request: Request, prepared: Prepared | None, k: int, own: int) -> tuple[Array, Array]:
    """The k nearest rows of each query. The first `own` columns are left for the caller to fill."""
    check_on_offer(request.filters, request.queries.size, request.train.size, k, own)
    if prepared is None and request.queries.size * k > request.train.size * request.train.width:
        check_values(request.train, "X_train")  # Numba would never free the result after an error.
    distances, indices = placeholders(request.queries.size, k)
    if k > own:
        kept = Pairs(distances.ravel()[own:], indices.ravel()[own:])
        search(request, prepared, Collector(k - own, k, 0, kept, NOT_WITHIN), request.budget)
    return distances, indices
