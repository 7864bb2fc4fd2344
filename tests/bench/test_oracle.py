"""The comparison's checks accept right answers and notice wrong ones."""

import numpy as np
import pytest

from asv_bench.benchmarks.harness import oracle, peers
from asv_bench.benchmarks.harness.data import gaussian, labelled

TASK = peers.Task(labelled(gaussian(20, 300, 6), 3), k=5)
MATRIX = np.linalg.norm(TASK.data.queries[:, None].astype(float) - TASK.data.train, axis=2)
RANKED = np.argsort(MATRIX)


def neighbors(indices):
    return np.take_along_axis(MATRIX, indices, 1), indices


def within(radius):
    inside = radius >= MATRIX
    return MATRIX[inside], inside.nonzero()[1], np.r_[0, inside.sum(axis=1).cumsum()]


def test_neighbors_must_be_the_nearest_at_their_own_distances():
    distances, indices = neighbors(RANKED[:, :5])
    oracle.check_neighbors(TASK, (distances, indices))
    missing_one = neighbors(RANKED[:, [0, 1, 2, 3, 5]])
    for wrong in [missing_one, (distances, indices[:, ::-1]), (distances.astype("f4"), indices)]:
        with pytest.raises(AssertionError):
            oracle.check_neighbors(TASK, wrong)


def test_neighbors_must_respect_the_filter():
    even = np.arange(300) % 2 == 0
    filtered = neighbors(np.argsort(np.where(even, MATRIX, np.inf))[:, :5])
    oracle.check_neighbors(TASK, filtered, lambda sample: even)
    with pytest.raises(AssertionError):
        oracle.check_neighbors(TASK, neighbors(RANKED[:, :5]), lambda sample: even)


def test_radius_search_must_be_complete():
    oracle.check_radius(TASK, within(2), radius=2)
    with pytest.raises(AssertionError):
        oracle.check_radius(TASK, within(1.9), radius=2)


def test_matrix_must_be_accurate_for_its_type():
    oracle.check_matrix(TASK, MATRIX.astype(np.float32))
    with pytest.raises(AssertionError):
        oracle.check_matrix(TASK, MATRIX * (1 + 1e-8))


@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "inner_product", "manhattan", "chebyshev"]
)
def test_peers_are_given_the_same_search(metric):
    task = TASK._replace(metric=metric)
    rivals = peers.FAISS | peers.FAISS_BLAS
    if metric != "inner_product":
        rivals |= peers.SKLEARN
    if metric == "euclidean":
        rivals |= peers.NUMPY | peers.TREES
    calls = peers.installed(rivals, task)
    if not calls:
        pytest.skip("no peer is installed")
    sample, distances = oracle.sample_distances(task)
    for name, call in calls.items():
        np.testing.assert_array_equal(call()[1][sample], np.argsort(distances)[:, :5], name)
