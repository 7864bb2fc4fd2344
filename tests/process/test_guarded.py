"""Searches and matrices on more threads than cores, with guard bytes around all scratch memory."""

import itertools
import math
import os
import sys

import naive
import numpy as np
from numba import typeof
from process.running import run

import numbaknn as nk

GUARD, PATTERN = 512, 0xA5


class Guards:
    """Stands in for the functions that hand out memory and launch tasks, and checks their use."""

    def __init__(self):
        from numbaknn._runtime import arenas, growing, launch, memory

        self.margins, self.job_types, self.most_workers, self._run = [], {}, 0, launch.run
        stand_ins = {
            id(memory.allocate): self.allocate,
            id(arenas.allocate_arenas): self.allocate_arenas,
            id(growing.grown): self.grown,
            id(launch.run): self.run,
        }
        for module in [module for name, module in sys.modules.items() if "numbaknn." in name]:
            for name, value in vars(module).items():
                setattr(module, name, stand_ins.get(id(value), value))

    def _between_guards(self, size):
        block = np.full(size + 2 * GUARD + 64, PATTERN, np.uint8)
        start = GUARD + -block.ctypes.data % 64
        self.margins += [block[:start], block[start + size :]]
        return block[start : start + size]

    def allocate(self, shape, dtype):
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return self._between_guards(size).view(dtype).reshape(shape)

    def allocate_arenas(self, count, size):
        return self.allocate((count, -(-size // 64) * 64), np.uint8)

    def grown(self, array, size):
        longer = self.allocate((size,), array.dtype)
        longer[: array.size] = array[:size]
        return longer

    def run(self, task, job, work, bar=None):
        assert self.job_types.setdefault(task, typeof(job)) == typeof(job), task
        self.most_workers = max(self.most_workers, min(work.workers, work.items))
        if hasattr(job, "arenas"):  # Give each worker's arena a guard of its own.
            count, size = job.arenas.shape
            spaced = self.allocate((count, size + GUARD), np.uint8)
            spaced[:, :size] = job.arenas
            self.margins.append(spaced[:, size:])
            is_good = self._run(task, job._replace(arenas=spaced), work, bar)
            job.arenas[:] = spaced[:, :size]
        else:
            is_good = self._run(task, job, work, bar)
        self.check(task)
        return is_good

    def check(self, context):
        assert all((margin == PATTERN).all() for margin in self.margins), context


def other_kinds_of_work():
    """Arenas are sized by formulas, so the widths are of both parities and the budgets small."""
    from numbaknn._search.strategies import restricted_to

    rng = np.random.default_rng(0)
    for width, memory in itertools.product([3, 66, 129, 130], [None, "400kB"]):
        X = rng.random((701, width))
        for strategy in "planes", "popcount", "symmetric", "scan":
            with restricted_to(strategy, "bytes" if width < 130 else "projection"):
                nk.knn_graph(X, 5, memory=memory)
                nk.knn_graph(X > 0.5, 5, "jaccard", memory=memory)
        nk.radius_pairs(X, 0.3 * width**0.5, memory=memory)
        nk.duplicate_groups(X, 0.1, memory=memory)
        for metric in "canberra", "hamming":
            nk.compute_distances(X > 0.5, None, metric, memory=memory)
        nk.condensed_distances(X)
    for memory in None, "1.5MB":  # Nodes that are split in pieces, and regions.
        X = rng.random((40_001, 2))
        nk.radius_pairs(X, 0.002, memory=memory)
        X[::3] = 0
        nk.knn_graph(X, 17, memory=memory)
        nk.radius_counts(X, X, 0.002, memory=memory)


def work_between_guards():
    from engine.checks import STRATEGIES, assert_matrices_accurate, assert_same, forced
    from engine.samples import sample

    from numbaknn._runtime import launch

    for name in nk.__all__:
        getattr(nk, name)
    for dtype in np.float32, np.float64:  # These compile drivers, which cannot call a stand-in.
        rows = np.eye(100, dtype=dtype)
        nk.knn(rows, rows, 1), nk.Index(rows).knn(rows[0], 1)
    guards = Guards()
    launch._CYCLES_PER_THREAD, launch.SHORT_SECONDS = 1, 0  # Small jobs get every thread too.
    shapes = [("gaussian", 67, 1033, 3), ("ties", 33, 515, 17), ("low_rank", 130, 777, 71)]
    for (kind, *shape), metric in zip(shapes, ["manhattan", "euclidean", "cosine"], strict=True):
        X, X_train = sample(kind, *shape)
        radius = np.median(naive.knn(X, X_train, 9, metric)[0])
        within = naive.radius_neighbors(X, X_train, radius, metric)
        nearest = {k: naive.knn(X, X_train, k, metric) for k in (1, 13, 200)}
        for strategy in STRATEGIES:
            with forced(strategy):
                index = nk.Index(X_train, metric)
                for k, (distances, indices) in nearest.items():
                    assert_same(nk.knn(X, X_train, k, metric), (distances, indices), strategy)
                    assert_same(index.knn(X[0], k), (distances[0], indices[0]), strategy)
                    found = guards.allocate((k,), "f8"), guards.allocate((k,), "i8")
                    index.knn_into(X[0], *found, index.scratch(k))
                assert_same(nk.radius_neighbors(X, X_train, radius, metric), within, strategy)
            guards.check(strategy)
            guards.margins.clear()
        assert_matrices_accurate(X, X_train, metric)
        guards.check("matrices")
    other_kinds_of_work()
    guards.check("other kinds of work")
    assert guards.most_workers == nk.runtime_info().threads


def test_no_task_writes_outside_its_memory_on_more_threads_than_cores():
    run(work_between_guards, NUMBA_NUM_THREADS=2 * min(os.cpu_count(), 8) + 3)
