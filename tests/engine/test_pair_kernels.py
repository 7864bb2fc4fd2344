"""The other forms of the reference distance keep its bits: a pair in each lane, and inlined."""

from unittest import mock

import naive
import numpy as np
import pytest
from engine.checks import assert_same, forced
from numba import njit, typeof, types

import numbaknn as nk
from numbaknn._api.inlined_distance import quick_attempt
from numbaknn._api.metrics import as_metric
from numbaknn._matrix import fill
from numbaknn._metrics.across import WIDEST
from numbaknn._metrics.table import TABLE

SUMMED = [row.name for row in TABLE if row.across]


def one_by_one(X, X_train, metric):
    pairs = np.repeat(X, len(X_train), axis=0), np.tile(X_train, (len(X), 1))
    return nk.paired_distances(*pairs, metric).reshape(len(X), -1)


@pytest.mark.parametrize("width", [*range(1, 19), 29, 48, WIDEST, WIDEST + 1])
@pytest.mark.parametrize("name", [*SUMMED, "weighted"])
def test_a_pair_in_each_lane_gives_the_bits_of_a_single_pair(name, width):
    rng = np.random.default_rng(width)
    metric = nk.Metric("euclidean", w=rng.random(width)) if name == "weighted" else name
    assert as_metric(metric, 2).kernels.across
    X = rng.random((149, width))
    X = np.floor(3 * X) / 3 if name == "hamming" else X
    X[:4] *= np.array([[0], [1e-200], [1e200], [1.7e308]])  # These need the reference's care.
    with mock.patch.object(fill, "tiles_pay", lambda *_: False):
        found = nk.compute_distances(X[:9], X, metric, memory="16MB")
    assert_same(found, one_by_one(X[:9], X, metric))


@pytest.mark.parametrize("size", [15, 16, 17, 130, 300])
@pytest.mark.parametrize("k", [1, 2, 14])
@pytest.mark.parametrize("spacing", [1, 16])
def test_the_first_cutoff_of_a_scan_loses_no_row(size, k, spacing):
    """Each of the nearest rows has a lane to itself, or they all share one. Many tie."""
    X = (np.argsort(np.arange(size) % spacing, kind="stable").argsort() // 2)[:, None] * 1.0
    mask = np.arange(size) != 1
    with forced("scan"):
        assert_same(nk.knn(X, X, k + 1), naive.knn(X, X, k + 1))
        assert_same(nk.knn(X, X, k, mask=mask), naive.knn(X, X, k, mask=mask))
        assert_same(nk.knn_graph(X, k), naive.knn_graph(X, k))


@njit
def from_njit(x, y, metric):
    by_name = nk.distance(x, y), nk.distance(x, y, "cosine"), nk.distance(x, y, metric="chebyshev")
    return *by_name, nk.distance(x, y, "minkowski", p=3), nk.distance(x, y, metric)


@pytest.mark.parametrize("width", [1, 3, 4, 5, 16, 17, 50, 1024, 1025])
@pytest.mark.parametrize("scale", [0, 1, 1e-200, 1.7e308])
def test_distance_in_njit_gives_the_bits_that_python_gets(width, scale):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-1, 1, (2, width)) * scale
    metric = nk.Metric("manhattan", w=rng.random(width))
    for other in x, y:
        assert from_njit(x, other, metric) == from_njit.py_func(x, other, metric)


@pytest.mark.parametrize("width", [3, 9, 40])
def test_distance_in_njit_refuses_what_python_refuses(width):
    metric = nk.Metric("manhattan", w=np.ones(width))
    for value in np.nan, np.inf:
        bad = np.r_[np.ones(width - 1), value]
        with pytest.raises(nk.NonFiniteError, match=f"y holds .* column {width - 1}"):
            from_njit(np.ones(width), bad, metric)
    with pytest.raises(nk.InputError, match="unequal widths"):
        from_njit(np.ones(width), np.ones(width + 1), metric)
    with pytest.raises(nk.InputError, match=f"{width} columns, not 2"):
        from_njit(np.ones(2), np.ones(2), metric)


@njit
def between_columns(X, Y, p):
    return nk.distance(X[:, 0], Y[:, 0], "chebyshev", p=p)


@pytest.mark.parametrize("shape", [(3, 2), (9, 1), (37, 2)])
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_distance_in_njit_takes_any_strides_and_types(shape, dtype):
    X = np.arange(np.prod(shape), dtype=dtype).reshape(shape)
    Y = np.sqrt(X, dtype=np.float32)
    assert between_columns(X, Y, 2) == naive.distances(X[:, 0], Y.T, "chebyshev")[0, 0]
    with pytest.raises(nk.InputError, match="would be ignored"):
        between_columns(X, Y, 3)
    Y[1, 0] = np.nan  # The largest gap would pass over it.
    with pytest.raises(nk.NonFiniteError):
        between_columns(X, Y, 2)


def test_a_literal_name_is_measured_without_the_long_way():
    row = typeof(np.ones(1))
    attempt = quick_attempt(row, row, types.literal("l1"))
    measure = njit(lambda x, y: attempt(x, y, "not looked up", 2))
    assert [measure(np.ones(width), np.zeros(width)) for width in (3, 9, 50)] == [3, 9, 50]
