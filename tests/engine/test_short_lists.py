"""`pad`, `radius`, narrow masks and the check of k."""

import naive
import numpy as np
import pytest
from engine.checks import assert_every_strategy_gives, assert_same
from engine.samples import sample, strided

import numbaknn as nk


@pytest.mark.parametrize("kind", ["ties", "low_rank"])
@pytest.mark.parametrize("width", [3, 80])
def test_lists_come_up_short(kind, width):
    X, X_train = sample(kind, 20, 400, width)
    matrix, mask = naive.distances(X, X_train), np.arange(400) % 90 == 1
    expected = naive.padded(matrix, naive.ranked(matrix, mask), 7)
    assert_every_strategy_gives(expected, lambda: nk.knn(X, X_train, 7, mask=mask, pad=True))
    radii = np.sort(matrix)[np.arange(20), np.arange(20) // 2]  # Each is some row's very distance.
    near = [o[row[o] <= r] for row, o, r in zip(matrix, naive.ranked(matrix), radii, strict=True)]
    expected = naive.padded(matrix, near, 7)
    assert_every_strategy_gives(expected, lambda: nk.knn(X, X_train, 7, radius=radii))


@pytest.mark.parametrize("width", [3, 40])
def test_a_graph_within_a_radius(width):
    rows = sample("gaussian", 1, 1500, width)[1]
    distances, indices = naive.knn_graph(rows, 5, include_self=True)
    radius = np.median(distances[:, 2])
    indices[distances > radius], distances[distances > radius] = -1, np.inf
    assert_every_strategy_gives(
        (distances, indices), lambda: nk.knn_graph(rows, 5, include_self=True, radius=radius)
    )


def test_k_may_exceed_the_rows():
    found = nk.knn([[0]], [[2], [1]], 4, pad=True)
    assert_same(found, (np.array([[1, 2, np.inf, np.inf]]), np.array([[1, 0, -1, -1]])))
    assert found.to_csr(2).toarray().tolist() == [[2, 1]]
    assert nk.knn([0], np.empty((0, 1)), 1, pad=True).indices.tolist() == [-1]
    graph = nk.knn_graph([[0], [1], [5]], 3, include_self=True, radius=1)
    assert graph.indices.tolist() == [[0, 1, -1], [1, 0, -1], [2, -1, -1]]
    with pytest.raises(nk.InputError, match="at least 1"):
        nk.knn([[0]], [[2]], 0, pad=True)
    with pytest.raises(nk.InputError, match="not negative"):
        nk.knn([[0]], [[2]], 1, radius=-1)


@pytest.mark.parametrize("memory", [None, 150_000])
@pytest.mark.parametrize("layout", [np.asarray, strided, lambda rows: rows.astype(">f4")])
def test_a_narrow_mask_costs_only_the_rows_that_it_keeps(memory, layout):
    """Under the small budget, the kept rows come in several parts."""
    X, X_train = sample("ties", 40, 6000, 50)
    rng = np.random.default_rng(0)
    filters = {"mask": rng.random(6000) < 0.05, "groups": rng.integers(4, size=40)}
    filters["train_groups"] = rng.integers(4, size=6000)
    expected = naive.knn(X, X_train, 5, **filters)
    with nk.search_report() as report:
        assert_same(nk.knn(X, layout(X_train), 5, memory=memory, **filters), expected)
    assert report.screened + report.rechecked < 3 * len(X) * filters["mask"].sum()
    radius = expected[0][0, -1]
    found = nk.radius_neighbors(X, layout(X_train), radius, memory=memory, **filters)
    assert_same(found, naive.radius_neighbors(X, X_train, radius, **filters))


def test_a_narrow_mask_in_a_graph_of_packed_bits():
    rows, mask = np.random.default_rng(0).random((600, 11)) < 0.5, np.arange(600) % 7 == 0
    found = nk.knn_graph(nk.PackedBits(np.packbits(rows, axis=1), 11), 3, "hamming", mask=mask)
    assert_same(found, naive.knn_graph(rows, 3, "hamming", mask=mask))


def test_a_narrow_mask_hides_no_bad_value():
    X_train = np.zeros((1000, 2))
    X_train[500, 1] = np.nan
    with pytest.raises(nk.NonFiniteError, match="row 500, column 1"):
        nk.knn([[0, 0]], X_train, 1, mask=np.arange(1000) < 3)


@pytest.mark.parametrize("seed", range(20))
def test_k_is_refused_exactly_when_some_query_cannot_reach_it(seed):
    rng, rows = np.random.default_rng(seed), np.zeros((40, 1))
    train_groups, groups = rng.geometric(rng.uniform(0.05, 0.9), 40) << 40, np.arange(3) << 40
    filters = {"mask": rng.random(40) < 0.8, "groups": groups, "train_groups": train_groups}
    fewest = min((filters["mask"] & (train_groups != group)).sum() for group in groups)
    if fewest:
        assert nk.knn(rows[:3], rows, fewest, **filters).indices.max() < 40
    for k in fewest + 1, 99:
        with pytest.raises(nk.InputError, match=f"only {fewest} training rows"):
            nk.knn(rows[:3], rows, k, **filters)
