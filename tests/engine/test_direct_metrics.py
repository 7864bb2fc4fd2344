"""The metrics that have no fast search: their edge cases, and the values that they take."""

import decimal

import naive
import numpy as np
import pytest
from engine.checks import assert_same
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import nan_euclidean_distances

import numbaknn as nk

CALLS = {
    "knn": lambda X, Y, metric: nk.knn(X, Y, 1, metric),
    "matrix": nk.compute_distances,
    "blocks": lambda X, Y, metric: list(nk.distance_blocks(X, Y, metric)),
    "radius": lambda X, Y, metric: nk.radius_neighbors(X, Y, 1, metric),
    "index": lambda X, Y, metric: nk.Index(Y, metric).knn(X, 1),
    "classify": lambda X, Y, metric: nk.classify(X, Y, np.arange(len(Y)), 1, metric),
}


def with_gaps(size, width, dtype=np.float64):
    rng = np.random.default_rng(0)
    return np.where(rng.random((size, width)) < 0.3, np.nan, rng.normal(size=(size, width))).astype(
        dtype
    )


@pytest.mark.parametrize("width", [1, 3, 8, 16, 30, 70])
@pytest.mark.parametrize("scale", [1, 1e-320, 1e-200, 1e200, 5e307])
@pytest.mark.parametrize("name", ["braycurtis", "canberra", "nan_euclidean"])
def test_the_bits_are_the_oracles_at_any_scale(name, scale, width):
    X = with_gaps(70, width).clip(-3, 3) * scale
    X = X if name == "nan_euclidean" else np.nan_to_num(X)
    assert_same(nk.compute_distances(X, X, name), naive.distances(X, X, name))
    assert_same(nk.knn(X[:9], X, 5, name), naive.knn(X[:9], X, 5, name))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, ">f8"])
def test_nan_euclidean_is_that_of_scikit_learn(dtype):
    X = with_gaps(60, 3, dtype)
    expected = nan_euclidean_distances(X.astype(float), X.astype(float).copy())
    assert np.isnan(expected).any()
    expected[np.isnan(expected)] = np.inf
    assert_allclose(nk.compute_distances(X, X, "nan_euclidean"), expected, rtol=1e-5, atol=1e-7)
    assert_same(nk.knn_graph(X, 59, "nan_euclidean"), naive.knn_graph(X, 59, "nan_euclidean"))
    assert nk.distance(X[0], X[1], "nan_euclidean") == naive.distances(X, X, "nan_euclidean")[0, 1]
    index, found = nk.Index(X, "nan_euclidean"), (np.empty(3), np.empty(3, np.int64))
    index.knn_into(X[0], *found, index.scratch(3))
    assert_same(found, tuple(index.knn(X[0], 3)))


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_nan_euclidean_takes_nan_but_not_infinity(call, dtype):
    X = with_gaps(40, 20, dtype)
    bad = X.copy()
    bad[30, 18] = -np.inf
    call(X, X, "nan_euclidean")
    with pytest.raises(nk.NonFiniteError, match=r"X holds .*row 30, column 18"):
        call(bad, X, "nan_euclidean")
    with pytest.raises(nk.NonFiniteError, match=r"X_train holds .*row 30, column 18"):
        call(X, bad, "nan_euclidean")


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("dtype", [np.int8, np.float64])
def test_jensenshannon_refuses_a_negative_value(call, dtype):
    X = np.ones((40, 20), dtype)
    bad = X.copy()
    bad[30, 18] = -1
    with pytest.raises(nk.InputError, match="X holds a negative value at row 30, column 18"):
        call(bad, X, "jensenshannon")
    with pytest.raises(nk.InputError, match="X_train holds a negative value at row 30, column 18"):
        call(X, bad, "jensenshannon")


@pytest.mark.parametrize("scale", [1, 1e-300, 1e307])
def test_jensenshannon_takes_counts_with_zeros(scale):
    X = np.random.default_rng(0).poisson(0.5, (60, 37)).astype(float)
    found = nk.compute_distances(X * scale, X * scale, "jensenshannon")
    assert_allclose(found, cdist(X, X, "jensenshannon"), rtol=1e-13, atol=0)
    assert (found == found.T).all()


@pytest.mark.parametrize("gap", [2.0**-40, 2.0**-10, 0.12, 0.125, 0.13, 0.6, 1 - 2.0**-30])
def test_jensenshannon_is_accurate_however_near(gap):
    t = decimal.Decimal(gap := (1 + gap) - 1)
    with decimal.localcontext(prec=60):
        exact = (((1 + t) * (1 + t).ln() + (1 - t) * (1 - t).ln()) / 2).sqrt()
    found = nk.distance([1 + gap, 1 - gap], [1 - gap, 1 + gap], "jensenshannon")
    assert found == pytest.approx(float(exact), rel=2e-14, abs=0)


@pytest.mark.parametrize(
    ("name", "from_other"),
    [("braycurtis", 1), ("canberra", 2), ("jensenshannon", np.log(2) ** 0.5)],
)
def test_a_zero_row_has_finite_distances(name, from_other):
    found = nk.compute_distances([0, 0, 0], [[0, 0, 0], [1, 0, 2]], name)
    assert found.tolist() == [0, pytest.approx(from_other)]
