"""Each metric of the table has its library's value, and every strategy gives the same bits."""

import pickle

import naive
import numpy as np
import pytest
from engine.checks import assert_every_strategy_gives, assert_same, forced, planned_and_tiled
from engine.samples import first_column_counts_double
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances, nan_euclidean_distances

import numbaknn as nk
from numbaknn._metrics.table import NAMES, TABLE

LIBRARY = {
    "haversine": haversine_distances,
    "inner_product": lambda X, Y: -X @ Y.T,
    "manhattan": lambda X, Y: cdist(X, Y, "cityblock"),
    "nan_euclidean": nan_euclidean_distances,
}


def rows_for(name, size, seed=0):
    traits = TABLE[NAMES.index(name)].traits
    rows = np.random.default_rng(seed).uniform(0, 1.5, (size, traits.required_width or 21))
    return rows > 1 if traits.fraction else rows


@pytest.mark.parametrize("name", [row.name for row in TABLE if not row.needs])
def test_a_metric_has_the_value_of_scipy_or_scikit_learn(name):
    X, X_train = rows_for(name, 30), rows_for(name, 400, seed=1)
    expected = LIBRARY.get(name, lambda X, Y: cdist(X, Y, name))(X, X_train)
    assert_allclose(nk.compute_distances(X, X_train, name), expected, rtol=1e-11)
    assert_allclose(naive.distances(X, X_train, name), expected, rtol=1e-11)
    with forced("scan"):
        found = nk.knn(X, X_train, 5, name)
    assert_allclose(found.distances, np.sort(expected)[:, :5], rtol=1e-11)
    assert_every_strategy_gives(found, lambda: nk.knn(X, X_train, 5, name))


@pytest.mark.parametrize(("alias", "name"), [(a, row.name) for row in TABLE for a in row.aliases])
def test_other_spellings(alias, name):
    X = rows_for(name, 30)
    assert_same(nk.knn_graph(X, 3, alias), nk.knn_graph(X, 3, name))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", first_column_counts_double])
def test_a_p_that_would_be_ignored_is_refused(metric):
    for call in nk.compute_distances, lambda *a, **p: nk.knn(a[0], a[1], 1, a[2], **p):
        with pytest.raises(ValueError, match="only metric='minkowski' takes p"):
            call([0, 0], [[3, 4]], metric, p=1)


@pytest.mark.parametrize(("metric", "p"), [("euclidean", 1.0), (first_column_counts_double, 0.0)])
def test_an_index_that_was_stored_with_an_ignored_p_opens(metric, p):
    index = nk.Index.__new__(nk.Index)
    index.__setstate__({"format": 1, "rows": np.array([[3.0, 4.0]]), "metric": metric, "p": p})
    found = pickle.loads(pickle.dumps(index)).knn([0, 0], 1)
    assert found.distances == naive.distances([0, 0], [[3, 4]], metric)[0]


def test_cosine_is_exactly_1_for_rows_with_no_column_in_common():
    found = nk.knn([1, 0, 0, 0], [[0, 1, 1, 1], [0, 1, 2, 0]], 2, "cosine")
    assert (found.distances.tolist(), found.indices.tolist()) == ([1, 1], [0, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("share", [1, 0.05, 0.005])
def test_cosine_keeps_its_ties_in_every_kernel(dtype, share):
    """The rarer the counts among nearly equal rows, the less a sample sees of them."""
    rng = np.random.default_rng(0)
    X = rng.poisson(0.1, (600, 60)).astype(dtype) + np.eye(60, dtype=dtype)[np.arange(600) % 60]
    X[int(600 * share) + 2 :] = 100 + rng.random(60)
    X[int(600 * share) + 2 :] += rng.random(X[int(600 * share) + 2 :].shape)
    X[:2] = np.arange(1, 61) * (np.arange(60) % 2 == [[0], [1]])
    are_disjoint = X @ X.T == 0
    assert are_disjoint.any()
    for matrix in planned_and_tiled(X, X, "cosine"):
        assert (matrix[are_disjoint] == 1).all()
    assert nk.radius_neighbors(X, X, 1, "cosine").indices.size == 600 * 600


def test_under_correlation_a_constant_row_is_like_a_zero_row():
    found = nk.compute_distances([[0.1] * 7], [[0.3] * 7, [1e300] * 7, range(7)], "correlation")
    assert found.tolist() == [[0, 0, 1]]


def places(kind, size, rng):
    latitudes, longitudes = np.arcsin(rng.uniform(-1, 1, size)), rng.uniform(-np.pi, np.pi, size)
    globe = np.c_[latitudes, longitudes]
    return {
        "globe": globe,
        "degrees": np.degrees(globe),
        "one street": [0.9, 0.2] + globe * 1e-7,
        "last places": [0.9, 3.0] + globe * 1e-15,
        "date line": np.c_[latitudes * 1e-14, np.sign(longitudes) * np.pi + longitudes * 1e-14],
        "both sides of a pole": np.c_[np.pi / 2 + np.sign(latitudes), (latitudes > 0) * np.pi]
        + globe * 1e-9,
        "antipodes": np.where(np.arange(size)[:, None] < 40, 0, [0, np.pi]) + globe * 1e-7,
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        "globe",
        "degrees",
        "one street",
        "last places",
        "date line",
        "both sides of a pole",
        "antipodes",
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_haversine_is_exact_where_its_embedding_rounds(kind, dtype):
    X, X_train = np.split(places(kind, 700, np.random.default_rng(0)).astype(dtype), [40])
    with forced("scan"):
        expected = nk.knn(X, X_train, 4, "haversine")
        within = nk.radius_neighbors(X, X_train, expected.distances[0, -1], "haversine")
    matrix = naive.distances(X, X_train, "haversine")
    assert_allclose(expected.distances, np.sort(matrix)[:, :4], rtol=1e-7, atol=1e-7)
    assert_every_strategy_gives(expected, lambda: nk.knn(X, X_train, 4, "haversine"))
    assert_every_strategy_gives(
        within,
        lambda: nk.Index(X_train, "haversine").radius_neighbors(X, expected.distances[0, -1]),
    )


def test_haversine_takes_two_columns():
    X = np.zeros((3, 3))
    for call in nk.compute_distances, lambda X, Y, name: nk.knn(X, Y, 1, name):
        with pytest.raises(ValueError, match="2 columns, not 3"):
            call(X, X, "haversine")
    with pytest.raises(ValueError, match="2 columns, not 3"):
        nk.Index(X, "haversine")
    with pytest.raises(ValueError, match="2 columns, not 3"):
        nk.distance(X[0], X[1], "haversine")
