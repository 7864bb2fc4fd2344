"""Promises 2 and 3: every strategy returns the oracle's bits, whatever else changes."""

import naive
import numpy as np
import pytest
from engine.checks import (
    SCREENED_METRICS,
    assert_accurate,
    assert_every_strategy_gives,
    assert_nearly_exact,
    assert_same,
    forced,
    threads,
)
from engine.samples import KINDS, LAYOUTS, first_column_counts_double, problems, sample, seeds
from hypothesis import given
from hypothesis import strategies as st

import numbaknn as nk
from numbaknn.neighbors import no_neighbors, refine_knn

metrics = st.sampled_from(SCREENED_METRICS)
budgets = st.sampled_from([None, "300kB", "2MB"])
every_kind = pytest.mark.parametrize("kind", KINDS)


def some_k(rng, on_offer):
    return int(min(on_offer, rng.choice([1, 2, 5, 10, 10, 33, 150, on_offer])))


def some_filters(rng, num_queries, num_train):
    """A mask, groups, both or neither."""
    filters = {}
    if rng.random() < 0.3:
        filters["mask"] = rng.random(num_train) < rng.choice([0.02, 0.5, 0.8])
    if rng.random() < 0.3:
        count = rng.choice([2, 5, 1000])
        filters["groups"] = rng.integers(count, size=num_queries)
        filters["train_groups"] = np.sort(rng.integers(count, size=num_train))
    return filters


@every_kind
@given(data=st.data(), metric=metrics, memory=budgets, count=st.integers(1, 2), seed=seeds)
def test_knn_is_exact(kind, data, metric, memory, count, seed):
    X, X_train = data.draw(problems(kind))
    rng = np.random.default_rng(seed)
    matrix = naive.distances(X, X_train, metric)
    filters = some_filters(rng, *matrix.shape)
    orders = naive.ranked(matrix, **filters)
    if min(map(len, orders)) == 0:
        filters, orders = {}, naive.ranked(matrix)
    k = some_k(rng, min(map(len, orders)))
    expected = naive.first(matrix, orders, k)
    with threads(count):
        assert_every_strategy_gives(
            expected, lambda: nk.knn(X, X_train, k, metric, memory=memory, **filters)
        )
        assert_every_strategy_gives(
            expected, lambda: nk.Index(X_train, metric).knn(X, k, memory=memory, **filters)
        )


@every_kind
@given(data=st.data(), metric=metrics, memory=budgets, seed=seeds)
def test_radius_search_is_exact_on_the_boundary(kind, data, metric, memory, seed):
    X, X_train = data.draw(problems(kind, most_queries=20, most_train=1000))
    rng = np.random.default_rng(seed)
    row = np.sort(naive.distances(X[0], X_train, metric)[0])
    radius = row[some_k(rng, len(row)) - 1]
    filters = some_filters(rng, len(X), len(X_train))
    expected = naive.radius_neighbors(X, X_train, radius, metric, **filters)
    options = {"memory": memory, **filters}
    assert_every_strategy_gives(
        expected, lambda: nk.radius_neighbors(X, X_train, radius, metric, **options)
    )
    assert_every_strategy_gives(
        expected, lambda: nk.Index(X_train, metric).radius_neighbors(X, radius, **options)
    )


@pytest.mark.parametrize("metric", SCREENED_METRICS)
@given(
    problem=st.sampled_from(list(KINDS)).flatmap(lambda kind: problems(kind, most_train=300)),
    include_self=st.booleans(),
    memory=budgets,
    seed=seeds,
)
def test_graph_is_exact(metric, problem, include_self, memory, seed):
    X = np.vstack([problem[1], problem[1][:3]])
    rng = np.random.default_rng(seed)
    k = some_k(rng, len(X) - 1 + include_self)
    assert_every_strategy_gives(
        naive.knn_graph(X, k, metric, include_self),
        lambda: nk.knn_graph(X, k, metric, include_self, memory=memory),
    )


@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize("names", [["mask"], ["groups"], ["mask", "groups"]])
def test_graph_takes_filters(include_self, names):
    _, X = sample("duplicates", 1, 500, 6)
    both = {"mask": np.arange(500) % 3 > 0, "groups": np.arange(500) % 5}
    filters = {name: both[name] for name in names}
    assert_every_strategy_gives(
        naive.knn_graph(X, 7, include_self=include_self, **filters),
        lambda: nk.knn_graph(X, 7, include_self=include_self, **filters),
    )


@pytest.mark.parametrize("p", [0.3, 0.999, 1.001, 1.5, 2.001, 3, 17, 300.5])
@given(problem=st.sampled_from(list(KINDS)).flatmap(lambda kind: problems(kind, 10, 400)))
def test_minkowski_is_exact_and_the_same_under_every_strategy(p, problem):
    X, X_train = problem
    k = min(7, len(X_train))
    with forced("scan"):
        scanned = nk.knn(X, X_train, k, "minkowski", p=p)
    assert_nearly_exact(scanned, X, X_train, "minkowski", p)
    assert_every_strategy_gives(scanned, lambda: nk.knn(X, X_train, k, "minkowski", p=p))


@pytest.mark.parametrize("width", [2, 37])
def test_a_users_metric_works_in_every_search(strategy, width):
    metric = first_column_counts_double
    X, X_train = sample("near_ties", 9, 200, width, np.float32)
    expected = naive.knn(X, X_train, 6, metric)
    assert_same(nk.knn(X, X_train, 6, metric), expected)
    assert_same(nk.Index(X_train, metric).knn(X, 6), expected)
    assert_same(nk.knn_graph(X, 3, metric), naive.knn_graph(X, 3, metric))
    radius = expected[0][0, -1]
    assert_same(
        nk.radius_neighbors(X, X_train, radius, metric),
        naive.radius_neighbors(X, X_train, radius, metric),
    )


@every_kind
@pytest.mark.parametrize(
    ("num_queries", "num_train", "width", "k"),
    [(700, 6000, 96, 10), (2000, 20_000, 3, 4), (3, 60_000, 24, 100)],
)
def test_searches_that_are_split_across_blocks_and_threads(kind, num_queries, num_train, width, k):
    """Too large for the oracle to check every query, so the strategies also check each other."""
    metric = SCREENED_METRICS[(list(KINDS).index(kind) + k) % len(SCREENED_METRICS)]
    X, X_train = sample(kind, num_queries, num_train, width, np.float32)
    found = nk.knn(X, X_train, k, metric, memory="1MB")
    some = slice(None, None, 1 + num_queries // 5)
    assert_same((found[0][some], found[1][some]), naive.knn(X[some], X_train, k, metric))
    assert_every_strategy_gives(found, lambda: nk.knn(X, X_train, k, metric))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.float32])
@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_rows_too_wide_for_a_32_bit_sum_of_bytes(dtype, metric):
    X, X_train = sample("extreme_bytes", 3, 20, 140_000, dtype)
    X[0] = X_train[0] = X.max()
    X[1] = X_train[1] = X.min()
    expected = naive.knn(X, X_train, 3, metric)
    assert_every_strategy_gives(expected, lambda: nk.Index(X_train, metric).knn(X, 3))


@pytest.mark.parametrize("metric", SCREENED_METRICS)
@pytest.mark.parametrize("factor", [1e-300, 1e-20, 1e6, 1e25, 1e300])
def test_queries_of_another_magnitude_than_the_training_rows(metric, factor):
    X, X_train = sample("low_rank", 12, 600, 70)
    for queries, rows in (X * factor, X_train), (X, X_train * factor):
        expected = naive.knn(queries, rows, 5, metric)
        assert_every_strategy_gives(expected, lambda: nk.knn(queries, rows, 5, metric))  # noqa: B023


@pytest.mark.parametrize("radius", [0.0, np.inf])
@pytest.mark.parametrize("metric", SCREENED_METRICS)
def test_the_least_and_greatest_radius(strategy, metric, radius):
    X, X_train = sample("zero_rows", 10, 300, 9)
    expected = naive.radius_neighbors(X, X_train, radius, metric)
    assert_same(nk.radius_neighbors(X, X_train, radius, metric), expected)


@pytest.mark.parametrize("metric", SCREENED_METRICS)
def test_shards_give_the_bits_of_the_whole(strategy, metric):
    X, X_train = sample("near_ties", 30, 2000, 12)
    best = no_neighbors(len(X), 20)
    for start, stop in (1200, 2000), (0, 7), (700, 1200), (7, 700):
        refine_knn(best, X, X_train[start:stop], start, metric)
    assert_same(best, naive.knn(X, X_train, 20, metric))


def test_groups_may_be_any_labels():
    X, X_train = sample("gaussian", 6, 90, 4)
    names = np.array(["ann", "bob", "cy"])
    filters = {"groups": [*names[[2, 2, 1, 0, 1]], "dee"], "train_groups": names[np.arange(90) % 3]}
    assert_same(nk.knn(X, X_train, 5, **filters), naive.knn(X, X_train, 5, **filters))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "u8", ">i4", "f4"])
def test_filters_of_any_type_and_layout(strategy, dtype):
    """The label -1 is not 255 or 65,535, though it has their bits."""
    X, X_train = sample("gaussian", 9, 300, 4)
    train_groups = np.array([-1, 0, 1] * 200).astype(dtype)[::-2]
    groups = np.array([-1, 0, 1, 255, 257, 65_535, 2**32 - 1, 2**32, 2**32 + 1])
    filters = {
        "mask": (np.arange(600) % 7 > 0)[::2],
        "groups": groups,
        "train_groups": train_groups,
    }
    assert_same(nk.knn(X, X_train, 20, **filters), naive.knn(X, X_train, 20, **filters))


def test_to_csr_keeps_explicit_zeros():
    X, X_train = sample("ties", 20, 100, 2)
    for found in nk.knn(X, X_train, 4), nk.radius_neighbors(X, X_train, 1.0):
        graph = found.to_csr(len(X_train))
        assert graph.shape == (20, 100)
        assert (found.distances == 0).any()
        assert graph.data.tolist() == found.distances.ravel().tolist()
        assert graph.indices.tolist() == found.indices.ravel().tolist()


@pytest.mark.parametrize("metric", SCREENED_METRICS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_calls_without_options(metric, dtype):
    """These may skip planning, and so have limits of their own on width, k and queries."""
    shapes = [(1, 1, 1, 1), (65, 9, 3, 9), (200, 100, 8, 5), (2, 4000, 2, 4000), (3, 5, 2900, 2)]
    for *shape, k in [*shapes, (2, 3, 7000, 1)]:
        for layout in LAYOUTS.values():
            X, X_train = map(layout, sample("ties", *shape, dtype))
            assert_same(nk.knn(X, X_train, k, metric), naive.knn(X, X_train, k, metric))
        assert_accurate(nk.compute_distances(X, X_train, metric), X, X_train, metric)
