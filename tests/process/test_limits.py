"""Users' limits on threads and memory hold, and a busy machine gets one thread for short jobs."""

import sys

import numba
import numpy as np
import pytest
from numba import njit
from process.running import on_each_layer, run
from process.work import X_TRAIN, X, thread_number, threads_at_work, threads_in
from threadpoolctl import threadpool_limits

import numbaknn as nk


@on_each_layer
def test_threadpoolctl_limits_the_threads():
    jitted = njit(lambda X, X_train: nk.compute_distances(X, X_train, thread_number))
    with threadpool_limits(1):  # Before Numba has loaded any layer.
        assert threads_at_work() == threads_in(jitted(X, X_TRAIN)) == 1
    assert threads_at_work() == threads_in(jitted(X, X_TRAIN)) == 2
    with threadpool_limits(1, "openmp"):
        assert threads_at_work() == nk.runtime_info().threads == 1
    with threadpool_limits(1, "blas"):
        assert threads_at_work() == 2


def count_threads():
    print(nk.runtime_info().threads, threads_at_work(), numba.get_num_threads())


@pytest.mark.parametrize(("limit", "expected"), [("1", "1 1 3"), ("2,1", "2 2 3"), ("", "3 3 3")])
def test_omp_num_threads_limits_the_threads_and_leaves_numbas_setting(limit, expected):
    assert run(count_threads, OMP_NUM_THREADS=limit, NUMBA_NUM_THREADS=3) == expected


def count_threads_under_n_jobs():
    from numbaknn._runtime.gate import limit_threads

    for n_jobs, expected in (None, 3), (1, 1), (2, 2), (8, 3), (-1, 3), (-2, 2), (-9, 1):
        with limit_threads(n_jobs):
            assert nk.runtime_info().threads == expected
        assert numba.get_num_threads() == 3


def test_a_limit_counts_as_n_jobs_does():
    run(count_threads_under_n_jobs, NUMBA_NUM_THREADS=3)


CONTAINERS = {
    "v2 with the limits above the process": (
        "0::/pod/box",
        {"pod/cpu.max": "150000 100000", "pod/box/cpu.max": "max 100000"}
        | {"pod/memory.max": "1000000", "pod/box/memory.max": "3000000"},
    ),
    "v1 that sees only its own group": (
        "4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f\n0::/",
        {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}
        | {"memory/memory.limit_in_bytes": "1000000"},
    ),
    "v1 nested": (
        "4:memory:/slurm/job/step\n2:cpu:/slurm/job",
        {"cpu/slurm/job/cpu.cfs_quota_us": "-1", "cpu/slurm/job/cpu.cfs_period_us": "100000"}
        | {"cpu/slurm/cpu.cfs_quota_us": "100000", "cpu/slurm/cpu.cfs_period_us": "50000"}
        | {"memory/slurm/job/memory.limit_in_bytes": "1000000"}
        | {"memory/slurm/job/step/memory.limit_in_bytes": "9223372036854771712"},
    ),
}


def work_in_a_container(folder):
    from numbaknn._runtime import cgroups

    cgroups._MOUNT = type(cgroups._MOUNT)(folder)
    cgroups._MEMBERSHIP = cgroups._MOUNT / "membership"
    assert nk.runtime_info().threads == 2
    assert threads_in(nk.compute_distances(X[:30], X_TRAIN, thread_number)) <= 2
    with pytest.raises(ValueError, match="more than this machine's"):
        nk.compute_distances(X, X_TRAIN)


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_containers_quota_and_memory_limit_hold(kind, tmp_path):
    membership, files = CONTAINERS[kind]
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    run(work_in_a_container, str(tmp_path), NUMBA_NUM_THREADS=4)


def stall_a_launch():
    from numbaknn._runtime import crowding
    from numbaknn._runtime.launch import threads_for

    sleep = numba.types.ExternalFunction("usleep", numba.int32(numba.int32))

    @njit
    def loses_its_core(x, y):
        return sleep(20_000) if x[0] == y[0] == 0 else 0

    short, long = 1e6, 1e9
    assert threads_for(short) == threads_for(long) == 2
    rows = np.arange(200.0)[:, None] * np.ones(8)
    nk.compute_distances(rows, rows, loses_its_core)
    assert crowding._crowded_until.value > 0
    crowding._crowded_until.value += 10**12  # However long this process is kept waiting.
    assert (threads_for(short), threads_for(long)) == (1, 2)
    crowding._crowded_until.value -= 10**12 + 10**9
    assert threads_for(short) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs a clock of each thread's CPU time")
def test_after_a_launch_has_waited_for_a_core_short_jobs_use_one_thread_for_a_while():
    run(stall_a_launch)
