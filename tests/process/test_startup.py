"""Promise 8 for importing and for the disk cache. Cold caches hold only the smallest kernels."""

import os
import shutil
import sys
import threading
import time

import numba
import numpy as np
import pytest
from numba import njit
from numba.core import event
from process.running import finish, run, start

import numbaknn as nk

ORIGIN, POINT = np.zeros(2), np.array([3.0, 4.0])


def compiled_by(call):
    """The names of the functions that Numba compiles, rather than loads, during `call`."""
    with event.install_recorder("numba:compile") as recorder:
        call()
    return {record.data["dispatcher"].py_func.__qualname__ for _, record in recorder.buffer}


def settings():
    config = {name: repr(value) for name, value in vars(numba.config).items() if name.isupper()}
    return config, dict(os.environ), threading.active_count()


def import_every_name():
    before = settings()
    assert not compiled_by(lambda: [getattr(nk, name) for name in nk.__all__])
    assert settings() == before
    assert not {"scipy.sparse", "sklearn", "tqdm"} & set(sys.modules)
    with pytest.raises(ValueError, match="not initialized"):
        numba.threading_layer()


def test_importing_compiles_nothing_starts_no_threads_and_changes_no_setting(tmp_path):
    run(import_every_name, NUMBA_CACHE_DIR=tmp_path)
    assert not list(tmp_path.iterdir())


def measure_a_pair():
    compiled = compiled_by(lambda: print(nk.distance(ORIGIN, POINT, "manhattan"), end=" "))
    print("compiled" if compiled else "loaded")


def test_processes_fill_a_cold_cache_at_once_and_a_damaged_file_is_replaced(install, tmp_path):
    options = {"first_on_path": install.parent, "NUMBA_CACHE_DIR": tmp_path}
    processes = [start(measure_a_pair, **options) for _ in range(3)]
    assert {finish(process).split()[0] for process in processes} == {"7.0"}
    assert run(measure_a_pair, **options) == "7.0 loaded"
    assert not list(tmp_path.rglob("*.tmp"))
    for path in tmp_path.rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:-100])
    assert run(measure_a_pair, **options) == "7.0 compiled"
    assert run(measure_a_pair, **options) == "7.0 loaded"


def measure_without_a_cache():
    assert nk.distance(ORIGIN, POINT) == 5
    assert nk.runtime_info().cache is None


@pytest.mark.skipif(sys.platform == "win32", reason="the user's cache folder cannot be moved")
def test_an_install_with_no_writable_cache_runs_uncached(install):
    # A file where a folder is needed stops the superuser too, unlike permissions.
    blocked = install / "__pycache__"
    blocked.touch()
    homes = {"HOME": blocked, "XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": None}
    run(measure_without_a_cache, first_on_path=install.parent, **homes)


def users_distance(x, y):
    return nk.distance(x, y, "manhattan")


def users_budget(size):
    """From `@njit` a distance compiles every metric, which is too slow for a cold cache."""
    return parse_memory(size)


def users_outer_function(size):
    return cached_budget(size)


def call_a_cached_function(is_outer=False):
    global parse_memory, cached_budget
    from numbaknn._runtime.memory import parse_memory

    cached_budget = njit(cache=True)(users_budget)
    function = njit(cache=True)(users_outer_function) if is_outer else cached_budget
    print(function(7), "loaded" if function.stats.cache_hits else "compiled")


def upgrade(install):
    """Make a release in which every budget is 5 bytes."""
    with (install / "_runtime/memory.py").open("a") as source:
        source.write("\n@driver\ndef _positive_bytes(memory):\n    return 5\n")


def test_an_upgrade_replaces_stale_kernels_even_inside_a_users_cached_function(install, tmp_path):
    options = {"first_on_path": install.parent, "NUMBA_CACHE_DIR": tmp_path / "cache"}
    assert run(call_a_cached_function, **options) == "7 compiled"
    upgrade(install)
    assert run(call_a_cached_function, **options) == "5 compiled"
    assert run(call_a_cached_function, **options) == "5 loaded"


def users_power(metric):
    return metric._state.p


def pass_a_metric_to_a_cached_function():
    print(njit(cache=True)(users_power)(nk.Metric("minkowski", p=3)))


def test_an_upgrade_may_rename_the_classes_in_a_cached_signature(install, tmp_path):
    options = {"first_on_path": install.parent, "NUMBA_CACHE_DIR": tmp_path / "cache"}
    assert run(pass_a_metric_to_a_cached_function, **options) == "3.0"
    for source in install.rglob("*.py"):
        source.write_bytes(source.read_bytes().replace(b"Traits", b"Renamed"))
    assert run(pass_a_metric_to_a_cached_function, **options) == "3.0"


def test_a_cached_function_may_be_built_on_one_that_came_from_the_cache(tmp_path):
    for is_outer, outcome in (False, "compiled"), (True, "compiled"), (True, "loaded"):
        assert run(call_a_cached_function, is_outer, NUMBA_CACHE_DIR=tmp_path) == f"7 {outcome}"


def print_cache_name():
    print(nk.runtime_info().cache.name)


def test_two_releases_in_zip_files_have_a_cache_each(install, tmp_path):
    names = []
    for release in "first", "same", "second":
        if release == "second":
            upgrade(install)
        archive = shutil.make_archive(tmp_path / release, "zip", install.parent)
        names.append(run(print_cache_name, first_on_path=archive, NUMBA_CACHE_DIR=tmp_path))
    assert names[0] == names[1] != names[2]


def hold_the_cache(signal):
    print(nk.runtime_info().cache, flush=True)
    while not os.path.exists(signal):
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform == "win32", reason="folders are not locked there")
def test_an_upgrade_clears_the_old_cache_once_no_process_uses_it(install, tmp_path):
    options = {"first_on_path": install.parent, "NUMBA_CACHE_DIR": None, "XDG_CACHE_HOME": tmp_path}
    holder = start(hold_the_cache, str(tmp_path / "done"), **options)
    old = holder.stdout.readline().strip()
    upgrade(install)
    new = install / "__pycache__" / run(print_cache_name, **options)
    (tmp_path / "done").touch()
    finish(holder)
    assert os.path.exists(old)
    run(print_cache_name, **options)
    assert list(install.glob("__pycache__/numbaknn-*")) == [new]


def test_a_shared_cache_loses_only_our_folders_that_have_been_idle_for_a_month(tmp_path):
    days_idle = {f"numbaknn-{'a' * 20}": 40, f"numbaknn-{'b' * 20}": 20, "numbaknn-notes": 400}
    for name, days in days_idle.items():
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (0, time.time() - days * 24 * 3600))
    own = run(print_cache_name, NUMBA_CACHE_DIR=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {own, *list(days_idle)[1:]}


def measure_with_the_jit_disabled():
    assert nk.distance(ORIGIN, POINT) == 5
    assert nk.distance(ORIGIN, POINT, njit(lambda x, y: y[0] - x[0])) == 3
    assert njit(users_distance) is users_distance
    assert numba.config.DISABLE_JIT


def test_kernels_compile_although_the_jit_is_disabled(install, tmp_path):
    options = {"first_on_path": install.parent, "NUMBA_CACHE_DIR": tmp_path}
    run(measure_with_the_jit_disabled, NUMBA_DISABLE_JIT=1, **options)


def measure_from_a_function_that_imports_the_package():
    assert njit(users_distance)(ORIGIN, POINT) == 7


def test_the_first_use_may_be_from_njit_with_every_kernel_cached():
    for _ in range(2):
        run(measure_from_a_function_that_imports_the_package)


def users_search(X, X_train, k):
    return nk.knn(X, X_train, k), nk.Index(X_train).knn(X, k), nk.compute_distances(X, X_train)


def search_from_a_cached_function():
    from process.work import X_TRAIN, K, X, check_matrix, check_neighbors

    function = njit(cache=True)(users_search)
    found, indexed, matrix = function(X, X_TRAIN, K)
    check_neighbors(found)
    check_neighbors(indexed)
    check_matrix(matrix)
    print("loaded" if function.stats.cache_hits else "compiled")


@pytest.mark.parametrize("layer", ["workqueue", "default"])
def test_a_users_cached_function_works_on_its_second_run(layer):
    run(search_from_a_cached_function)
    assert run(search_from_a_cached_function, NUMBA_THREADING_LAYER=layer) == "loaded"


def use_everything():
    from engine.checks import STRATEGIES, forced, power_for
    from engine.samples import sample
    from scipy.sparse import csr_array

    def calls():
        for dtype in "u1", "f2", "f4", "f8":
            X, X_train = sample("low_rank", 40, 600, 70, dtype)
            for metric in "euclidean", "cosine", "inner_product", "manhattan", "minkowski":
                nk.distance(X[0], X[1], metric, p=power_for(metric))
                nk.compute_distances(X, X_train, metric, p=power_for(metric))
                nk.compute_distances(X, None, metric, p=power_for(metric))
                for strategy in STRATEGIES:
                    with forced(strategy):
                        nk.knn(X, X_train, 3, metric, p=power_for(metric), mask=np.arange(600) > 5)
                        nk.knn_graph(X, 3, metric, True, groups=np.arange(40) % 4)
                        nk.radius_neighbors(X, X_train, 1.0, metric)
                        nk.Index(X_train, metric).knn(X, 3)
            nk.compute_distances_two_loop(X, X_train)
            nk.compute_distances_one_loop(X, X_train)
            nk.compute_distances_no_loop(X, X_train)
            list(nk.distance_blocks(X, X_train))
            for rows in X_train, X_train[:, :3], csr_array(X_train.astype("f4")):
                nk.knn(rows, rows, 2, "cosine")
                nk.knn(rows, rows, 2, "jaccard")
                nk.radius_pairs(rows, 1.0)
                nk.radius_counts(rows, rows, 1.0)
                nk.duplicate_groups(rows)
                nk.condensed_distances(rows)
                nk.paired_distances(rows, rows)

    from numbaknn._runtime.jit import KERNELS

    def loaded():
        return {(name, types) for name, kernel in KERNELS.items() for types in kernel.overloads}

    nk.precompile()
    prepared = loaded()
    assert not compiled_by(calls)
    assert not loaded() - prepared, loaded() - prepared  # Other tests may have cached these.


def test_after_precompile_no_call_from_python_compiles():
    run(use_everything)
