"""Give a search its collector, and turn that into the answer."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics import CUSTOM, INNER_PRODUCT, Metric
from numbaknn._rows import Rows, check_values
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, entry_kernel
from numbaknn._runtime.memory import Array, address_of, allocate, check_result_fits, keep_alive
from numbaknn._runtime.progress import close_bar, open_bar
from numbaknn._search.collector import NO_ROW, NOT_WITHIN, Collector, Within, put_all_in_order
from numbaknn._search.filters import Filters, check_on_offer
from numbaknn._search.ladder import Call, search
from numbaknn._search.prepared import Prepared
from numbaknn._search.problem import Problem

_LOG_ENTRY_BYTES = 32


class Request(NamedTuple):
    """A search as the user asked for it."""

    metric: Metric
    queries: Rows
    train: Rows
    filters: Filters
    budget: int
    progress: bool


@driver
def collect(request: Request, prepared: Prepared | None, collector: Collector, budget: int) -> None:
    check_values(request.queries, "X")
    problem = Problem(request.metric, request.queries, request.train, request.filters, collector)
    bar = open_bar(request.progress)
    search(Call(problem, budget, bar), prepared)
    close_bar(bar)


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
    distances, indices = placeholders(request.queries.size, k)
    if k > own:
        collector = Collector(
            k - own, k, 0, distances.ravel()[own:], indices.ravel()[own:], NOT_WITHIN
        )
        collect(request, prepared, collector, request.budget)
        put_all_in_order(collector, request.queries.size)
    else:
        check_values(request.queries, "X")
    return distances, indices


@entry_kernel
def _place_logged(log: Collector, places: Array, starts: Array, result: Collector) -> None:
    """Rows that were retracted come earlier in the log, so their replacements overwrite them."""
    for entry in range(len(places)):
        cell = starts[places[entry, 0]] + places[entry, 1]
        result.distances[cell], result.indices[cell] = log.distances[entry], log.indices[entry]


@driver
def _radius_collector(within: Within, size: int) -> Collector:
    return Collector(0, 0, 0, allocate((size,), np.float64), allocate((size,), np.int64), within)


@driver
def within_radius(
    request: Request, prepared: Prepared | None, radius: float
) -> tuple[Array, Array, Array]:
    """Every row within the radius of each query, as distances, indices and offsets."""
    if math.isnan(radius) or (radius < 0 and request.metric.kind not in (INNER_PRODUCT, CUSTOM)):
        raise InputError("radius must be a number that is not negative, not {}", radius)
    queries, budget = request.queries.size, request.budget - request.budget // 3
    room = min(request.budget // 3 // _LOG_ENTRY_BYTES, queries * request.train.size)
    counts, places = np.zeros(queries + 1, np.int64), allocate((room, 2), np.int64)
    log = _radius_collector(Within(radius, address_of(counts), 0, address_of(places)), room)
    collect(request, prepared, log, budget)
    logged, counts[0] = counts[0], 0
    starts = counts.cumsum()
    check_result_fits(16.0 * starts[-1], "use a smaller radius, or pass fewer queries at a time")
    result = _radius_collector(
        Within(radius, address_of(counts), address_of(starts), 0), int(starts[-1])
    )
    if logged <= room:
        _place_logged(log, places[:logged], starts, result)
    else:
        counts.fill(0)
        collect(request, prepared, result, budget)
    put_all_in_order(result, queries)
    keep_alive(counts)
    return result.distances, result.indices, starts
