"""Promise 4: every cell of a distance matrix is accurate, by whichever function it is made."""

import sys

import numpy as np
import pytest
from engine.checks import (
    SCREENED_METRICS,
    WITH_MINKOWSKI,
    assert_accurate,
    assert_matrices_accurate,
    assert_same,
    planned_and_tiled,
    power_for,
    threads,
)
from engine.samples import KINDS, first_column_counts_double, problems, sample
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose

import numbaknn as nk

TEXTBOOK = [
    nk.compute_distances_two_loop,
    nk.compute_distances_one_loop,
    nk.compute_distances_no_loop,
]
metrics, powers = st.sampled_from(WITH_MINKOWSKI), st.sampled_from([0.5, 1.5, 3])
every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.mark.parametrize("function", [*TEXTBOOK, nk.compute_distances])
def test_the_textbook_example(function):
    X = np.array([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
    X_train = np.vstack([X, [[3, 2, 1], [6, 5, 4], [9, 8, 7]]])
    squares = [[0, 27, 108, 8, 35, 116], [27, 0, 27, 35, 8, 35], [108, 27, 0, 116, 35, 8]]
    assert_allclose(function(X, X_train), np.sqrt(squares), rtol=1e-12, strict=True)


@every_kind
@given(data=st.data(), metric=metrics, p=powers)
def test_every_cell_is_accurate(kind, data, metric, p):
    p = power_for(metric, p)
    X, X_train = data.draw(problems(kind, most_queries=60, most_train=500))
    assert_matrices_accurate(X, X_train, metric, p)


@every_kind
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_the_textbook_functions_are_accurate(kind, dtype):
    for seed, width in enumerate([1, 5, 40, 130]):
        X, X_train = sample(kind, 15, 150, width, dtype, seed)
        for function in TEXTBOOK:
            assert_accurate(function(X, X_train), X, X_train)


@pytest.mark.parametrize("kind", ["gaussian", "shifted", "far_clusters", "low_rank", "ties"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_wide_rows_are_accurate(kind, dtype):
    X, X_train = sample(kind, 14, 80, 3072, dtype)
    for metric in SCREENED_METRICS:
        assert_matrices_accurate(X, X_train, metric)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_rows_too_wide_for_a_32_bit_sum_of_bytes(dtype):
    X, X_train = sample("extreme_bytes", 7, 9, 140_000, dtype)
    X[0] = X_train[0] = X.max()
    X[1] = X_train[1] = X.min()
    for metric in "euclidean", "inner_product":
        assert_matrices_accurate(X, X_train, metric)
    assert_accurate(nk.compute_distances_no_loop(X, X_train), X, X_train)


@every_kind
@given(data=st.data(), metric=metrics, p=powers)
def test_a_table_against_itself_is_symmetric_with_zeros_for_equal_rows(kind, data, metric, p):
    p = power_for(metric, p)
    _, rows = data.draw(problems(kind, most_train=150))
    X = np.vstack([rows, rows[:1]])
    for X_train in None, X, X.copy():
        for matrix in planned_and_tiled(X, X_train, metric, p):
            assert_same(matrix.T, matrix)
            assert metric == "inner_product" or not (matrix.diagonal().any() or matrix[0, -1])
    assert_matrices_accurate(X, None, metric, p)


@pytest.mark.parametrize("metric", WITH_MINKOWSKI)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
@pytest.mark.parametrize("itself", [False, True])
def test_threads_and_memory_do_not_change_the_bits(metric, dtype, itself):
    X, X_train = sample("far_clusters", 500, 700, 50, dtype)
    X_train = None if itself else X_train
    whole = nk.compute_distances(X, X_train, metric, p=power_for(metric))
    with threads(1):
        assert_same(nk.compute_distances(X, X_train, metric, p=power_for(metric)), whole)
    for memory in "500kB", "1MB":
        slices, blocks = zip(
            *nk.distance_blocks(X, X_train, metric=metric, p=power_for(metric), memory=memory),
            strict=True,
        )
        assert len(blocks) > 1
        assert [len(X[rows]) for rows in slices] == [len(block) for block in blocks]
        assert_same(np.vstack([X[rows] for rows in slices]), X)
        assert_same(np.vstack(blocks), whole)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_users_metric_is_not_assumed_to_be_symmetric(dtype):
    X, X_train = sample("gaussian", 40, 90, 5, dtype)
    for rows in X_train, None:
        matrix = nk.compute_distances(X, rows, first_column_counts_double)
        assert_accurate(matrix, X, rows, first_column_counts_double)


@pytest.mark.parametrize("size", [70, 30_000])
def test_many_queries_against_a_few_rows(size):
    """The two sides change places, which neither the cells nor a refusal may show."""
    X, X_train = sample("gaussian", size, 3, 5, np.float32)
    assert_same(nk.compute_distances(X, X_train), nk.compute_distances(X_train, X).T.copy())
    for metric in "cosine", first_column_counts_double:
        assert_accurate(nk.compute_distances(X[:70], X_train, metric), X[:70], X_train, metric)
    X[-1, 2] = np.nan
    with pytest.raises(nk.NonFiniteError, match=f"^X holds .* row {size - 1}, column 2"):
        nk.compute_distances(X, X_train)


def test_out_is_filled_and_returned(tmp_path):
    X, X_train = sample("gaussian", 70, 300, 20, np.float32)
    mapped = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.float32, (70, 300))
    frame = np.full((72, 302), -1, np.float32)
    for out in np.empty((70, 300), np.float32), mapped, frame[1:-1, 1:-1]:
        assert nk.compute_distances(X, X_train, out=out) is out
        assert_same(np.asarray(out), nk.compute_distances(X, X_train))
    assert (frame == -1).sum() == frame.size - 70 * 300


def test_a_matrix_of_more_than_2_to_the_31_cells():
    """Cell (i, j) is i + j, so rows of `out` can overlap, and 8.6 GB of cells need little room."""
    size = 46_400
    X = np.arange(size, dtype=np.float32)[:, None]
    cells = np.full(2 * size - 1, -1, np.float32)
    nk.compute_distances(X, -X, out=as_strided(cells, (size, size), (4, 4)))
    assert_allclose(cells, np.arange(len(cells)), rtol=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files")
def test_cells_more_than_2_to_the_31_apart(tmp_path):
    X, X_train = sample("gaussian", 20, 100, 8, np.float32)
    out = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(20, 2**27))[:, :100]
    nk.compute_distances(X, X_train, out=out)
    assert_accurate(np.asarray(out), X, X_train)
