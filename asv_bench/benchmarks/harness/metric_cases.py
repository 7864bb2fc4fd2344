"""The peer comparison's cases for the metrics, and for one pair at a time inside `@njit`."""

from functools import partial

import numba
import numpy as np
from numpy.testing import assert_allclose

from . import contests, oracle, peers, real_data
from .availability import require
from .contests import Contest
from .data import gaussian, uniform
from .peers import THREADS, Task
from .targets import case

_K = 10


def _check_by(library_matrix, rows, answer):
    expected = np.sort(library_matrix(*(part.astype(float) for part in (rows[0][:4], rows[1]))))
    assert_allclose(answer.distances[:4], expected[:, :_K], rtol=1e-9)


def against_euclidean(rows, name, **parameters):
    knn, metric = require("numbaknn.knn"), require("numbaknn.Metric")(name, **parameters)
    cdist = partial(require("scipy.spatial.distance.cdist"), metric=name, **parameters)
    rivals = {"Euclidean": partial(knn, *rows.rows, _K)}
    ours = partial(knn, *rows.rows, _K, metric)
    return Contest(ours, rivals, partial(_check_by, cdist, rows), rows.shape())


def weighted(width=128):
    w = np.random.default_rng(0).uniform(0.5, 2, width)
    return against_euclidean(gaussian(4096, 100_000, width), "euclidean", w=w)


def mahalanobis(width=128):
    """Correlated rows, under the inverse of their covariance."""
    mixing = np.eye(width) + np.random.default_rng(0).normal(size=(width, width)) / width
    rows = gaussian(4096, 100_000, width).transformed(lambda X: X @ mixing.astype(np.float32))
    return against_euclidean(rows, "mahalanobis", VI=np.linalg.inv(mixing.T @ mixing))


def periodic():
    queries, train, _ = rows = uniform(200_000, 1_000_000, 3).astype(np.float64)
    tree, metric = require("scipy.spatial.cKDTree"), require("numbaknn.Metric")("l2", box=1)

    def rival(queries=queries):
        return tree(train, boxsize=1, balanced_tree=False).query(queries, _K, workers=THREADS)

    def check(answer):
        assert_allclose(answer.distances[:2000], rival(queries[:2000])[0], rtol=1e-12)

    ours = partial(require("numbaknn.knn"), queries, train, _K, metric)
    return Contest(ours, {"SciPy cKDTree": rival}, check, rows.shape())


def haversine():
    places = real_data.cities().transformed(np.radians)
    places = places._replace(queries=places.queries[:50_000])
    rivals = {"BallTree": peers.nearest_neighbors("sklearn", "ball_tree")}
    library_matrix = require("sklearn.metrics.pairwise.haversine_distances")
    contest = contests.search(places, rivals, _K, "haversine")
    return contest._replace(check=partial(_check_by, library_matrix, places))


def direct_matrix(name, size=1000):
    return contests.matrix(uniform(size, 2000, 128).astype(np.float64), peers.SCIPY_MATRIX, name)


def pair_loop(width):
    distance = require("numbaknn.distance")

    @numba.njit
    def by_hand(x, y):
        squares = 0.0
        for column in range(len(x)):
            squares += (x[column] - y[column]) ** 2
        return np.sqrt(squares)

    def filling_with(measure):
        @numba.njit
        def fill(queries, train, out):
            for i in range(len(queries)):
                for j in range(len(train)):
                    out[i, j] = measure(queries[i], train[j])
            return out

        call = partial(fill, *rows.rows, np.empty((len(rows.queries), len(rows.train))))
        call()  # compiles
        return call

    rows = gaussian(300, 300, width).astype(np.float64)
    rivals, check = {"hand-written loop": filling_with(by_hand)}, oracle.check_matrix
    return Contest(filling_with(distance), rivals, partial(check, Task(rows)), rows.shape())


# fmt: off
CASES = [
    case("metric/weighted", "Weighted Euclidean", 1 / 1.3, weighted),
    case("metric/mahalanobis", "Mahalanobis", 1 / 1.3, mahalanobis),
    case("metric/correlation", "Correlation", 1 / 1.3,
         lambda: against_euclidean(gaussian(4096, 100_000, 128), "correlation")),
    case("metric/periodic", "Periodic box", 3, periodic),
    case("metric/haversine", "Haversine, world cities", 20, haversine),
    case("matrix/braycurtis", "Bray-Curtis matrix", 5, lambda: direct_matrix("braycurtis")),
    case("matrix/canberra", "Canberra matrix", 5, lambda: direct_matrix("canberra")),
    case("matrix/jensenshannon", "Jensen-Shannon matrix", 5,
         lambda: direct_matrix("jensenshannon", 100)),
    case("pair/w3", "distance inside @njit", 1 / 2, lambda: pair_loop(3)),
    case("pair/w50", "distance inside @njit", 1, lambda: pair_loop(50)),
]
# fmt: on
