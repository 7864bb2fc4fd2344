"""Promise 6: ordinary input works, and is never changed."""

import ml_dtypes
import naive
import numpy as np
import pandas as pd
import pytest
from engine.checks import assert_accurate, assert_every_strategy_gives, assert_same
from engine.samples import DTYPES, LAYOUTS, as_type, sample

import numbaknn as nk

MATRICES = [
    nk.compute_distances,
    nk.compute_distances_two_loop,
    nk.compute_distances_one_loop,
    nk.compute_distances_no_loop,
]


class Tensor:
    """What numbaknn can see of a CPU tensor of PyTorch's that tracks gradients."""

    def __init__(self, values, tracked=True):
        self.values, self.tracked = values, tracked

    def detach(self):
        return Tensor(self.values, tracked=False)

    def __array__(self, dtype=None, copy=None):
        if self.tracked:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad")
        if self.values.dtype == ml_dtypes.bfloat16:
            raise TypeError("Got unsupported ScalarType BFloat16")
        return self.values

    def float(self):
        return Tensor(self.values.astype(np.float32), self.tracked)


CONTAINERS = {
    "list": np.ndarray.tolist,
    "tuple of arrays": tuple,
    "data frame": pd.DataFrame,
    "mixed data frame": lambda rows: pd.DataFrame(rows).astype({0: "int8", 1: "float32"}),
    "nullable data frame": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "matrix": lambda rows: rows.view(np.matrix),
    "masked array with no masked cell": np.ma.masked_invalid,
    "objects": lambda rows: rows.astype(object),
    "tensor": Tensor,
    "list of tensors": lambda rows: list(map(Tensor, rows)),
}


def assert_works_like(given, plain):
    """Every function treats the pair `given` as it does the pair of arrays `plain`."""
    expected = naive.knn(*plain, 5)
    assert_every_strategy_gives(expected, lambda: nk.knn(*given, 5))
    assert_same(nk.Index(given[1]).knn(given[0], 5), expected)
    assert_same(nk.knn_graph(given[0], 2), naive.knn_graph(plain[0], 2))
    radius = expected[0].max()
    assert_same(nk.radius_neighbors(*given, radius), naive.radius_neighbors(*plain, radius))
    for function in MATRICES:
        matrix = function(*given)
        assert type(matrix) is np.ndarray
        assert_accurate(matrix, *plain)
    ((_, block),) = nk.distance_blocks(*given)
    assert_accurate(block, *plain)


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_containers(convert):
    X, X_train = sample("ties", 8, 70, 5)
    assert_works_like((convert(X), convert(X_train)), (X, X_train))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_types_and_layouts(dtype, layout):
    plain = sample("gaussian", 8, 150, 19, dtype)
    given = [LAYOUTS[layout](rows.copy()) for rows in plain]
    assert_works_like(given, plain)
    assert all(map(np.array_equal, given, plain))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_two_different_types(dtype):
    X, X_train = sample("gaussian", 8, 100, 19)
    for other in "?", "u1", "i1", "i8", "f2", "f4", "f8":
        pair = as_type(X, dtype), as_type(X_train, other)
        assert_works_like(pair, pair)


@pytest.mark.parametrize("convert", [np.asarray, list, Tensor, CONTAINERS["list of tensors"]])
def test_bfloat16(convert):
    given = [rows.astype(ml_dtypes.bfloat16) for rows in sample("gaussian", 8, 70, 5)]
    assert_works_like(list(map(convert, given)), [rows.astype(np.float32) for rows in given])


def test_every_finite_float16():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    X_train = values[np.isfinite(values), None]
    expected = naive.distances([1], X_train, "inner_product").astype(np.float32)
    found = nk.compute_distances(np.ones((1, 1), np.float16), X_train, "inner_product")
    assert found.tolist() == expected.tolist()


def test_large_integers_that_float64_holds_exactly():
    X_train = np.array([[2**53], [2**53 + 2], [-(2**63)], [2**62]])
    assert nk.knn([[2**53]], X_train, 2).distances.tolist() == [[0, 2]]
    assert nk.distance(np.array([2**63], np.uint64), [0]) == 2**63


def test_a_bool_is_1_whatever_its_byte():
    plain = sample("ties", 8, 150, 19, np.uint8)
    assert_works_like([rows.view(bool) for rows in plain], [rows > 0 for rows in plain])


def test_a_broadcast_row():
    X, X_train = sample("gaussian", 8, 1, 6)
    pair = np.broadcast_to(X[:, :1], X.shape), np.broadcast_to(X_train, (90, 6))
    assert_works_like(pair, pair)


def test_memory_maps(tmp_path):
    plain = sample("gaussian", 8, 150, 19, np.float32)
    paths = tmp_path / "queries.npy", tmp_path / "train.npy"
    for path, rows in zip(paths, plain, strict=True):
        np.save(path, rows)
    assert_works_like([np.load(path, mmap_mode="r") for path in paths], plain)


def test_one_query_as_a_1d_array_gives_1d_results():
    X, X_train = sample("gaussian", 3, 50, 4)
    x = np.asfortranarray(X)[1]
    distances, indices = naive.knn(x, X_train, 3)
    assert_same(nk.knn(x, X_train, 3), (distances[0], indices[0]))
    assert_same(nk.Index(X_train).knn(x.tolist(), 3), (distances[0], indices[0]))
    assert_same(nk.radius_neighbors(x, X_train, 2), naive.radius_neighbors(x, X_train, 2))
    for function in MATRICES:
        assert_same(function(x, X_train), function(x[None], X_train)[0])


def test_zero_queries(strategy):
    X, X_train = np.empty((0, 4)), sample("gaussian", 1, 50, 4)[1]
    assert_same(nk.knn(X, X_train, 3), naive.knn(X, X_train, 3))
    assert_same(nk.Index(X_train).knn(X, 3), naive.knn(X, X_train, 3))
    assert_same(nk.radius_neighbors(X, X_train, 1), naive.radius_neighbors(X, X_train, 1))
    assert not list(nk.distance_blocks(X, X_train))
    for function in MATRICES:
        assert function(X, X_train).shape == (0, 50)


def test_no_training_rows(strategy):
    X, X_train = np.ones((3, 4)), np.empty((0, 4))
    assert nk.radius_neighbors(X, X_train, 1).indptr.tolist() == [0, 0, 0, 0]
    for function in MATRICES:
        assert function(X, X_train).shape == (3, 0)
