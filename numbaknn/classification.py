"""Predict labels by a vote of the nearest training rows."""

import numpy as np

from numbaknn._arguments import (
    ArrayLike,
    MetricLike,
    as_array,
    as_integer,
    query_rows,
    shaped_like,
    table_rows,
)
from numbaknn._learning.blocks import advance, as_groups, part_of, plan_blocks
from numbaknn._learning.labels import as_labels, check_length, rank
from numbaknn._learning.tally import cast_ballots, prefers_nearest, running_leaders
from numbaknn._learning.weights import Weights, check_weights
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver
from numbaknn._runtime.memory import Array, Memory
from numbaknn._runtime.progress import close_bar, expect, open_bar
from numbaknn.neighbors import Neighbors, knn


@driver
def classify(
    X: ArrayLike,
    X_train: ArrayLike,
    y_train: ArrayLike,
    k: int,
    metric: MetricLike = "euclidean",
    weights: Weights = "uniform",
    *,
    ties: str = "smallest",
    p: float = 2,
    mask: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    train_groups: ArrayLike | None = None,
    memory: Memory = None,
    progress: bool = False,
) -> Array:
    """The label that the k nearest rows of `X_train` vote for, for each row of `X`.

    `y_train` holds one label for each training row, of any hashable type; inside `@njit`, integers.

    `weights` is "uniform", "distance" (the inverse, with exact matches taking all the weight), or a
    function from distances of shape (queries, k) to weights of that shape, none below 0. The
    function may get the queries in several blocks.

    A tied vote goes to the "smallest" label, or with `ties="nearest"` to the tied label that has
    the nearest neighbour. The other arguments are those of `knn`.
    """
    data, train, k = as_array(X, "X"), as_array(X_train, "X_train"), as_integer(k, "k")
    rows, labels = query_rows(data, "X"), as_labels(y_train, "y_train")
    check_length(len(labels), "y_train", table_rows(train, "X_train").size, "X_train")
    check_weights(weights, metric, p)
    ranks, by_nearest = rank(labels, "y_train"), prefers_nearest(ties)
    queries, query_groups = np.atleast_2d(data), as_groups(groups, rows.size)
    blocks = plan_blocks(rows, k, memory)
    predicted = np.empty(rows.size, labels.dtype)
    bar = open_bar(progress and not blocks.is_single)
    expect(bar, rows.size * len(train))
    for start in range(0, max(rows.size, 1), blocks.size):  # Even no queries get checked.
        stop = min(start + blocks.size, rows.size)
        found = knn(
            queries[start:stop],
            train,
            k,
            metric,
            p=p,
            mask=mask,
            groups=part_of(query_groups, start, stop),
            train_groups=train_groups,
            memory=blocks.memory,
            progress=progress and blocks.is_single,
        )
        winners = _winning_rows(found.distances, found.indices, ranks, weights, by_nearest)
        predicted[start:stop] = labels[winners]
        advance(bar, (stop - start) * len(train))
    close_bar(bar)
    return shaped_like(data, predicted)


@driver
def vote(
    neighbors: Neighbors, y_train: ArrayLike, weights: Weights = "uniform", ties: str = "smallest"
) -> Array:
    """What `classify` predicts, from neighbours that `knn`, `knn_graph` or an `Index` has found."""
    if len(neighbors) != 2 or neighbors[0].shape != neighbors[1].shape:
        raise InputError("neighbors must be the (distances, indices) of a search for k neighbours")
    distances, indices = np.atleast_2d(neighbors[0]), np.atleast_2d(neighbors[1])
    labels = as_labels(y_train, "y_train")
    if indices.size and not 0 <= indices.min() <= indices.max() < len(labels):
        message = "y_train has {} labels, but the neighbours are rows {} to {}"
        raise InputError(message, len(labels), indices.min(), indices.max())
    ranks, by_nearest = rank(labels, "y_train"), prefers_nearest(ties)
    winners = _winning_rows(distances, indices, ranks, weights, by_nearest)
    return shaped_like(neighbors[1], labels[winners])


@driver
def _winning_rows(
    distances: Array, indices: Array, ranks: Array, weights: Weights, by_nearest: bool
) -> Array:
    k = indices.shape[1]
    return running_leaders(cast_ballots(distances, indices, weights), ranks, by_nearest)[k - 1 :: k]
