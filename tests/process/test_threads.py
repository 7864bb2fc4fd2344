"""Promise 8 for threads: the caller's own, Numba's pool, and a user's `prange`."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from numba import njit, prange, types
from process.running import on_each_layer, run
from process.work import (
    X_TRAIN,
    K,
    X,
    check_matrix,
    check_neighbors,
    search_and_check,
    thread_number,
    threads_at_work,
    threads_in,
)

import numbaknn as nk


@on_each_layer
def test_many_threads_call_at_once():
    """No call comes before theirs, so they also race to load the kernels and start the layer."""
    jitted = njit(nogil=True)(lambda X, X_train: nk.knn(X, X_train, K))
    index = nk.Index(X_TRAIN)
    calls = [
        search_and_check,
        lambda: check_neighbors(jitted(X, X_TRAIN)),
        lambda: check_neighbors(index.knn(X, K)),
        lambda: check_matrix(nk.compute_distances_two_loop(X, X_TRAIN)),
        lambda: check_matrix(nk.compute_distances_one_loop(X, X_TRAIN)),
        lambda: check_matrix(nk.compute_distances_no_loop(X, X_TRAIN)),
    ]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda call: call(), calls * 6))
    assert threads_at_work() == 2


@njit
def copy_into(target, source):
    """Slice assignment would take seconds to compile."""
    for cell in range(source.size):
        target.flat[cell] = source.flat[cell]


@njit(parallel=True)
def search_in_prange(X, X_train, distances, indices, textbook, threads):
    for part in prange(len(distances)):
        found = nk.knn(X, X_train, K)
        copy_into(distances[part], found.distances)
        copy_into(indices[part], found.indices)
        copy_into(textbook[part], nk.compute_distances_two_loop(X, X_train))
        copy_into(threads[part], nk.compute_distances(X, X_train, thread_number))


@on_each_layer
def test_calls_from_a_users_prange_are_right_and_serial():
    for count, parts in (2, 2), (2, 1), (1, 1):
        numba.set_num_threads(count)
        results = [np.zeros((parts, len(X), size)) for size in (K, K, len(X_TRAIN), len(X_TRAIN))]
        search_in_prange(X, X_TRAIN, *results)
        for *found, textbook, threads in zip(*results, strict=True):
            check_neighbors(found)
            check_matrix(textbook)
            assert threads_in(threads) == 1


@on_each_layer
def test_serial_callers_get_the_threads_that_numba_is_set_to():
    jitted = njit(lambda X, X_train: nk.compute_distances(X, X_train, thread_number))
    for count in 2, 1:
        numba.set_num_threads(count)
        assert nk.runtime_info().threads == count
        assert threads_at_work() == count
        assert threads_in(jitted(X, X_TRAIN)) == count
        assert numba.get_num_threads() == count


def count_threads():
    print(nk.runtime_info().threads, threads_at_work())


def test_the_environment_sets_the_threads():
    assert run(count_threads, NUMBA_NUM_THREADS=1) == "1 1"


def test_kernels_release_the_gil():
    holds_gil = types.ExternalFunction("PyGILState_Check", types.int32())
    metric = njit(lambda x, y: holds_gil())
    assert metric(X[0], X[0]) == 1
    assert not nk.compute_distances(X[:2], X[:3], metric).any()
    assert not nk.knn(X[:2], X[:3], 3, metric).distances.any()


@on_each_layer
def test_a_refusal_leaves_the_pool_usable():
    spoiled = X_TRAIN.copy()
    spoiled[-1, -1] = np.nan
    for function in nk.compute_distances, nk.compute_distances_two_loop, nk.Index:
        arguments = [spoiled] if function is nk.Index else [X, spoiled]
        np.testing.assert_raises(nk.NonFiniteError, function, *arguments)
    np.testing.assert_raises(nk.NonFiniteError, nk.knn, X, spoiled, K)
    assert threads_at_work() == 2
