"""Promise 8 for child processes: `fork`, multiprocessing and joblib."""

import ctypes
import multiprocessing
import os
import sys
import threading

import numpy as np
import pytest
from numba import njit, prange
from numba.core.compiler_lock import global_compiler_lock
from process.running import HANG_SECONDS, layer_settings, needs_fork, on_each_layer, run
from process.work import (
    X_TRAIN,
    K,
    X,
    check_matrix,
    check_neighbors,
    search_and_check,
    threads_at_work,
)

import numbaknn as nk


def in_forked_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(HANG_SECONDS - 10)
    child.kill()
    assert child.exitcode == 0


@needs_fork
@on_each_layer
def test_fork_after_a_search():
    jitted, index = njit(lambda X, X_train: nk.knn(X, X_train, K)), nk.Index(X_TRAIN)

    def search_in_every_way():
        search_and_check()
        check_neighbors(jitted(X, X_TRAIN))
        check_neighbors(index.knn(X, K))
        check_matrix(nk.compute_distances_two_loop(X, X_TRAIN))
        check_matrix(nk.compute_distances_one_loop(X, X_TRAIN))
        check_matrix(nk.compute_distances_no_loop(X, X_TRAIN))

    search_in_every_way()
    in_forked_child(search_in_every_way)
    in_forked_child(lambda: in_forked_child(search_in_every_way))
    assert threads_at_work() == 2


@needs_fork
@on_each_layer
def test_a_child_is_the_first_to_search():
    """The parent starts the layer with a kernel of its own, before numbaknn has loaded any."""

    @njit(parallel=True)
    def fill(values):
        for place in prange(len(values)):
            values[place] = place

    def use_both_threads():
        assert threads_at_work() == 2

    in_forked_child(use_both_threads)
    fill(np.empty(1000))
    in_forked_child(search_and_check)


def fork_after_gnu_openmp(is_loaded):
    """LightGBM, XGBoost and PyTorch do as this does."""
    if is_loaded:
        assert nk.knn
    body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
    ctypes.CDLL("libgomp.so.1").GOMP_parallel(body, None, 2, 0)
    in_forked_child(search_and_check)
    assert threads_at_work() == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU OpenMP")
@pytest.mark.parametrize("is_loaded", [False, True])
def test_fork_after_another_library_has_used_openmp(is_loaded):
    run(fork_after_gnu_openmp, is_loaded, **layer_settings("omp"))


@needs_fork
@on_each_layer
def test_fork_while_another_thread_searches():
    search_and_check()
    done = threading.Event()

    def keep_searching():
        while not done.is_set():
            nk.knn(X_TRAIN, X_TRAIN, K)

    threading.Thread(target=keep_searching, daemon=True).start()
    for _ in range(3):
        in_forked_child(search_and_check)
    done.set()


@needs_fork
@on_each_layer
def test_fork_while_another_thread_compiles():
    """That thread does not exist in the child, so a lock that it held would never be released."""
    nk.distance(X[0], X[1])
    compiling = threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            compiling.set()
            threading.Event().wait(0.3)

    threading.Thread(target=compile_slowly).start()
    compiling.wait()
    in_forked_child(search_and_check)


def search_index(index):
    return os.getpid(), index.knn(X, K)


@on_each_layer
def test_workers_of_multiprocessing_and_joblib():
    from joblib import Parallel, delayed

    index = nk.Index(X_TRAIN)
    search_and_check()
    results = Parallel(2, max_nbytes=1000)([delayed(search_index)(index)])
    for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            results.append(pool.apply(search_index, [index]))
    for process, found in results:
        assert process != os.getpid()
        check_neighbors(found)
