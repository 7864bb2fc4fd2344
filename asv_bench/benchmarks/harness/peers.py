"""The other libraries, each called the fastest way that we know.

A peer takes a `Task` and returns the call to time, so that imports stay off the clock.
"""

from typing import NamedTuple

import numba
import numpy as np

from .availability import Unavailable, require
from .data import Data

THREADS = numba.config.NUMBA_NUM_THREADS


class Task(NamedTuple):
    data: Data
    k: int = 10
    metric: str = "euclidean"


def installed(peers, task):
    """Name -> call, for those of `peers` that can run here."""
    if task.data.train.itemsize < 4:  # the peers need floats, and are not charged for the cast
        task = task._replace(data=task.data.astype(np.float32))
    calls = {}
    for name, peer in peers.items():
        try:
            calls[name] = peer(task)
        except Unavailable:
            continue
    return calls


# Search: each call returns (distances in the peer's own units, indices).


def faiss_knn(task):
    faiss = require("faiss")
    metric = {
        "euclidean": faiss.METRIC_L2,
        "cosine": faiss.METRIC_INNER_PRODUCT,
        "inner_product": faiss.METRIC_INNER_PRODUCT,
        "manhattan": faiss.METRIC_L1,
        "chebyshev": faiss.METRIC_Linf,
    }[task.metric]

    def prepared(rows):
        if task.metric == "cosine":
            rows = rows.copy()
            faiss.normalize_L2(rows)
        return rows

    queries, train, _ = task.data.astype(np.float32)
    return lambda: faiss.knn(prepared(queries), prepared(train), task.k, metric)


def faiss_index(task):
    index = require("faiss.IndexFlatL2")(task.data.train.shape[1])
    index.add(task.data.train)
    return lambda: index.search(task.data.queries, task.k)


def with_faiss_blas(peer):
    """FAISS avoids BLAS for small batches by default, which is not always the faster choice."""

    def forced(task):
        settings, search = require("faiss.cvar"), peer(task)

        def call():
            default = settings.distance_compute_blas_threshold
            settings.distance_compute_blas_threshold = 0
            try:
                return search()
            finally:
                settings.distance_compute_blas_threshold = default

        return call

    return forced


def faiss_radius(task, radius):
    flat_index = require("faiss.IndexFlatL2")

    def call():
        index = flat_index(task.data.train.shape[1])
        index.add(task.data.train)
        return index.range_search(task.data.queries, radius**2)

    return call


def _estimator(name, task, algorithm):
    return require(name)(
        n_neighbors=task.k, metric=task.metric, algorithm=algorithm, n_jobs=THREADS
    )


def nearest_neighbors(package, algorithm="brute"):
    def peer(task):
        model = _estimator(f"{package}.neighbors.NearestNeighbors", task, algorithm)
        return lambda: model.fit(task.data.train).kneighbors(task.data.queries)

    return peer


def scipy_tree(task):
    tree, (queries, train, _) = require("scipy.spatial.cKDTree"), task.data
    return lambda: tree(train, balanced_tree=False).query(queries, task.k, workers=THREADS)


def pykdtree(task):
    tree, (queries, train, _) = require("pykdtree.kdtree.KDTree"), task.data
    return lambda: tree(train).query(queries, task.k)


def numpy_knn(task):
    def call():
        squares = _formula_squares(task.data)
        nearest = np.argpartition(squares, task.k - 1, axis=1)[:, : task.k]
        squares = np.take_along_axis(squares, nearest, 1)
        order = np.argsort(squares, axis=1)
        return np.take_along_axis(squares, order, 1), np.take_along_axis(nearest, order, 1)

    return call


FAISS = {"FAISS": faiss_knn}
FAISS_BLAS = {"FAISS with BLAS forced": with_faiss_blas(faiss_knn)}
FAISS_INDEX = {"FAISS": faiss_index, "FAISS with BLAS forced": with_faiss_blas(faiss_index)}
INTELEX = {"intelex": nearest_neighbors("sklearnex")}
SKLEARN = {"scikit-learn": nearest_neighbors("sklearn")}
NUMPY = {"NumPy formula": numpy_knn}
TREES = {"pykdtree": pykdtree, "SciPy cKDTree": scipy_tree}
INTELEX_TREE = {"intelex k-d tree": nearest_neighbors("sklearnex", "kd_tree")}


# Distance matrices.


def _formula_squares(data):
    squares = (-2 * data.queries) @ data.train.T
    squares += np.einsum("ij,ij->i", data.queries, data.queries)[:, None]
    squares += np.einsum("ij,ij->i", data.train, data.train)
    return squares


def numpy_matrix(task):
    def call():
        squares = _formula_squares(task.data)
        return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)

    return call


def sklearn_matrix(task):
    pairwise = require("sklearn.metrics.pairwise_distances")
    jobs = THREADS if task.metric == "manhattan" else None  # the others are threaded by BLAS
    return lambda: pairwise(task.data.queries, task.data.train, task.metric, n_jobs=jobs)


def scipy_matrix(task):
    cdist = require("scipy.spatial.distance.cdist")
    metric = "cityblock" if task.metric == "manhattan" else task.metric
    return lambda: cdist(task.data.queries, task.data.train, metric)


NUMPY_MATRIX = {"NumPy formula": numpy_matrix}
SKLEARN_MATRIX = {"scikit-learn": sklearn_matrix}
SCIPY_MATRIX = {"SciPy cdist": scipy_matrix}


# Classification.


def fit_and_predict(model, data):
    return lambda: model.fit(data.train, data.labels).predict(data.queries)


def classifier(package):
    def peer(task):
        model = require(f"{package}.neighbors.KNeighborsClassifier")(task.k)
        return fit_and_predict(model, task.data)

    return peer


def grid_search(task, ks, folds):
    """The call returns the accuracy for each k and fold."""
    selection = require("sklearn.model_selection")
    model = require("sklearn.neighbors.KNeighborsClassifier")()
    split = selection.PredefinedSplit(folds)
    grid = selection.GridSearchCV(model, {"n_neighbors": ks}, cv=split, refit=False)

    def call():
        scores = grid.fit(task.data.train, task.data.labels).cv_results_
        return np.transpose([scores[f"split{i}_test_score"] for i in range(grid.n_splits_)])

    return call


SKLEARN_CLASSIFIER = {"scikit-learn": classifier("sklearn")}
INTELEX_CLASSIFIER = {"intelex": classifier("sklearnex")}
