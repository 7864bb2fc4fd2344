"""Users' metrics that do more than read their two rows."""

import naive
import numpy as np
import pytest
from engine.checks import assert_same
from numba import njit, prange

import numbaknn as nk

X, X_train = np.split(np.random.default_rng(0).integers(9, size=(320, 5)).astype(float), [20])


@njit
def overwriting(x, y):
    x -= y
    y[:] = 0
    return np.abs(x).sum()


@njit("float64(float64[:], float64[:])")
def with_signature(x, y):
    return np.abs(x - y).sum()


@njit(parallel=True)
def on_threads(x, y):
    total = 0.0
    for column in prange(len(x)):
        total += abs(x[column] - y[column])
    return total


@pytest.mark.parametrize("metric", [overwriting, with_signature])
@pytest.mark.parametrize("repeats", [1, 300])
def test_a_metric_that_may_write_to_its_rows_spoils_no_other_pair(metric, repeats):
    rows = np.tile(X, repeats), np.tile(X_train, repeats)
    assert_same(nk.knn(*rows, 4, metric), naive.knn(*rows, 4, "manhattan"))


@pytest.mark.parametrize("metric", [on_threads, njit(lambda x, y: on_threads(x, y))])
def test_a_metric_that_launches_threads_is_refused(metric):
    with pytest.raises(TypeError, match="parallel=True"):
        nk.knn(X, X_train, 4, metric)


def test_a_radius_search_that_cannot_be_repeated_is_refused():
    """An answer too large for the log is searched twice, and the second must fit the first."""
    many = np.tile(X_train, (20, 1))
    with pytest.raises(ValueError, match="not repeatable"):
        nk.radius_neighbors(X, many, 0.5, njit(lambda x, y: np.random.random()), memory=50_000)


def test_a_global_index_is_refused_with_advice():
    index = nk.Index(X_train)
    with pytest.raises(TypeError, match="as an argument"):
        njit(lambda: len(index))()
