"""Matrices under weights and Mahalanobis, which the tile computes from embedded rows."""

from unittest import mock

import numpy as np
import pytest
from engine.checks import assert_same, planned_and_tiled, threads
from engine.test_parameters import KINDS
from numpy.testing import assert_allclose

import numbaknn as nk
from numbaknn._matrix import fill

TILED = (
    "mahalanobis",
    "singular",
    "seuclidean",
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
)
every_tiled_kind = pytest.mark.parametrize("kind", TILED)


def reference_cells(X, X_train, metric):
    xs, ys = np.repeat(X, len(X_train), axis=0), np.tile(X_train, (len(X), 1))
    return nk.paired_distances(xs, ys, metric).reshape(len(X), -1)


def assert_near_the_reference(X, X_train, metric):
    expected = reference_cells(X, X_train, metric)
    for matrix in planned_and_tiled(X, X_train, metric):
        assert_allclose(matrix, expected, rtol=1e-5 if X.dtype == np.float32 else 1e-12)


@every_tiled_kind
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("width", "offset"), [(3, 0), (10, 1e3), (60, 0)])
def test_cells_at_every_degree_of_cancellation(kind, dtype, width, offset):
    """The embedding's error is the same for each pair, so it spoils the closest."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, width))
    moved = X + np.geomspace(1e-7, 1, 150)[:, None] * rng.normal(size=X.shape)
    X, moved = (X + offset).astype(dtype), (moved + offset).astype(dtype)
    assert_near_the_reference(X, moved, KINDS[kind](width))


@every_tiled_kind
def test_bytes_and_extreme_scales(kind):
    rows = np.random.default_rng(0).integers(0, 256, (90, 7), np.uint8)
    for X in (
        rows,
        rows * 2.0**-1000,
        rows * 2.0**-460,
        rows * 2.0**495,
        np.float32(rows * 2.0**-55),
    ):
        assert_near_the_reference(X[:20], X, KINDS[kind](7))


def test_columns_that_are_almost_copies():
    """The terms of a whitened coordinate then cancel, and the reference's do too."""
    rng = np.random.default_rng(0)
    for spread in 1e-2, 1e-4, 1e-6:
        X = rng.normal(size=(200, 1)) + spread * rng.normal(size=(200, 6))
        metric = nk.Metric("mahalanobis", VI=np.linalg.inv(np.cov(X.T)))
        assert_near_the_reference(X[:50], X, metric)


@every_tiled_kind
def test_the_tile_supplies_cells_whatever_the_offset_threads_and_memory(kind):
    X, metric = np.random.default_rng(0).normal(1e6, 1, (400, 20)), KINDS[kind](20)
    with mock.patch.object(fill, "fill_directly", side_effect=AssertionError):
        square = nk.compute_distances(X, X.copy(), metric)
    differs = square[:50] != reference_cells(X[:50], X, metric)  # In the last bits.
    assert differs.mean() > 0.1 or kind == "chebyshev"  # Whose weights do not round.
    assert_same(square.T, square)
    assert not square.diagonal().any()
    with threads(1):
        assert_same(nk.compute_distances(X, None, metric, memory="200kB"), square)
    assert_same(nk.condensed_distances(X, metric), square[np.triu_indices(len(X), 1)])
