"""A user's own Numba code. Each function compiles on its first call."""

import numba
import numpy as np

import numbaknn as nk


@numba.njit
def compute_distances(queries, train):
    return nk.compute_distances(queries, train)


@numba.njit
def knn(queries, train, k):
    return nk.knn(queries, train, k)


@numba.njit
def knn_graph(rows, k):
    return nk.knn_graph(rows, k)


@numba.njit
def radius_neighbors(queries, train, radius):
    return nk.radius_neighbors(queries, train, radius)


@numba.njit
def classify(queries, train, labels, k):
    return nk.classify(queries, train, labels, k)


@numba.njit(parallel=True)
def pair_loop(queries, train):
    totals = np.zeros(len(queries))
    for i in numba.prange(len(queries)):
        for row in train:
            totals[i] += nk.distance(queries[i], row)
    return totals


@numba.njit(parallel=True)
def index_loop(queries, train):
    index = nk.Index(train)
    nearest = np.empty(len(queries), np.int64)
    for i in numba.prange(len(queries)):
        nearest[i] = index.knn(queries[i], 10).indices[0]
    return nearest


@numba.njit
def buffered_loop(queries, train):
    index = nk.Index(train)
    distances, indices, scratch = np.empty(10), np.empty(10, np.int64), index.scratch(10)
    for query in queries:
        index.knn_into(query, distances, indices, scratch)


@numba.njit
def canberra(x, y):
    total = 0.0
    for j in range(len(x)):
        total += abs(x[j] - y[j]) / (abs(x[j]) + abs(y[j]) + 1e-300)
    return total


def metric_keywords(name):
    """The arguments that select one of `data.METRICS`."""
    special = {"minkowski": {"metric": "minkowski", "p": 3}, "own @njit": {"metric": canberra}}
    return special.get(name, {"metric": name})
