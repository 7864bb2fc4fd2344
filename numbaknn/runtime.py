"""What numbaknn runs on, and compiling ahead of use."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from numbaknn import distances, neighbors
from numbaknn._metrics.table import NAMES as METRICS
from numbaknn._runtime.cache import writable_folder
from numbaknn._runtime.cpu import CPU
from numbaknn._runtime.gate import available_threads
from numbaknn._search.strategies import NAMES, restricted_to
from numbaknn._simd.targets import TARGET
from numbaknn.classification import classify
from numbaknn.index import Index


class RuntimeInfo(NamedTuple):
    """The vector path, the CPU that Numba compiles for, the threads, and the cache folder."""

    vector_path: str
    cpu: str
    threads: int
    cache: Path | None


def runtime_info() -> RuntimeInfo:
    """What this process uses. `cache` is None if no folder can be written."""
    return RuntimeInfo(TARGET.name, CPU, available_threads(), writable_folder())


def precompile() -> None:
    """Compile and cache every kernel that calls from Python use, for all data types and metrics."""
    rows = np.random.default_rng(0).normal(size=(600, 80))
    rows[:200] = 0  # Under cosine, zero rows make queries leave each screen.
    for table in rows, rows[:, :3]:
        with restricted_to(*NAMES):
            neighbors.knn_graph(table, 3, "cosine", include_self=True, mask=np.ones(600, bool))
            neighbors.radius_neighbors(table, table, 0.1)
    index = Index(rows)
    index.knn_into(rows[0], np.empty(1), np.empty(1, np.int64), index.scratch(1))
    wide = np.tile(rows, 4)
    distances.compute_distances(wide)
    distances.compute_distances(rows[:1], rows, "minkowski", p=3)
    distances.compute_distances_two_loop(rows[:2], rows[:2])
    distances.compute_distances_one_loop(rows[:2], rows[:2])
    for dtype in np.float32, np.float64:
        few = rows[-2:].astype(dtype)
        distances.compute_distances(few, few)
        neighbors.knn(few, few, 1)
    for weights in "distance", np.exp:
        classify(rows[:2], rows[:2], [0, 1], 1, weights=weights)
    for metric in METRICS:
        distances.distance(rows[0, :2], rows[1, :2], metric)
