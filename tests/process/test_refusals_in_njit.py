"""A refusal inside a user's compiled code is not lost, spoils no other work, and leaks nothing."""

import sys
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pytest
from numba import njit, prange
from numba.core.runtime import _nrt_python, rtsys
from process.running import on_each_layer

import numbaknn as nk

X, X_TRAIN = np.split(np.random.default_rng(0).normal(size=(400, 6)), [100])
NEAREST = naive.knn(X, X_TRAIN, 1)[0][:, 0]


def with_nan_in(*rows):
    spoiled = X.copy()
    spoiled[rows, 2] = np.nan
    return spoiled


@njit
def nearest_to(x, X_train):
    return nk.knn(x, X_train, 1).distances[0]


@njit(parallel=True)
def fill_nearest(X, X_train, index, out):
    """Through a function of the user's, through a method, in a nested loop, and with a sum."""
    total = 0.0
    for row in prange(len(X)):
        for way in prange(2):
            if way == 0:
                out[row, way] = nearest_to(X[row], X_train)
            else:
                out[row, way] = index.knn(X[row], 1).distances[0]
        total += 1.0
    return total


def check_loop(index, *bad_rows):
    out, expected = np.full((len(X), 2), -1.0), np.column_stack([NEAREST, NEAREST])
    expected[list(bad_rows)] = -1
    if bad_rows:
        with pytest.raises(nk.NonFiniteError, match="column 2"):
            fill_nearest(with_nan_in(*bad_rows), X_TRAIN, index, out)
    else:
        assert fill_nearest(X, X_TRAIN, index, out) == len(X)
    np.testing.assert_equal(out, expected)


@on_each_layer
def test_a_refusal_in_prange_is_raised_once_the_other_iterations_are_done():
    index = nk.Index(X_TRAIN)
    for bad_rows in (), (0,), (70,), (3, 4, 60, 99), ():
        check_loop(index, *bad_rows)
    with ThreadPoolExecutor(1) as pool:  # The error belongs to the thread that ran the loop.
        pool.submit(check_loop, index, 70).result()


@njit(parallel=True)
def nearest_in_each_class(X, X_train, y_train, nearest, memory):
    for label in prange(len(nearest)):
        found = nk.knn(X, X_train, 1, mask=y_train == label, memory=memory)
        for row in range(len(X)):
            nearest[label, row] = found.distances[row, 0]


def test_an_empty_class_is_refused_and_the_other_classes_are_right():
    y_train, nearest = np.array([0, 1, 3])[np.arange(len(X_TRAIN)) % 3], np.zeros((4, len(X)))
    with pytest.raises(ValueError) as expected:
        nk.knn(X, X_TRAIN, 1, mask=y_train == 2)
    with pytest.raises(expected.type) as found:
        nearest_in_each_class(X, X_TRAIN, y_train, nearest, "1MB")
    assert str(found.value) == str(expected.value)
    for label in 0, 1, 3:
        right = naive.knn(X, X_TRAIN, 1, mask=y_train == label)[0][:, 0]
        np.testing.assert_equal(nearest[label], right)
    with pytest.raises(ValueError, match="memory must be a size"):
        nearest_in_each_class(X, X_TRAIN, y_train, nearest, "plenty")


@njit
def distance_or_infinity(x, y):
    try:
        return nk.distance(x, y)
    except Exception:
        return np.inf


def test_a_users_own_handler_still_gets_the_refusal():
    @njit(parallel=True)
    def fill(X, out):
        for row in prange(len(X)):
            out[row] = distance_or_infinity(X[row], X[0])

    out = np.empty(len(X))
    fill(with_nan_in(70), out)
    assert np.flatnonzero(np.isinf(out)).tolist() == [70]


def test_refused_calls_free_their_inputs_and_all_that_the_caller_holds():
    @njit
    def search(x, X_train):
        shifted = X_train + 1
        return nearest_to(x, shifted) + nk.distance(x, shifted[0]) + X_train[0, 0]

    good, bad, rows = X[0].copy(), with_nan_in(0)[0].copy(), X_TRAIN.copy()
    spoiled = np.where(np.arange(len(rows))[:, None] == 299, np.inf, rows)
    search(good, rows)
    _nrt_python.memsys_enable_stats()
    for x, X_train in (bad, rows), (good, spoiled), (good[:3], rows), (good, rows[:0]):
        references, before = (sys.getrefcount(x), sys.getrefcount(X_train)), blocks_held()
        for _ in range(20):
            np.testing.assert_raises(ValueError, search, x, X_train)
        assert (sys.getrefcount(x), sys.getrefcount(X_train)) == references
        assert blocks_held() == before
    _nrt_python.memsys_disable_stats()


def blocks_held():
    counts = rtsys.get_allocation_stats()
    return counts.mi_alloc - counts.mi_free
