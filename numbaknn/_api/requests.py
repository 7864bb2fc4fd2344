"""Check the arguments that all searches share, for the functions and for `Index` alike."""

from typing import Any, NamedTuple

import numpy as np

from numbaknn._api.arrays import (
    ArrayLike,
    as_array,
    check_widths,
    query_rows,
    shaped_like,
    table_rows,
)
from numbaknn._api.filters import as_mask, labels_for
from numbaknn._api.groups import as_groups
from numbaknn._api.metrics import check_metric_width
from numbaknn._api.radii import as_radii
from numbaknn._api.scalars import as_integer
from numbaknn._metrics.metric import KernelMetric
from numbaknn._rows.sparse import sparse_or_none
from numbaknn._rows.values import check_values
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import Array, Memory, keep_alive, parse_memory
from numbaknn._runtime.optional import is_none
from numbaknn._search.collect.filters import NOT_AMONG_ROWS, Filters
from numbaknn._search.nearest import Lists
from numbaknn._search.radius_parts import counts_within, rows_within
from numbaknn._search.repeats import nearest_without_repeats
from numbaknn._search.request import Request
from numbaknn._search.segments import Segments
from numbaknn.results import Neighbors, RadiusNeighbors


class TrainingSet(NamedTuple):
    """What is searched."""

    rows: Array
    metric: KernelMetric
    segments: Segments | None  # If these are an index's, `rows` gives only their shape.


class Options(NamedTuple):
    """The keywords of a search, as the user gave them."""

    mask: ArrayLike | None
    groups: ArrayLike | None
    train_groups: ArrayLike | None
    memory: Memory
    progress: bool


@driver
def budget_beside(memory: Memory, held: int) -> int:
    """What is left of the user's budget beside `held` bytes. A search always gets half of it."""
    budget = parse_memory(memory)
    return budget - min(held, budget // 2)


@driver
def open_request(
    X: Array, training: TrainingSet, options: Options, own_row: int
) -> tuple[Request, Any]:
    """A request, and the arrays that must outlive it."""
    queries, train = query_rows(X, "X"), table_rows(training.rows, "X_train")
    check_widths(queries, train)
    check_metric_width(training.metric, train.width)
    mask, groups = as_mask(options.mask), as_groups(options.groups, options.train_groups)
    filters = Filters(
        labels_for(mask, "mask", train.size),
        labels_for(groups[0], "groups", queries.size),
        labels_for(groups[1], "train_groups", train.size),
        own_row,
    )
    check_values(queries, "X", training.metric.traits.domain)
    if queries.size == 0 and training.segments is None:  # Otherwise the kernels check as they read.
        check_values(train, "X_train", training.metric.traits.domain)
    budget, progress = budget_beside(options.memory, groups[2]), bool(options.progress)
    is_sparse = sparse_or_none(training.rows)
    request = Request(training.metric, queries, train, filters, budget, progress, is_sparse)
    return request, (X, training.rows, mask, groups)


def _radii_if_any(radius: ArrayLike | None, request: Request) -> Array:
    return np.empty(0) if radius is None else as_radii(radius, request.metric, request.queries.size)


@twin(_radii_if_any)
def _radii_if_any_compiled(radius: Any, request: Any) -> Any:
    if is_none(radius):
        return lambda radius, request: np.empty(0)
    return lambda radius, request: as_radii(radius, request.metric, request.queries.size)


@driver
def lists_for(request: Request, k: int, own: int, pad: bool, radius: ArrayLike | None) -> Lists:
    radii = _radii_if_any(radius, request)
    return Lists(as_integer(k, "k"), own, bool(pad) or radius is not None, radii)


@driver
def find_nearest(
    X: ArrayLike,
    training: TrainingSet,
    k: int,
    options: Options,
    pad: bool = False,
    radius: ArrayLike | None = None,
) -> Neighbors:
    test = as_array(X, "X")
    request, arrays = open_request(test, training, options, NOT_AMONG_ROWS)
    lists = lists_for(request, k, 0, pad, radius)
    distances, indices = nearest_without_repeats(request, training.segments, lists)
    keep_alive(arrays)
    return Neighbors(shaped_like(test, distances), shaped_like(test, indices))


@driver
def find_within(
    X: ArrayLike, training: TrainingSet, radius: ArrayLike, options: Options
) -> RadiusNeighbors:
    request, arrays = open_request(as_array(X, "X"), training, options, NOT_AMONG_ROWS)
    radii = as_radii(radius, request.metric, request.queries.size)
    distances, indices, indptr = rows_within(request, training.segments, radii)
    keep_alive(arrays)
    return RadiusNeighbors(distances, indices, indptr)


@driver
def find_counts(X: ArrayLike, training: TrainingSet, radius: ArrayLike, options: Options) -> Array:
    request, arrays = open_request(as_array(X, "X"), training, options, NOT_AMONG_ROWS)
    radii = as_radii(radius, request.metric, request.queries.size)
    counts = counts_within(request, training.segments, radii)
    keep_alive(arrays)
    return counts
