"""The pairs within one set, and the groups that they link."""

import naive
import numpy as np
import pandas as pd
import pytest
from engine.checks import assert_same, forced
from engine.samples import sample
from engine.test_memory import working_memory
from numba import njit
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import numbaknn as nk


def naive_pairs(X, radius, metric="euclidean", mask=None, groups=None):
    matrix = naive.distances(X, X, metric)
    is_pair = np.triu(matrix <= radius, 1)
    if mask is not None:
        is_pair &= mask & mask[:, None]
    if groups is not None:
        is_pair &= groups != groups[:, None]
    return *np.nonzero(is_pair), matrix[is_pair]


def naive_groups(size, first, second):
    graph = sparse.coo_array((np.ones(len(first)), (first, second)), (size, size))
    labels = connected_components(graph, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def assert_pairs_and_groups(X, radius, metric="euclidean", given=None, memory=None, **filters):
    expected, given = naive_pairs(X, radius, metric, **filters), X if given is None else given
    assert_same(nk.radius_pairs(given, radius, metric, memory=memory, **filters), expected)
    groups = nk.duplicate_groups(given, radius, metric, memory=memory, **filters)
    assert_same(groups, naive_groups(len(X), *expected[:2]))


@pytest.mark.parametrize(("memory", "share"), [(None, 0.001), (400_000, 0.3)])
@pytest.mark.parametrize(
    ("kind", "width", "metric"),
    [("far_clusters", 3, "euclidean"), ("low_rank", 200, "cosine"), ("gaussian", 9, "manhattan")],
)
def test_pairs_are_exact_on_the_boundary(strategy, kind, width, metric, memory, share):
    X = sample(kind, 1, 450, width)[1]
    distances = np.sort(naive.distances(X[:40], X[40:], metric), axis=None)
    assert_pairs_and_groups(X, distances[int(share * distances.size)], metric, memory=memory)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product", "russellrao"])
@pytest.mark.parametrize("seed", range(25))
def test_copies_under_masks_and_groups(metric, seed):
    """Under the last two metrics a row may be far from its own copies, and near to other rows."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 3, (30, 4))[rng.integers(0, 30, 70)] * rng.choice([0.0, -0.0, 1], 4)
    radius = rng.choice(np.unique(naive.distances(X, X, metric))[:4])
    filters = {"mask": rng.random(70) < 0.8, "groups": rng.integers(0, 2 + seed % 2, 70)}
    chosen = {name: value for name, value in filters.items() if rng.random() < 0.7}
    assert_pairs_and_groups(X, radius, metric, **chosen)


@pytest.mark.parametrize("size", [0, 1, 2])
def test_the_smallest_sets(size):
    assert_pairs_and_groups(np.ones((size, 3)), 0)


def test_every_kind_of_row():
    rng = np.random.default_rng(0)
    X = (rng.random((150, 45)) < 0.06)[rng.integers(0, 150, 300)]
    for given in sparse.csr_array(X), nk.PackedBits(np.packbits(X, 1), 45), pd.DataFrame(X):
        assert_pairs_and_groups(X, 0.5, "jaccard", given)
        assert_pairs_and_groups(X, 1, "euclidean", given)


def test_pairs_as_a_sparse_matrix():
    matrix = nk.radius_pairs([[0], [5], [1], [0]], 1).to_csr(4)
    assert (matrix.nnz, matrix[0, 2], matrix[2, 3]) == (3, 1, 1)


@pytest.mark.parametrize("name", ["scan", "bytes", "projection"])
@pytest.mark.parametrize("call", [nk.radius_pairs, nk.duplicate_groups])
def test_each_pair_is_computed_about_once(name, call):
    X = sample("low_rank", 1, 3000, 200, "f4")[1]
    with forced(name), nk.search_report() as report:
        call(X, 0.01)
    assert report.served == {name: len(X)}
    assert 0 < (report.screened + report.rechecked) / len(X) ** 2 < 0.6


@pytest.mark.parametrize("groups", [None, np.arange(300_000) % 7])
def test_equal_rows_take_linear_work_and_memory(groups):
    X = np.arange(300_000, dtype=np.int32)[:, None] % 3 * np.ones(20, np.int32)
    with nk.search_report() as report:
        assert_same(nk.duplicate_groups(X, groups=groups), np.arange(len(X)) % 3)
    assert report.screened + report.rechecked < 10 * len(X)
    assert working_memory(lambda: nk.duplicate_groups(X, memory="1MB")) < 1e6 + 21 * len(X)


def crowds(size, width, count, noise=0.01):
    """Rows round some centres, and one stray in a hundred."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, width))[rng.integers(count, size=size)]
    X[::100] = rng.normal(size=X[::100].shape)
    return X + noise * rng.normal(size=X.shape)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    ("metric", "radius", "count"),
    [("euclidean", 0.14, 1), ("euclidean", 0.14, 7), ("cosine", 1e-3, 7), ("braycurtis", 0.1, 1)],
)
def test_crowds_of_wide_rows_are_not_searched_for(metric, radius, count, grouped):
    X = crowds(10_000, 80, count)
    with nk.search_report() as report:
        found = nk.duplicate_groups(
            X, radius, metric, groups=np.arange(len(X)) if grouped else None
        )
    assert len(np.unique(found)) == count + len(X[::100])
    assert report.served.total() < 1.2 * len(X[::100])
    assert report.rechecked < 120 * len(X)
    assert working_memory(lambda: nk.duplicate_groups(X, radius, metric, memory=5e5)) < 7.1e5


@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "chebyshev", "inner_product", "canberra"]
)
@pytest.mark.parametrize("seed", range(6))
def test_crowds_give_the_groups_of_all_pairs(metric, seed, monkeypatch):
    """The crowds are loose, and some touch through a few pairs."""
    monkeypatch.setattr("numbaknn._search.crowds._ROWS_PER_SAMPLED", 4)
    monkeypatch.setattr("numbaknn._search.crowds._LINKED_PAIR", 1e9)
    rng, X = np.random.default_rng(seed), crowds(600, 5, 4, 0.1 + 0.03 * seed)
    X[rng.integers(600, size=30)] = 0
    filters = (
        {"mask": rng.random(600) < 0.9, "groups": rng.integers(2, size=600)} if seed % 2 else {}
    )
    for radius in np.quantile(naive.distances(X[:50], X, metric), [0.03, 0.1, 0.2]):
        expected = naive_groups(len(X), *naive_pairs(X, radius, metric, **filters)[:2])
        assert_same(nk.duplicate_groups(X, radius, metric, **filters), expected)


@pytest.mark.parametrize("scale", [1.0, 2.0**-530, 2.0**511])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_two_crowds_that_one_pair_joins_at_the_edge_of_their_balls(metric, scale):
    """Each crowd has a row halfway to the other, less half the radius."""
    X = np.zeros((4000, 4))
    X[:, 0], X[:, 1] = np.arange(4000) % 2 * 2.5, np.arange(4000) * 2.0**-45
    X[-2:] = [[0.75, 0, 0, 0], [1.75, 0, 0, 0]]
    radius = scale if metric == "euclidean" else scale**2
    assert not nk.duplicate_groups(X * scale, radius, metric).any()


def test_threads_link_one_long_chain():
    line = np.random.default_rng(0).permutation(100_000)[:, None]
    assert not nk.duplicate_groups(line, 1).any()


@pytest.mark.parametrize("call", [nk.radius_pairs, nk.duplicate_groups])
def test_refusals(call):
    with pytest.raises(TypeError, match="radius must be a number"):
        call(np.eye(2), [1, 1])
    with pytest.raises(nk.InputError, match="X must be 2-D"):
        call(np.ones(2), 1)
    with pytest.raises(nk.NonFiniteError, match="X holds NaN or infinity at row 1, column 'b'"):
        call(pd.DataFrame({"a": [0, 1], "b": [0, np.nan]}), 1)


def test_a_mask_counts_against_both_rows_of_a_pair_when_sizing_the_answer():
    X, mask = np.zeros((3_000_000, 1), np.uint8), np.zeros(3_000_000, bool)
    with pytest.raises(nk.InputError, match="smaller radius"):
        nk.radius_pairs(X, 0)
    mask[-3:] = True
    assert nk.radius_pairs(X, 0, mask=mask).first.size == 3


@njit
def every_call(X, radii, metric, memory):
    return (
        nk.radius_neighbors(X, X, radii, metric, memory=memory),
        nk.radius_pairs(X, radii[0], metric, memory=memory),
        nk.radius_counts(X, X, radii, metric, memory=memory),
        nk.duplicate_groups(X, radii[0] / 8, metric, memory=memory),
        nk.condensed_distances(X, metric, memory=memory),
        nk.paired_distances(X, X[::-1].copy(), metric),
    )


@pytest.mark.parametrize("memory", [10**8, 300_000])  # The results grow in many steps.
@pytest.mark.parametrize(("width", "metric"), [(3, "euclidean"), (8, "canberra")])
def test_from_njit(width, metric, memory):
    X, radii = np.random.default_rng(0).random((700, width)), np.linspace(0.2 * width, 0, 700)
    calls = every_call, every_call.py_func
    for found, expected in zip(*(call(X, radii, metric, memory) for call in calls), strict=True):
        assert_same(found, expected)
