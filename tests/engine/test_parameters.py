"""`Metric`: its values, its refusals, how it is stored, and the bounds of its fast search."""

import pickle
from pathlib import Path

import naive
import numpy as np
import pytest
from engine.checks import assert_every_strategy_gives, assert_same, forced
from numpy.testing import assert_allclose
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

import numbaknn as nk


def covariance(width, rank=None, seed=0):
    factor = np.random.default_rng(seed).normal(size=(width, rank or 2 * width))
    return factor @ factor.T


def weights(width):
    return np.random.default_rng(1).uniform(0.1, 4, width) * (np.arange(width) != 1)


KINDS = {
    "mahalanobis": lambda d: nk.Metric("mahalanobis", VI=np.linalg.inv(covariance(d))),
    "singular": lambda d: nk.Metric("mahalanobis", VI=covariance(d, d // 2 + 1)),
    "seuclidean": lambda d: nk.Metric("seuclidean", V=weights(d) + 0.1),
    **{
        name: lambda d, name=name: nk.Metric(name, w=weights(d))
        for name in ("euclidean", "sqeuclidean", "manhattan", "chebyshev")
    },
    **{
        f"p={p}": lambda d, p=p: nk.Metric("minkowski", p=p, w=weights(d))
        for p in (0.5, 1, 1.5, 3, 20, np.inf)
    },
}
BOXES = {
    "one length": lambda d: nk.Metric("euclidean", box=3),
    "some open": lambda d: nk.Metric("sqeuclidean", box=weights(d)),
    "weighted": lambda d: nk.Metric("manhattan", box=3, w=weights(d)),
    "largest gap": lambda d: nk.Metric("chebyshev", box=weights(d) + 1),
    "cubes": lambda d: nk.Metric("minkowski", p=3, box=3),
}
EVERY_KIND = pytest.mark.parametrize("make", (KINDS | BOXES).values(), ids=KINDS | BOXES)


def normal_rows(width, size=500):
    return np.split(np.random.default_rng(2).normal(size=(size, width)), [20])


def assert_exact(X, X_train, metric, k=4):
    """Every strategy gives the bits of the direct scan, which this returns."""
    with forced("scan"):
        expected = nk.knn(X, X_train, k, metric)
        within = nk.radius_neighbors(X, X_train, expected.distances[0, -1], metric)
    assert_every_strategy_gives(expected, lambda: nk.knn(X, X_train, k, metric))
    assert_every_strategy_gives(
        within, lambda: nk.radius_neighbors(X, X_train, expected.distances[0, -1], metric)
    )
    return expected


@pytest.mark.parametrize("width", [3, 16, 37])
@pytest.mark.parametrize("kind", KINDS)
def test_values_are_those_of_scipy(kind, width):
    metric, (X, X_train) = KINDS[kind](width), normal_rows(width)
    name = "cityblock" if metric.name == "manhattan" else metric.name
    expected = cdist(X, X_train, name, **metric.parameters)
    assert_allclose(nk.compute_distances(X, X_train, metric), expected, rtol=1e-10)
    assert_allclose(naive.distances(X, X_train, metric), expected, rtol=1e-10)


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize("box", [2.5, [1, 2, 3], [1, 0, 3]])
def test_a_box_is_that_of_a_kd_tree(p, box):
    X, X_train = np.split(np.random.default_rng(0).random((900, 3)) * np.maximum(box, 1), [100])
    X = 5 * X - 7  # Far outside the box, on both sides.
    distances, indices = cKDTree(X_train, boxsize=box).query(X, 5, p=p)
    found = nk.knn(X, X_train, 5, nk.Metric("minkowski", p=p, box=box))
    assert_allclose(found.distances, distances, rtol=1e-12)
    assert p == np.inf or (found.indices == indices).all()


@pytest.mark.parametrize("width", [3, 37])
@pytest.mark.parametrize("offset", [0, 1e15])
@EVERY_KIND
def test_every_strategy_is_exact(make, width, offset):
    """Far from most rows, and so from the origin, coordinates round by as much as rows differ."""
    metric, (X, X_train) = make(width), (rows + offset for rows in normal_rows(width))
    X_train[100:] -= offset
    found = assert_exact(X, X_train, metric)
    matrix = naive.distances(X, X_train, metric)
    assert_allclose(found.distances, np.sort(matrix)[:, :4], rtol=1e-9, atol=1e-12)
    assert_same(nk.Index(X_train, metric).knn(X, 4), found)
    assert nk.distance(X[0], X_train[found.indices[0, 1]], metric) == found.distances[0, 1]


@pytest.mark.parametrize("width", [3, 37])
@pytest.mark.parametrize("kind", ["mahalanobis", "seuclidean", "manhattan"])
def test_an_offset_does_not_stop_the_pruning(kind, width):
    metric, (X, X_train) = KINDS[kind](width), (rows + 1e15 for rows in normal_rows(width, 4000))
    X_train[len(X_train) // 2] = 0
    with forced("scan"):
        expected = nk.knn(X, X_train, 4, metric)
    for search in (
        lambda: nk.knn(X, X_train, 4, metric),
        lambda: nk.Index(X_train, metric).knn(X, 4),
    ):
        with forced("screens"), nk.search_report() as report:
            assert_same(search(), expected)
        assert report.rechecked < 200 * len(X)


@EVERY_KIND
def test_the_fast_search_is_taken(make):
    X, X_train = np.split(np.random.default_rng(0).normal(size=(21_000, 3)) + 1e6, [1000])
    with nk.search_report() as report:
        nk.knn(X, X_train, 3, make(3))
    assert report.served["scan"] < 10
    assert report.rechecked < 200 * len(X)


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("place", [0, 0.25, 0.5, 0.75, -0.1, -0.9])
def test_a_box_is_exact_where_its_embedding_rounds(name, place):
    """Rows that differ in their last bits, and lie on both sides of a seam or corner."""
    rng, box = np.random.default_rng(0), 0.7
    rows = (place + rng.integers(-1, 2, (500, 2))) * box + rng.normal(size=(500, 2)) * 1e-15
    assert_exact(rows[:20], rows[20:], nk.Metric(name, box=box))


def test_mahalanobis_is_exact_where_its_terms_cancel():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 1)) * [3e15, -1e15] + rng.normal(size=(500, 2))
    assert_exact(rows[:20], rows[20:], nk.Metric("mahalanobis", VI=[[1, 3], [3, 9]]))


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "sqeuclidean"])
def test_extreme_scales_lose_nothing(kind, scale):
    metric, (X, X_train) = KINDS[kind](5), normal_rows(5, 200)
    found = assert_exact(X * scale, X_train * scale, metric)
    assert_allclose(found.distances / scale, nk.knn(X, X_train, 4, metric).distances, rtol=1e-13)


def test_columns_of_very_different_units_keep_their_rank():
    units, VI, (X, X_train) = 10.0 ** np.arange(-60, 61, 30), covariance(5), normal_rows(5, 50)
    metric = nk.Metric("mahalanobis", VI=VI / np.outer(units, units))
    expected = cdist(X, X_train, "mahalanobis", VI=VI)
    assert_allclose(nk.compute_distances(X * units, X_train * units, metric), expected, rtol=1e-12)


def test_whole_weights_keep_exact_ties():
    found = nk.knn([0, 0, 0], [[1, 0, 0], [0, 1, 1]], 2, nk.Metric("sqeuclidean", w=[2, 1, 1]))
    assert found.distances.tolist() == [2, 2]


def test_a_column_of_no_weight_cannot_overflow():
    assert nk.distance([1e308, 3], [-1e308, 0], nk.Metric("euclidean", w=[0, 1])) == 3


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("nearest", {}, "name must be one of euclidean"),
        ("cosine", {"w": [1]}, "w would be ignored: metric 'cosine' takes no parameters"),
        ("euclidean", {"p": 3}, "p would be ignored: metric 'euclidean' takes w, box"),
        ("mahalanobis", {}, "needs VI"),
        ("mahalanobis", {"VI": np.ones((2, 3))}, "square matrix, but has shape"),
        ("mahalanobis", {"VI": [[1, np.nan], [0, 1]]}, r"VI\[0, 1\] is nan"),
        ("mahalanobis", {"VI": [[1, 2], [2, 1]]}, "positive semi-definite"),
        ("mahalanobis", {"VI": [[1, 0], [0, -1e-20]]}, "positive semi-definite"),
        ("mahalanobis", {"VI": [[0, 1e-9], [1e-9, 1]]}, "positive semi-definite"),
        ("seuclidean", {"V": [1, 0]}, r"above 0, but V\[1\] is 0"),
        ("minkowski", {"p": 0}, "above 0, but p is 0"),
        ("minkowski", {"w": [1, -1]}, r"not negative, but w\[1\] is -1"),
        ("minkowski", {"w": 2}, "one value for each column"),
        ("minkowski", {"w": []}, "one value for each column"),
        ("minkowski", {"p": 0.1, "w": [1e100]}, "beyond the range"),
        ("euclidean", {"box": np.nan}, "box must be 0 or more"),
        ("euclidean", {"box": [1, 1], "w": [1]}, "unequal widths: 1 and 2"),
    ],
)
def test_bad_parameters_are_refused(name, parameters, message):
    with pytest.raises(nk.InputError, match=message):
        nk.Metric(name, **parameters)


def test_a_call_that_does_not_fit_its_metric_is_refused():
    X = np.ones((3, 3))
    for metric in KINDS["mahalanobis"](2), KINDS["p=3"](2), nk.Metric("euclidean", box=[1, 1]):
        with pytest.raises(nk.InputError, match="2 columns, not 3"):
            nk.knn(X, X, 1, metric)
    with pytest.raises(nk.InputError, match="needs V: pass Metric"):
        nk.compute_distances(X, X, "seuclidean")
    with pytest.raises(nk.InputError, match=r"p=3\.0 would be ignored"):
        nk.knn(X, X, 1, nk.Metric("minkowski"), p=3)
    with pytest.raises(TypeError, match="real numbers"):
        nk.Metric("minkowski", p="3")


def test_a_metric_is_a_value():
    w = np.array([1.0, 2.0])
    metric = nk.Metric("l1", w=w, box=None)
    w[0] = 5
    same = {metric, nk.Metric("manhattan", w=[1, 2]), nk.Metric(metric.name, **metric.parameters)}
    assert same == {pickle.loads(pickle.dumps(metric))}
    assert metric not in (nk.Metric("l1", w=w), nk.Metric("l1", box=[1, 2]), "manhattan")
    assert repr(metric) == "Metric('manhattan', w=[1.0, 2.0])"
    assert not metric.parameters["w"].flags.writeable


def test_stored_metrics_open():
    stored = pickle.loads((Path(__file__).parent / "data" / "metrics-format-1.pickle").read_bytes())
    assert stored == [
        nk.Metric("minkowski", p=3, w=[1, 2], box=4),
        nk.Metric("mahalanobis", VI=[[4, 2], [2, 2]]),
    ]
    assert nk.distance([1, 0], [0, 0], stored[1]) == 2


@pytest.mark.parametrize("kind", ["mahalanobis", "manhattan", "one length", "cubes"])
def test_graphs_and_stored_indexes_take_a_metric(kind):
    metric, X = (KINDS | BOXES)[kind](3), normal_rows(3)[1]
    with forced("scan"):
        expected = nk.knn_graph(X, 3, metric, include_self=True)
    assert_every_strategy_gives(expected, lambda: nk.knn_graph(X, 3, metric, include_self=True))
    assert_same(pickle.loads(pickle.dumps(nk.Index(X, metric))).knn(X, 3), expected)
