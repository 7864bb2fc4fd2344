"""Ways to steer the engine, and to compare what it returns with the oracle."""

import contextlib
from unittest import mock

import naive
import numba
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from numbaknn import distances
from numbaknn._matrix import fill
from numbaknn._matrix.plan import can_tile
from numbaknn._metrics.table import TABLE
from numbaknn._search.strategies import restricted_to

# These take rows of any width, need no parameters, and have the tile's own length. The oracle gives
# their very bits. `test_metrics` covers the whole table.
SCREENED_METRICS = tuple(row.name for row in TABLE if row.traits.is_length)
WITH_MINKOWSKI = (*SCREENED_METRICS, "minkowski")

# A forced screen that stops pruning falls back on the next one allowed, or on the direct scan.
STRATEGIES = {
    "scan": (),
    "bytes": ("bytes",),
    "shorts": ("shorts",),
    "floats": ("floats",),
    "screens": ("bytes", "shorts", "floats"),
    "projection": ("projection", "bytes", "floats"),
    "tree": ("tree",),
    "stream": ("stream",),
    "symmetric": ("symmetric", "bytes"),
    "planned": None,
}


def power_for(metric, p=3):
    """Other metrics refuse any p but the default."""
    return p if metric == "minkowski" else 2


def forced(strategy):
    allowed = STRATEGIES[strategy]
    return contextlib.nullcontext() if allowed is None else restricted_to(*allowed)


@contextlib.contextmanager
def threads(count):
    before = numba.get_num_threads()
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
    try:
        yield
    finally:
        numba.set_num_threads(before)


def planned_and_tiled(X, X_train, metric="euclidean", p=2):
    """A matrix as users get it, and as the tile computes it however small it is."""
    with mock.patch.object(fill, "tiles_pay", can_tile):
        tiled = distances.compute_distances(X, X_train, metric, p=p)
    return distances.compute_distances(X, X_train, metric, p=p), tiled


def assert_same(found, expected, context=""):
    """Two arrays, or two tuples of arrays, have the same types, shapes and bits."""
    if not isinstance(expected, tuple):
        found, expected = (found,), (expected,)
    for ours, theirs in reversed(list(zip(found, expected, strict=True))):  # Indices say more.
        assert_array_equal(ours, theirs, err_msg=context, strict=True)
        assert ours.tobytes() == theirs.tobytes(), context


def assert_every_strategy_gives(expected, search):
    for strategy in STRATEGIES:
        with forced(strategy):
            assert_same(search(), expected, f"under the strategy {strategy!r}")


def assert_nearly_exact(found, X, X_train, metric, p):
    """For Minkowski, whose last bits the oracle does not promise: the right rows, in order."""
    matrix = naive.distances(X, X_train, metric, p)
    close = {"rtol": 1e-12, "atol": 1e-322}
    assert_allclose(found.distances, np.sort(matrix)[:, : found.indices.shape[1]], **close)
    assert_allclose(found.distances, np.take_along_axis(matrix, found.indices, 1), **close)
    for row in zip(*found, strict=True):
        pairs = list(zip(*row, strict=True))
        assert pairs == sorted(set(pairs))


def assert_accurate(matrix, X, X_train, metric="euclidean", p=2):
    """Promise 4: the type, and the error of every cell."""
    X, X_train = np.asarray(X), np.asarray(X if X_train is None else X_train)
    is_single = all(rows.dtype.kind == "f" and rows.itemsize <= 4 for rows in (X, X_train))
    dtype, tolerance = (np.float32, 1e-5) if is_single else (np.float64, 1e-12)
    reference = naive.distances(X, X_train, metric, p)
    assert (matrix.dtype, matrix.shape) == (dtype, reference.shape)
    with np.errstate(all="ignore"):
        slack = np.where(reference == 0, 0, tolerance * abs(reference) + 5e-324)
        if metric == "inner_product":
            norms = [naive.distances(np.zeros(X.shape[1]), rows)[0] for rows in (X, X_train)]
            slack = np.nan_to_num(np.outer(tolerance * norms[0], norms[1])) + X.shape[1] * 5e-324
        slack = np.nan_to_num(slack)
        low, high = (reference - slack).astype(dtype), (reference + slack).astype(dtype)
    wrong = np.argwhere(~((low <= matrix) & (matrix <= high)))
    cell = tuple(wrong[0]) if len(wrong) else None
    assert cell is None, f"{len(wrong)} cells; {matrix[cell]!r} at {cell} for {reference[cell]!r}"


def assert_matrices_accurate(X, X_train, metric="euclidean", p=2):
    for matrix in planned_and_tiled(X, X_train, metric, p):
        assert_accurate(matrix, X, X_train, metric, p)
