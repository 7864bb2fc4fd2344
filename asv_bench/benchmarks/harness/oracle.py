"""Checks of numbaknn's answers on a sample of queries, by SciPy's direct float64 distances.

Each raises AssertionError on a wrong answer. `allowed(query_numbers)` gives the training rows
that those queries may match, as a boolean array.
"""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from .availability import require

_CELLS_TO_READ = 200_000_000  # sets the sample size: about a tenth of a second
_BLOCK_ROWS = 4096


def _direct(queries, train, metric):
    queries, train = np.asarray(queries, np.float64), np.asarray(train, np.float64)
    if metric == "inner_product":
        return -queries @ train.T
    cdist = require("scipy.spatial.distance.cdist")
    return cdist(queries, train, "cityblock" if metric == "manhattan" else metric)


def sample_distances(task, allowed=None):
    """The numbers of some queries, and their distances to every training row."""
    queries, train, _ = task.data
    count = min(np.clip(_CELLS_TO_READ // max(train.size, 30 * len(train)), 2, 32), len(queries))
    sample = np.random.default_rng(0).choice(len(queries), count, replace=False)
    starts = range(0, len(train), _BLOCK_ROWS)
    blocks = [_direct(queries[sample], train[i : i + _BLOCK_ROWS], task.metric) for i in starts]
    distances = np.hstack(blocks)
    return sample, distances if allowed is None else np.where(allowed(sample), distances, np.inf)


def _assert_same(found, expected):
    assert_allclose(found, expected, rtol=1e-10, atol=1e-12)


def check_neighbors(task, answer, allowed=None):
    sample, expected = sample_distances(task, allowed)
    distances, indices = (part[sample] for part in answer)
    _assert_same(distances, np.sort(expected)[:, : task.k])
    _assert_same(distances, np.take_along_axis(expected, indices, 1))
    assert np.diff(np.sort(indices)).all(), "a neighbour is listed twice"


def check_radius(task, answer, radius):
    distances, indices, indptr = answer
    for query, expected in zip(*sample_distances(task), strict=True):
        found = slice(indptr[query], indptr[query + 1])
        assert_array_equal(np.sort(indices[found]), np.flatnonzero(expected <= radius))
        _assert_same(distances[found], expected[indices[found]])


def check_matrix(task, answer):
    sample, expected = sample_distances(task)
    assert_allclose(answer[sample], expected, rtol=1e-5 if answer.dtype == np.float32 else 1e-10)


def check_labels(task, answer):
    sample, distances = sample_distances(task)
    nearest = np.argsort(distances, kind="stable")[:, : task.k]
    winners = [np.bincount(votes).argmax() for votes in task.data.labels[nearest]]
    assert_array_equal(answer[sample], winners)


def check_accuracies(task, answer, ks, folds):
    """Redo the first fold. For rows of bytes the float64 formula is exact."""
    rows, labels = task.data.train.astype(np.float64), task.data.labels
    held_out, rest = rows[folds == 0], rows[folds != 0]
    ranks = np.argsort((rest * rest).sum(1) - 2 * held_out @ rest.T, kind="stable")
    votes = labels[folds != 0][ranks[:, : max(ks)]]
    for k, accuracy in zip(ks, answer[:, 0], strict=True):
        winners = [np.bincount(row[:k]).argmax() for row in votes]
        _assert_same(accuracy, np.mean(winners == labels[folds == 0]))
