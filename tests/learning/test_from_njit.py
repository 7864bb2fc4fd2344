"""`classify` and `vote` inside users' compiled code."""

import numpy as np
import pytest
from learning import ballots
from learning.ballots import lattice
from numba import njit, prange

import numbaknn as nk

X, Y = lattice(300)
X = X.astype(np.float64)


@njit(fastmath=True)
def classify(X, X_train, y_train, k, weights, ties, groups, memory):
    return nk.classify(
        X, X_train, y_train, k, "manhattan", weights,
        ties=ties, groups=groups, train_groups=groups, memory=memory,
    )  # fmt: skip


@njit
def softmax(distances):
    return np.exp(-distances)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("ties", ["smallest", "nearest"])
@pytest.mark.parametrize("memory", [10**6, 10**8])
def test_options(weights, ties, memory):
    groups = np.arange(300) % 5
    expected = ballots.classify(
        X, X, Y, 50, "manhattan", weights, ties, groups=groups, train_groups=groups
    )
    assert classify(X, X, Y, 50, weights, ties, groups, memory).tolist() == expected


@pytest.mark.parametrize(
    ("y", "k", "weights", "ties"),
    [
        (Y[:9], 3, "uniform", "nearest"),
        (Y, 0, "uniform", "nearest"),
        (Y, 3, "inverse", "nearest"),
        (Y, 3, "uniform", "first"),
    ],
)
def test_errors_are_those_of_python(y, k, weights, ties):
    messages = []
    for function in classify, classify.py_func:
        with pytest.raises(ValueError) as caught:
            function(X, X, y, k, weights, ties, np.arange(300), 10**6)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_single_queries_in_a_users_prange_with_their_own_weights():
    @njit(parallel=True)
    def one_by_one(X, X_train, y_train):
        labels = np.empty(len(X), y_train.dtype)
        for row in prange(len(X)):
            labels[row] = nk.classify(X[row], X_train, y_train, 7, weights=softmax)[0]
        return labels

    y = Y[40:].astype(np.uint8)
    expected = ballots.classify(X[:40], X[40:], y, 7, weights=softmax)
    assert one_by_one(X[:40], X[40:], y).tolist() == expected


def test_vote_orders_unsigned_labels():
    y = np.uint64([2**64 - 1, 1])
    found = nk.knn([[0]], [[0], [1]], 2)
    assert njit(lambda found, y: nk.vote(found, y))(found, y).tolist() == [1]


def test_labels_must_be_integers():
    with pytest.raises(Exception, match="pass labels as a 1-D array of integers"):
        njit(lambda X, y: nk.classify(X, X, y, 1))(X, Y * 0.5)
