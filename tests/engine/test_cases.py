"""Inputs from other tools' bug reports: alone, and buried in enough rows to meet the fast paths."""

from typing import NamedTuple

import naive
import numpy as np
import pytest
from engine.checks import assert_accurate, assert_same, planned_and_tiled
from engine.samples import sample
from numpy.testing import assert_allclose

import numbaknn as nk


class Case(NamedTuple):
    """One query, and the right order of its training rows with their distances."""

    dtype: type
    query: list
    rows: list
    order: list
    distances: list
    metric: str = "euclidean"


def scaled(values, factor):
    return [[value * factor] for value in values]


F16, F32, F64 = np.float16, np.float32, np.float64
CASES = {
    "cancellation": Case(F32, [30000], [[30001]], [0], [1]),
    "cancellation in float64": Case(F64, [1.7e9], [[1.7e9 + 3]], [0], [3]),
    "a shift": Case(F32, [65536], [[65539], [65538], [65537]], [2, 1, 0], [1, 2, 3]),
    "tie order": Case(F32, [0], [[1], [-1]] * 20, [0, 1, 2, 3, 4], [1] * 5),
    "integer wrap": Case(np.uint8, [10, 0], [[40, 40]], [0], [50]),
    "float16 overflow": Case(F16, [300, 0], [[0, 400]], [0], [500]),
    "squares overflow float32": Case(F32, [0], scaled([3, 1, 2], 1e20), [1, 2], [1e20, 2e20]),
    "squares overflow float64": Case(F64, [0], scaled([3, 1, 2], 1e200), [1, 2], [1e200, 2e200]),
    "squares underflow": Case(F32, [3e-30, 0], [[0, 4e-30]], [0], [5e-30]),
    "cosine norm overflows": Case(F32, [3e25, 4e25], [[4e25, 3e25]], [0], [0.04], "cosine"),
    "cosine near 0": Case(F32, [1, 0], [[1, 1e-4]], [0], [5e-9], "cosine"),
}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
every_size = pytest.mark.parametrize("width", [None, 3, 80], ids=["alone", "narrow", "wide"])


def bury(case, width):
    """(X, X_train, the case's query, its first training row), among rows that are further away."""
    X, X_train = np.array([case.query], case.dtype), np.array(case.rows, case.dtype)
    if width is None:
        return X, X_train, 0, 0
    X, X_train = (np.pad(rows, [(0, 0), (0, width - rows.shape[1])]) for rows in (X, X_train))
    others = np.random.default_rng(0).uniform(2, 4, (1540, width))
    others = -others * abs(X).max() if case.metric == "cosine" else others * max(case.distances) + X
    others = others.astype(case.dtype)
    queries = np.vstack([others[:17], X, others[17:40]])
    return queries, np.vstack([others[40:1040], X_train, others[1040:]]), 17, 1000


@every_case
@every_size
def test_search(strategy, case, width):
    X, X_train, query, first = bury(case, width)
    distances, indices = nk.knn(X, X_train, len(case.order), case.metric)
    assert (indices[query] - first).tolist() == case.order
    assert_allclose(distances[query], case.distances, rtol=1e-6)
    near = slice(max(query - 2, 0), query + 2)
    expected = naive.knn(X[near], X_train, len(case.order), case.metric)
    assert_same((distances[near], indices[near]), expected)


@every_case
@every_size
def test_matrices(case, width):
    X, X_train, query, first = bury(case, width)
    matrices = [*planned_and_tiled(X, X_train, case.metric)]
    if case.metric == "euclidean":
        matrices.append(nk.compute_distances_two_loop(X, X_train))
        matrices.append(nk.compute_distances_one_loop(X, X_train))
        matrices.append(nk.compute_distances_no_loop(X, X_train))
    for matrix in matrices:
        assert_allclose(matrix[query, first:][case.order], case.distances, rtol=1e-5)
        assert_accurate(matrix, X, X_train, case.metric)


@pytest.mark.parametrize("size", [3, 300])
def test_rows_near_100_against_the_same_plus_a_thousandth(strategy, size):
    X = sample("gaussian", 1, size, 7, F32)[1] + 100
    X_train = X + 1e-3
    assert_accurate(nk.compute_distances_no_loop(X, X_train), X, X_train)
    assert_same(nk.knn(X, X_train, 2), naive.knn(X, X_train, 2))


@pytest.mark.parametrize("dtype", [F32, F64])
@pytest.mark.parametrize("size", [4, 900])
def test_a_copy_is_at_0_and_the_matrix_is_symmetric(dtype, size):
    _, X = sample("shifted", 1, size, 100, dtype)
    for function in nk.compute_distances, nk.compute_distances_no_loop:
        assert not function(X, X.copy()).diagonal().any()
        matrix = function(X, X)
        assert_same(matrix.T, matrix)


def test_a_shift_does_not_change_the_neighbours_at_scale(strategy):
    X, X_train = (rows + 100 for rows in sample("gaussian", 1000, 2000, 128, F32))
    distances, indices = nk.knn(X, X_train, 10)
    assert_same((distances[::25], indices[::25]), naive.knn(X[::25], X_train, 10))


def test_batch_size_does_not_change_the_bits(strategy):
    X, X_train = sample("gaussian", 2000, 1500, 64, F32)
    distances, indices = nk.knn(X, X_train, 10)
    for query in 0, 777, 1999:
        assert_same(nk.knn(X[query], X_train, 10), (distances[query], indices[query]))


@pytest.mark.parametrize("size", [300, 5000])
def test_the_top_5_are_a_prefix_of_the_top_120(strategy, size):
    X, X_train = sample("ties", 30, size, 3)
    distances, indices = nk.knn(X, X_train, 120)
    assert_same(nk.knn(X, X_train, 5), (distances[:, :5], indices[:, :5]))


@pytest.mark.parametrize("size", [4, 1200])
def test_a_row_never_lists_itself_among_its_duplicates(strategy, size):
    _, X = sample("gaussian", 1, size, 8)
    equal = np.arange(4) * (size // 4)
    X[equal] = X[0]
    others = [[other for other in equal if other != row] for row in equal]
    assert nk.knn_graph(X, 3).indices[equal].tolist() == others
    with_self = nk.knn_graph(X, 4, include_self=True).indices
    assert with_self[:, 0].tolist() == list(range(size))
    assert with_self[equal, 1:].tolist() == others


@every_size
def test_the_radius_includes_its_boundary(strategy, width):
    X, X_train, query, first = bury(Case(F32, [0, 0], [[3, 4]], [0], [5]), width)
    for radius, expected in (5, [first]), (np.nextafter(5, 0), []):
        _, indices, indptr = nk.radius_neighbors(X, X_train, radius)
        assert indices[indptr[query] : indptr[query + 1]].tolist() == expected


def test_a_small_radius_finds_every_duplicate(strategy):
    X = naive.unit_rows(sample("gaussian", 1, 500, 768)[1]).astype(F32)
    distances, indices, indptr = nk.radius_neighbors(X, X.copy(), 1e-4)
    assert indices.tolist() == list(range(500))
    assert indptr.tolist() == list(range(501))
    assert not distances.any()
