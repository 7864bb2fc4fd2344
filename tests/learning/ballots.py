"""The oracle for votes, in plain Python on top of `naive`, and labelled data to try it on."""

import naive
import numpy as np


def blobs(num_rows, width=4, num_classes=3, seed=0):
    """Overlapping classes, with no two distances equal."""
    rng = np.random.default_rng(seed)
    y = rng.integers(num_classes, size=num_rows)
    return rng.normal(size=(num_rows, width)) + np.cos(np.outer(y, np.arange(1, width + 1))), y


def lattice(num_rows, num_classes=4, seed=0):
    """Rows on a small grid, so that distances tie, votes tie and rows repeat."""
    rng = np.random.default_rng(seed)
    return rng.integers(4, size=(num_rows, 3)), rng.integers(num_classes, size=num_rows)


def weigh(distances, weights):
    if callable(weights):
        return weights(distances[None])[0]
    if weights == "uniform":
        return np.ones(len(distances))
    return (distances == 0) * 1.0 if 0 in distances else 1 / distances


def winner(labels, weights, ties):
    totals = {}  # In order of each label's nearest neighbour.
    for label, weight in zip(labels, weights, strict=True):
        totals[label] = totals.get(label, 0) + weight
    tied = [label for label, total in totals.items() if total == max(totals.values())]
    return tied[0] if ties == "nearest" else min(tied)


def classify(
    X, X_train, y_train, k, metric="euclidean", weights="uniform", ties="smallest", **rest
):
    return [
        winner([y_train[row] for row in rows], weigh(distances, weights), ties)
        for distances, rows in zip(*naive.knn(X, X_train, k, metric, **rest), strict=True)
    ]


def fold_by_fold(X, y, ks, folds, **options):
    def accuracy(k, held_out):
        return np.mean(
            classify(X[held_out], X[~held_out], y[~held_out], k, **options) == y[held_out]
        )

    return np.array([[accuracy(k, folds == fold) for fold in np.unique(folds)] for k in ks])
