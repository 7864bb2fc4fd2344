"""A set with itself as a mirrored or a condensed matrix, and rows against their partners."""

from unittest import mock

import naive
import numpy as np
import pandas as pd
import pytest
from engine.checks import assert_accurate, assert_same
from engine.samples import sample
from engine.test_memory import working_memory
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

import numbaknn as nk
from numbaknn._matrix import condensed, fill, mirror
from numbaknn._simd.targets import PANEL


@pytest.mark.parametrize("memory", [None, 9400 * PANEL])
@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
@pytest.mark.parametrize(("size", "width"), [(333, 3), (401, 70)])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "canberra"])
def test_both_triangles_have_the_bits_of_two_sets(metric, size, width, dtype, memory):
    X = sample("far_clusters", 1, size, width, dtype)[1]
    X[5::40] = X[0]  # These cells are too small to trust, and are computed again.
    square = nk.compute_distances(X, X.copy(), metric)
    assert_accurate(square, X, X, metric)
    assert_same(nk.compute_distances(X, None, metric, memory=memory), square)
    assert_same(nk.condensed_distances(X, metric, memory=memory), square[np.triu_indices(size, 1)])


def test_a_metric_without_a_tile_computes_about_half_the_cells():
    X = abs(sample("gaussian", 1, 1030, 5)[1])
    with mock.patch.object(mirror, "fill_directly", wraps=mirror.fill_directly) as fill:
        square = nk.compute_distances(X, None, "jensenshannon")
    assert_same(square, nk.compute_distances(X, X.copy(), "jensenshannon"))
    cells = sum(call.args[0].out.size * call.args[0].out.width for call in fill.call_args_list)
    assert 0.5 < cells / square.size < 0.55


def test_out_may_have_any_layout():
    X = sample("gaussian", 1, 300, 20)[1]
    square = nk.compute_distances(X, X.copy())
    assert_same(nk.compute_distances(X, out=np.empty_like(square, order="F")).copy(), square)
    for metric in "euclidean", "canberra":
        cells = np.full(300 * 299 + 2, -1, square.dtype)
        nk.condensed_distances(X, metric, out=cells[-2:0:-2])
        assert_allclose(cells[-2:0:-2], pdist(X, metric), rtol=1e-5)
        assert (cells == -1).sum() == 300 * 299 // 2 + 2


@pytest.mark.parametrize("size", [0, 1, 2, 33])
def test_small_sets(size):
    X = np.random.default_rng(0).random((size, 4))
    assert_same(nk.condensed_distances(X), naive.distances(X)[np.triu_indices(size, 1)])
    assert_same(nk.paired_distances(X, -X), naive.distances(X, -X).diagonal())


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "canberra"])
def test_a_small_set_skips_planning_and_keeps_its_bits(metric, dtype):
    X = sample("gaussian", 1, 70, 12, dtype)[1][::-1, ::2]
    planned = nk.condensed_distances(X, metric, memory="1MB")
    with mock.patch.object(condensed, "_condense_by_bands", side_effect=AssertionError):
        assert_same(nk.condensed_distances(X, metric), planned)
    assert_same(nk.compute_distances(X, metric=metric), squareform(planned))
    X[-1, -1] = np.nan
    with pytest.raises(nk.NonFiniteError, match="row 69"):
        nk.condensed_distances(X, metric)


@pytest.mark.parametrize("dtypes", ["??", "Bb", "qQ", "fd", "if"])
def test_a_few_numbers_of_other_types_skip_planning(dtypes):
    X, X_train = (np.arange(12).reshape(4, 3).astype(dtype) for dtype in dtypes)
    with mock.patch.object(fill, "fill_directly", side_effect=AssertionError):
        assert_same(nk.compute_distances(X, X_train), naive.distances(X, X_train))
    with pytest.raises(nk.InputError):
        nk.compute_distances(X, np.full((1, 3), -(2**53) - 1))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard", "braycurtis"])
def test_every_kind_of_row(metric):
    X = np.random.default_rng(0).random((200, 45)) < 0.2
    matrix = naive.distances(X, X, metric)
    for kind in sparse.csr_array, lambda X: nk.PackedBits(np.packbits(X, 1), 45), pd.DataFrame:
        assert_accurate(squareform(nk.condensed_distances(kind(X), metric)), X, X, metric)
        assert_same(nk.paired_distances(kind(X[:-1]), kind(X[1:]), metric), matrix.diagonal(1))


@pytest.mark.parametrize("metric", ["euclidean", "braycurtis"])
def test_the_square_matrix_is_never_held(metric):
    X = sample("gaussian", 1, 1500, 16)[1]
    assert working_memory(lambda: nk.condensed_distances(X, metric, memory="1MB")) <= 1e6


def test_paired_rows_on_all_threads():
    X, Y = sample("gaussian", 50_000, 50_000, 5, "f8")
    assert_same(nk.paired_distances(X, Y, "manhattan"), naive.ordered_sum(abs(X - Y)))


def test_paired_columns_are_matched_by_name():
    X = pd.DataFrame({"a": [1, 2], "b": [3, 5]})
    assert nk.paired_distances(X, X[["b", "a"]]).tolist() == [0, 0]
    with pytest.raises(nk.NonFiniteError, match="Y holds NaN or infinity at row 1, column 'b'"):
        nk.paired_distances(X, X.replace(5, np.nan))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: nk.paired_distances(X, X[:2]), "unequal shapes: 3 x 3 and 2 x 3"),
        (lambda X: nk.paired_distances(X, X, "haversine"), "2 columns"),
        (lambda X: nk.condensed_distances(X[0]), "X must be 2-D"),
        (lambda X: nk.condensed_distances(X, out=np.empty(4)), "of length 3"),
        (lambda X: nk.condensed_distances(X, out=X[0]), "shares memory"),
        (lambda X: nk.condensed_distances(X, out=np.empty(3, "f4")), "float64"),
        (lambda X: nk.condensed_distances(np.zeros((10**7, 1), bool)), "memory map"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((nk.InputError, TypeError), match=message):
        call(np.eye(3))
