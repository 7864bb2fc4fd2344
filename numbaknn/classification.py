"""Predict labels by a vote of the nearest training rows."""

import numpy as np

from numbaknn._api.arrays import ArrayLike, as_array, table_rows
from numbaknn._api.matching import takes_frames
from numbaknn._api.metrics import MetricLike, as_metric
from numbaknn._api.requests import Options, TrainingSet
from numbaknn._api.scalars import as_integer
from numbaknn._learning.labels import as_labels, check_length, rank
from numbaknn._learning.rounds import plan_rounds, search_round
from numbaknn._learning.tally import cast_ballots, prefers_nearest, running_leaders
from numbaknn._learning.weights import Weights, check_weights
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver
from numbaknn._runtime.memory import Array, Memory
from numbaknn._runtime.progress import close_bar
from numbaknn.results import Neighbors


@takes_frames("X", "X_train")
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
    function may be called several times, each with some of the queries.

    A tied vote goes to the "smallest" label, or with `ties="nearest"` to the tied label that has
    the nearest neighbour. The other arguments are those of `knn`.
    """
    data, labels = as_array(X, "X"), as_labels(y_train, "y_train")
    training = TrainingSet(as_array(X_train, "X_train"), as_metric(metric, p), None)
    check_length(len(labels), "y_train", table_rows(training.rows, "X_train").size, "X_train")
    check_weights(weights, training.metric)
    ranks, by_nearest = rank(labels, "y_train"), prefers_nearest(ties)
    options = Options(mask, groups, train_groups, memory, progress)
    rounds = plan_rounds(data, training, as_integer(k, "k"), options, 0)
    predicted = np.empty(len(rounds.queries), labels.dtype)
    for start in range(0, max(len(predicted), 1), rounds.size):  # Even no queries get checked.
        winners = _winning_rows(search_round(rounds, start), ranks, weights, by_nearest)
        predicted[start : start + rounds.size] = labels[winners]
    close_bar(rounds.bar)
    return predicted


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
    return labels[_winning_rows(Neighbors(distances, indices), ranks, weights, by_nearest)]


@driver
def _winning_rows(found: Neighbors, ranks: Array, weights: Weights, by_nearest: bool) -> Array:
    """For each query, a training row of the class that wins."""
    ballots = cast_ballots(found.distances, found.indices, weights)
    k = found.indices.shape[1]
    return running_leaders(ballots, ranks, by_nearest)[k - 1 :: k].copy()  # Frees the rest.
