"""Every kind of row stands in for its dense form."""

import pickle

import naive
import numba
import numpy as np
import pytest
import scipy.sparse
from engine.checks import assert_accurate, assert_every_strategy_gives, assert_same

import numbaknn as nk
from numbaknn._api.arrays import as_array

RNG = np.random.default_rng(0)
BITS = RNG.random((300, 77)) < 0.3
KINDS = {
    "packed": (BITS, lambda rows: nk.PackedBits(np.packbits(rows, axis=-1), rows.shape[-1])),
    "sparse": (np.float32(BITS * RNG.normal(size=BITS.shape)), scipy.sparse.csr_array),
}
each_kind = pytest.mark.parametrize(("rows", "stored"), KINDS.values(), ids=KINDS)


@each_kind
@pytest.mark.parametrize("metric", ["euclidean", "correlation"])
def test_searches_give_the_bits_of_the_dense_form(rows, stored, metric):
    X, expected = rows[:40], naive.knn(rows[:40], rows, 5, metric)
    assert_every_strategy_gives(expected, lambda: nk.knn(stored(X), stored(rows), 5, metric))
    assert_same(nk.knn(X, stored(rows), 5, metric), expected)
    assert_same(nk.knn(stored(X), rows, 5, metric), expected)
    index = pickle.loads(pickle.dumps(nk.Index(stored(rows), metric)))
    assert_same(index.knn(stored(X), 5), expected)
    assert_same(index.knn(stored(X[3]), 5), (expected[0][3], expected[1][3]))
    assert nk.distance(stored(X[3]), stored(rows[expected[1][3, 4]]), metric) == expected[0][3, 4]


@each_kind
def test_matrices_and_votes(rows, stored):
    assert_accurate(nk.compute_distances(stored(rows)), rows, rows)
    labels = np.arange(len(rows)) % 3
    predicted = nk.classify(stored(rows), stored(rows), labels, 4, memory="100kB")
    assert_same(predicted, nk.classify(rows, rows, labels, 4))


@each_kind
def test_containers_are_cut_and_joined_like_arrays(rows, stored):
    table, picked = as_array(stored(rows), "X"), np.array([7, -1, 7, 0])
    joined = type(table).concatenate([table[5:9], table[:0], table[picked], table[::-50].copy()])
    expected = np.concatenate([rows[5:9], rows[picked], rows[::-50]])
    assert (joined.shape, joined.dtype) == (expected.shape, expected.dtype)
    assert_same(nk.knn(joined, rows, 2), naive.knn(expected, rows, 2))


def test_containers_inside_njit():
    @numba.njit
    def lengths(codes, bits, data, indices, indptr):
        packed = nk.PackedBits(codes, 77)[2:9].copy()
        sparse = as_array(nk.SparseRows(data, indices, indptr, (300, 77)), "X")[-5:].copy()
        one = nk.PackedBits(codes[0])
        return packed.shape, len(bits), sparse.shape, one.shape, one.as_table().shape, one.ndim

    codes, matrix = np.packbits(BITS, axis=1), scipy.sparse.csr_array(BITS)
    found = lengths(codes, nk.PackedBits(codes), matrix.data, matrix.indices, matrix.indptr)
    assert found == ((7, 77), 300, (5, 77), (80,), (1, 80), 1)
