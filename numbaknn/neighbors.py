"""Exact search. All but `no_neighbors` and `refine_knn` also work inside `@njit`."""

import numpy as np

from numbaknn._api.arrays import ArrayLike, as_array, table_rows
from numbaknn._api.matching import takes_frames
from numbaknn._api.metrics import MetricLike, as_metric
from numbaknn._api.requests import (
    Options,
    TrainingSet,
    find_counts,
    find_nearest,
    find_within,
    lists_for,
    open_request,
)
from numbaknn._api.small_calls import small_search, with_shortcut
from numbaknn._matrix.pair import fill_own_distances
from numbaknn._runtime.jit import driver
from numbaknn._runtime.memory import Array, Memory, keep_alive
from numbaknn._search.collect.collector import nearest_collector
from numbaknn._search.collect.filters import NOT_AMONG_ROWS
from numbaknn._search.collect.sorting import Pairs
from numbaknn._search.ladder import search
from numbaknn._search.nearest import nearest, placeholders
from numbaknn.results import Neighbors, RadiusNeighbors

__all__ = [
    "Neighbors",
    "RadiusNeighbors",
    "knn",
    "knn_graph",
    "no_neighbors",
    "radius_counts",
    "radius_neighbors",
    "refine_knn",
]


@with_shortcut(small_search)
@takes_frames("X", "X_train")
@driver
def knn(
    X: ArrayLike,
    X_train: ArrayLike,
    k: int,
    metric: MetricLike = "euclidean",
    *,
    p: float = 2,
    mask: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    train_groups: ArrayLike | None = None,
    memory: Memory = None,
    progress: bool = False,
    pad: bool = False,
    radius: ArrayLike | None = None,
) -> Neighbors:
    """The first `k` rows of `X_train` for each row of `X`, in order of (distance, index).

    Distances are float64 and indices int64, of shape (len(X), k), or (k,) for a 1-D query.

    `mask` tells which training rows may be returned. With `groups` and `train_groups`, a query
    never matches a row of its own group. `memory` bounds the working memory: by default 256 MB,
    or 32 MB a core if that is more.

    With `pad`, a list may come up short, and its missing places hold distance inf and index -1.
    `radius`, one number or one for each query, leaves out the rows beyond it and implies `pad`.
    """
    training = TrainingSet(as_array(X_train, "X_train"), as_metric(metric, p), None)
    options = Options(mask, groups, train_groups, memory, progress)
    return find_nearest(X, training, k, options, pad, radius)


@takes_frames("X")
@driver
def knn_graph(
    X: ArrayLike,
    k: int,
    metric: MetricLike = "euclidean",
    include_self: bool = False,
    *,
    p: float = 2,
    mask: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    memory: Memory = None,
    progress: bool = False,
    pad: bool = False,
    radius: ArrayLike | None = None,
) -> Neighbors:
    """The `k` nearest other rows of each row of `X`. The keywords are those of `knn`.

    A row is told from its copies by its number. With `include_self` it comes first in its own
    list, as one of the `k`, whatever the mask and groups say.
    """
    rows, options = as_array(X, "X"), Options(mask, groups, groups, memory, progress)
    table_rows(rows, "X")
    request, arrays = open_request(rows, TrainingSet(rows, as_metric(metric, p), None), options, 0)
    lists = lists_for(request, k, 1 if include_self else 0, pad, radius)
    distances, indices = nearest(request, None, lists)
    if include_self:
        fill_own_distances(request.metric, request.queries, distances, indices, request.is_sparse)
    keep_alive(arrays)
    return Neighbors(distances, indices)


@takes_frames("X", "X_train")
@driver
def radius_neighbors(
    X: ArrayLike,
    X_train: ArrayLike,
    radius: ArrayLike,
    metric: MetricLike = "euclidean",
    *,
    p: float = 2,
    mask: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    train_groups: ArrayLike | None = None,
    memory: Memory = None,
    progress: bool = False,
) -> RadiusNeighbors:
    """Every row of `X_train` at most `radius` from each row of `X`.

    `radius` is one number, or one for each row of `X`. The keywords are those of `knn`.
    """
    training = TrainingSet(as_array(X_train, "X_train"), as_metric(metric, p), None)
    return find_within(X, training, radius, Options(mask, groups, train_groups, memory, progress))


@takes_frames("X", "X_train")
@driver
def radius_counts(
    X: ArrayLike,
    X_train: ArrayLike,
    radius: ArrayLike,
    metric: MetricLike = "euclidean",
    *,
    p: float = 2,
    mask: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    train_groups: ArrayLike | None = None,
    memory: Memory = None,
    progress: bool = False,
) -> Array:
    """How many rows `radius_neighbors` would give each row of `X`, without holding them."""
    training = TrainingSet(as_array(X_train, "X_train"), as_metric(metric, p), None)
    return find_counts(X, training, radius, Options(mask, groups, train_groups, memory, progress))


def no_neighbors(num_queries: int, k: int) -> Neighbors:
    """A result for `refine_knn` to start from: infinite distances, and the largest int64 index."""
    return Neighbors(*placeholders(num_queries, k))


@takes_frames("X", "shard")
def refine_knn(
    best: Neighbors,
    X: ArrayLike,
    shard: ArrayLike,
    first_row: int,
    metric: MetricLike = "euclidean",
    *,
    p: float = 2,
    memory: Memory = None,
    first_query: int | None = None,
) -> None:
    """Improve `best` in place with one shard of the training rows, which starts at `first_row`.

    After every shard, in any order, `best` equals `knn` on them all. If `first_query` is given,
    query i is training row `first_query + i` and never matches it. After an error or an
    interrupt, `best` holds part of the shard and must not be refined with it again.
    """
    own_row = NOT_AMONG_ROWS if first_query is None else int(first_query - first_row)
    training = TrainingSet(as_array(shard, "X_train"), as_metric(metric, p), None)
    request, arrays = open_request(
        as_array(X, "X"), training, Options(None, None, None, memory, False), own_row
    )
    shape = request.queries.size, best.indices.shape[-1]
    for array, dtype in zip(best, (np.float64, np.int64), strict=True):
        if array.shape != shape or array.dtype != dtype or not array.flags.carray or shape[1] == 0:
            raise ValueError(
                f"best must be a writable result for {shape[0]} queries, as from no_neighbors"
            )
    k = shape[1]
    kept = Pairs(best.distances.ravel(), best.indices.ravel())
    search(request, None, nearest_collector(kept, k, k, int(first_row)), request.budget)
    keep_alive(arrays)
