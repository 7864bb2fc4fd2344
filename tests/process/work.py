"""A job large enough to use the thread pool, and ways to see which threads do the work."""

import functools

import naive
import numba
import numpy as np
from numba import njit

import numbaknn as nk

X, X_TRAIN = np.split(np.random.default_rng(0).normal(size=(4200, 32)), [200])
K = 5


@functools.cache
def expected():
    matrix = naive.distances(X, X_TRAIN)
    return matrix, naive.first(matrix, naive.ranked(matrix), K)


def check_matrix(matrix):
    np.testing.assert_allclose(matrix, expected()[0], rtol=1e-12)


def check_neighbors(found):
    np.testing.assert_equal(tuple(found), expected()[1])


def search_and_check(_=None):
    check_neighbors(nk.knn(X, X_TRAIN, K))
    check_matrix(nk.compute_distances(X, X_TRAIN))
    return "checked"


@njit
def thread_number(x, y):
    """A metric that tells which thread ran it, and is slow enough for all to get a turn."""
    waves = 0.0
    for column in range(len(x)):
        waves += np.sin(x[column] - y[column])
    return numba.get_thread_id() + 0.0 * waves


def threads_in(distances):
    return len(np.unique(distances))


def threads_at_work():
    return threads_in(nk.compute_distances(X, X_TRAIN, thread_number))
