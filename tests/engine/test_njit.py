"""The public names inside a user's `@njit` code: the bits and the errors that Python gets."""

import naive
import numpy as np
import pytest
from engine.checks import WITH_MINKOWSKI, assert_same, power_for
from engine.samples import KINDS, first_column_counts_double, read_only, sample, strided
from numba import njit, prange
from numba.core.errors import TypingError
from numba.core.runtime import _nrt_python, rtsys

import numbaknn as nk
from numbaknn import knn

# Every caller asks for fastmath, which Numba passes on to callees that do not refuse it.
caller = njit(fastmath=True)


@caller
def matrices(X, X_train, metric):
    p = 3 if metric == "minkowski" else 2
    return (
        nk.compute_distances(X, X_train, metric, p=p),
        nk.compute_distances(X, metric=metric),
        nk.compute_distances_two_loop(X, X_train),
        nk.compute_distances_one_loop(X, X_train),
        nk.compute_distances_no_loop(X, X_train),
        np.array(nk.distance(X[0], X_train[0], metric, p=p)),
    )


@caller
def searches(X, X_train, k, radius, metric):
    p = 3 if metric == "minkowski" else 2
    index = nk.Index(X_train, metric, p=p)
    return (
        nk.knn(X, X_train, k, metric, p=p),
        nk.knn_graph(X_train, k, metric, include_self=True, p=p),
        nk.radius_neighbors(X, X_train, radius, metric, p=p),
        index.knn(X, k),
        index.radius_neighbors(X, radius),
    )


@caller
def nearest(X, X_train, k):
    return knn(X, X_train, k)


@caller
def filtered(X, X_train, k, mask, groups, train_groups):
    return nk.knn(X, X_train, k, mask=mask, groups=groups, train_groups=train_groups, memory="1MB")


def assert_like_python(function, *arguments):
    found, expected = function(*arguments), function.py_func(*arguments)
    assert type(found) is type(expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert type(ours) is type(theirs)
        assert_same(ours, theirs)


@pytest.mark.parametrize("metric", WITH_MINKOWSKI)
@pytest.mark.parametrize("kind", KINDS)
def test_results_have_the_bits_that_python_gets(kind, metric):
    X, X_train = sample(kind, 20, 200, 21)
    radius = nk.knn(X[0], X_train, 4, metric, p=power_for(metric)).distances[-1]
    assert_like_python(matrices, X, X_train, metric)
    assert_like_python(searches, X, X_train, 4, radius, metric)


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        ("gaussian", (600, 20_000, 48)),
        ("low_rank", (2500, 12_000, 200)),
        ("far_clusters", (600, 20_000, 48)),
        ("gaussian", (5000, 30_000, 3)),
        ("gaussian", (1, 100_000, 20)),
    ],
)
def test_searches_large_enough_for_each_strategy(kind, shape):
    X, X_train = sample(kind, *shape)
    found = nearest(X, X_train, 7)
    assert_same(found, nk.knn(X, X_train, 7))
    assert_same((found[0][:3], found[1][:3]), naive.knn(X[:3], X_train, 7))


def test_other_types_and_layouts():
    X, X_train = sample("gaussian", 20, 200, 21, np.float32)
    assert_like_python(matrices, np.asfortranarray(X), strided(X_train), "cosine")
    X, X_train = sample("gaussian", 20, 200, 21, np.uint8)
    assert_like_python(nearest, strided(X)[3], read_only(X_train), np.int32(3))


def test_filters():
    X, X_train = sample("ties", 20, 900, 6)
    numbers = np.arange(900)
    filters = {"mask": numbers % 3 > 0, "groups": numbers[:20] % 5, "train_groups": numbers % 5}
    assert_same(filtered(X, X_train, 9, **filters), naive.knn(X, X_train, 9, **filters))


def test_a_users_metric_and_out():
    @caller
    def search(X, X_train, out):
        nk.compute_distances(X, X_train, first_column_counts_double, out=out)
        return nk.knn(X, X_train, 3, first_column_counts_double)

    X, X_train = sample("gaussian", 9, 50, 5)
    out = np.empty((9, 50))
    assert_same(search(X, X_train, out), naive.knn(X, X_train, 3, first_column_counts_double))
    assert_same(out, naive.distances(X, X_train, first_column_counts_double))


def test_temporary_inputs_stay_alive_for_the_whole_call():
    """Kernels know arrays by address. These are large enough to be unmapped when freed."""

    @caller
    def search(X, X_train):
        index = nk.Index(X_train + 0)
        matrix = nk.compute_distances(X + 0, X_train + 0)
        return nk.knn(X + 0, X_train + 0, 2), index.knn(X + 0, 2), matrix

    assert_like_python(search, *sample("gaussian", 3, 45_000, 100))


def spoiled(rows, value):
    rows = rows.copy()
    rows[-1, 1] = value
    return rows


X, X_TRAIN = sample("gaussian", 5, 40, 3)
MASK, GROUPS = np.arange(40) < 3, np.arange(40) % 2


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (nearest, (spoiled(X, np.nan), X_TRAIN, 1)),
        (nearest, (X, spoiled(X_TRAIN, np.inf), 1)),
        (nearest, (X, X_TRAIN[:, :2].copy(), 1)),
        (nearest, (X, X_TRAIN, 0)),
        (nearest, (X, X_TRAIN, 41)),
        (matrices, (X, spoiled(X_TRAIN, np.nan), "cosine")),
        (matrices, (X, X_TRAIN, "humming")),
        (searches, (X, X_TRAIN, 1, np.nan, "euclidean")),
        (searches, (X, X_TRAIN, 1, -1.0, "euclidean")),
        (searches, (X, spoiled(X_TRAIN, np.nan), 1, 1.0, "euclidean")),
        (filtered, (X, X_TRAIN, 2, MASK, GROUPS[:5], GROUPS)),
        (filtered, (X, X_TRAIN, 1, MASK[:9], GROUPS[:5], GROUPS)),
        (filtered, (X, X_TRAIN, 1, MASK, GROUPS[:4], GROUPS)),
    ],
)
def test_bad_values_raise_the_errors_that_python_gets(function, arguments):
    with pytest.raises(ValueError) as expected:
        function.py_func(*arguments)
    with pytest.raises(expected.type) as found:
        function(*arguments)
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda X: nk.knn(X * 1j, X, 1), "array of real numbers"),
        (lambda X: nk.knn([[1.0, 2.0, 3.0]], X, 1), "array of real numbers"),
        (lambda X: nk.compute_distances(X.reshape(5, 3, 1)), "1-D or 2-D"),
        (lambda X: nk.knn(X, X, 1.0), "k must be an integer"),
        (lambda X: nk.knn(X, X, 1, 2), "metric must be a name, a Metric or an @njit function"),
        (lambda X: nk.knn(X, X, 1, mask=X[:, 0]), "mask"),
        (lambda X: nk.knn(X, X, 1, groups=X[:, 0], train_groups=X[:, 0]), "integer"),
    ],
)
def test_an_unsupported_type_gets_a_short_message_that_says_what_to_pass(call, advice):
    with pytest.raises((TypingError, TypeError), match=advice) as caught:
        njit(call)(X)
    assert len(str(caught.value).splitlines()) <= 12


@caller
def fill_one_by_one(index, X, distances, indices, scratch):
    for row in range(len(X)):
        index.knn_into(X[row], distances[row], indices[row], scratch)


def allocations_of(call):
    _nrt_python.memsys_enable_stats()
    try:
        before = rtsys.get_allocation_stats()
        call()
        after = rtsys.get_allocation_stats()
    finally:
        _nrt_python.memsys_disable_stats()
    return after.alloc - before.alloc, after.free - before.free


@pytest.mark.parametrize("width", [3, 70])
def test_one_query_at_a_time_allocates_nothing(strategy, width):
    X, X_train = sample("low_rank", 30, 3000, width)
    index = nk.Index(X_train)
    found, scratch = (np.empty((30, 4)), np.empty((30, 4), np.int64)), index.scratch(4)
    fill_one_by_one(index, X, *found, scratch)
    assert_same(found, naive.knn(X, X_train, 4))
    none = allocations_of(lambda: fill_one_by_one(index, X[:0], *found, scratch))
    assert none[0] > 0  # Passing arrays in is counted, so the counter works.
    assert allocations_of(lambda: fill_one_by_one(index, X, *found, scratch)) == none


def test_calls_free_all_that_they_allocate():
    for call in lambda: searches(X, X_TRAIN, 2, 1.0, "cosine"), lambda: matrices(X, X, "cosine"):
        call()
        allocated, freed = allocations_of(call)
        assert allocated == freed > 0


def test_an_index_from_python_serves_a_prange():
    @njit(parallel=True)
    def query(index, X, k):
        distances, indices = np.empty((len(X), k)), np.empty((len(X), k), np.int64)
        for row in prange(len(X)):
            index.knn_into(X[row], distances[row], indices[row], index.scratch(k))
        return distances, indices, len(index)

    X, X_train = sample("gaussian", 50, 2000, 10)
    expected, index = naive.knn(X, X_train, 3, "manhattan"), nk.Index(X_train, "manhattan")
    *found, size = query(index, X, 3)
    assert_same(found, expected)
    assert size == 2000


def test_a_changed_index_and_short_lists():
    @caller
    def search(index, X, mask):
        return index.knn(X, 3, mask=mask, radius=2.5), index.radius_neighbors(X, 2.5, mask=mask)

    X, X_train = sample("gaussian", 5, 2000, 10)
    index = nk.Index(X_train[:1200])
    index.add(X_train[1200:1990])
    index.remove(range(0, 1300, 3))
    index.add(X_train[1990:])
    for step in 1, 50:
        assert_like_python(search, index, X, np.arange(2000) % step == 0)
    found = np.empty((5, 4)), np.empty((5, 4), np.int64)
    fill_one_by_one(index, X, *found, index.scratch(4))
    assert_same(found, naive.knn(X, X_train, 4, mask=np.isin(np.arange(2000), index.numbers)))
