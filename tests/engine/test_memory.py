"""Promise 5: beyond its inputs and its result, a call stays within its memory budget."""

import tracemalloc

import numpy as np
import pytest
from engine.samples import LAYOUTS, sample

import numbaknn as nk

BUDGET = 1_000_000


def working_memory(call):
    """The most bytes held during `call`, less its result. Numba's allocations are traced too."""
    call()  # Compiling is not part of the budget.
    tracemalloc.start()
    try:
        result = call()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    arrays = result if isinstance(result, tuple) else [result]
    return peak - sum(array.nbytes for array in arrays if array is not None)


def test_the_measure_sees_a_copy():
    assert working_memory(lambda: np.ones(BUDGET)[:1].copy()) > 7 * BUDGET


@pytest.mark.parametrize(
    ("kind", "shape", "dtype", "layout", "k"),
    [
        ("gaussian", (40, 30_000, 64), "f4", "plain", 10),
        ("low_rank", (40, 10_000, 200), "f2", "fortran", 10),
        ("all_equal", (20, 40_000, 40), "f4", "swapped", 10),
        ("far_clusters", (20, 200_000, 3), "f8", "strided", 5),
        ("gaussian", (100_000, 60, 16), "u1", "plain", 2),
        ("gaussian", (60, 10_000, 8), "i8", "plain", 2000),
    ],
)
def test_knn(strategy, kind, shape, dtype, layout, k):
    X, X_train = map(LAYOUTS[layout], sample(kind, *shape, dtype))
    assert working_memory(lambda: nk.knn(X, X_train, k, memory=BUDGET)) <= BUDGET


def test_filters(strategy):
    X, X_train = sample("gaussian", 8, 300_000, 4, np.float32)
    groups = np.arange(len(X_train), dtype=np.int32) % 5
    filters = {"mask": groups > 0, "groups": groups[:8], "train_groups": groups}
    assert working_memory(lambda: nk.knn(X, X_train, 3, memory=BUDGET, **filters)) <= BUDGET


@pytest.mark.parametrize("include_self", [False, True])
def test_graph(strategy, include_self):
    _, X = sample("gaussian", 1, 2500, 8, np.float32)
    graph = lambda: nk.knn_graph(X, 60, include_self=include_self, memory=BUDGET)  # noqa: E731
    assert working_memory(graph) <= BUDGET


@pytest.mark.parametrize("radius", [0.0, 4.0])
def test_radius_search(strategy, radius):
    X, X_train = sample("gaussian", 60, 30_000, 12, np.float32)
    assert working_memory(lambda: nk.radius_neighbors(X, X_train, radius, memory=BUDGET)) <= BUDGET


def test_radius_search_with_many_queries():
    X, X_train = sample("gaussian", 400_000, 5, 2, np.float32)
    assert working_memory(lambda: nk.radius_neighbors(X, X_train, 0.1, memory=BUDGET)) <= BUDGET


def test_index_queries(strategy):
    X, X_train = sample("gaussian", 300, 10_000, 32, np.float32)
    index = nk.Index(X_train)
    assert working_memory(lambda: index.knn(X, 10, memory=BUDGET)) <= BUDGET


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("dtype", ["f2", "u1", "f8"])
def test_distance_blocks(metric, dtype):
    X, X_train = sample("gaussian", 150, 5000, 100, dtype)

    def read_blocks():
        for _, block in nk.distance_blocks(X, X_train, metric=metric, memory=BUDGET):
            assert block.nbytes <= BUDGET

    assert working_memory(read_blocks) <= BUDGET


@pytest.mark.parametrize(
    "function",
    [
        nk.compute_distances,
        nk.compute_distances_two_loop,
        nk.compute_distances_one_loop,
        nk.compute_distances_no_loop,
        lambda X, X_train: nk.knn(X, X_train, 10),
    ],
)
def test_the_default_budget_holds_no_copy_of_a_large_input(function):
    values = sample("gaussian", 1, 601_000, 1, np.float16)[1].ravel()
    X_train = np.lib.stride_tricks.sliding_window_view(values, 512)  # 307 MB, at a byte a value.
    assert working_memory(lambda: function(X_train[:1], X_train)) <= 256 * 10**6
