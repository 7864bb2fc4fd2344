"""Small calls that between them reach every kernel, for `precompile` and for building a wheel.

To have a new feature compiled ahead of use, add its calls here. A wheel's warm-ups run in parallel
processes, in order, so neighbours in a list should share few kernels.
"""

import numpy as np
from numba import njit

from numbaknn._index.checksum import checksum
from numbaknn._learning.donors import find_donors, prepare_pool
from numbaknn._metrics.parameters import compile_metrics
from numbaknn._rows.sparse import SparseRows
from numbaknn._search.strategies import NAMES as STRATEGIES
from numbaknn._search.strategies import restricted_to
from numbaknn.classification import classify
from numbaknn.distances import (
    compute_distances,
    compute_distances_one_loop,
    compute_distances_two_loop,
    condensed_distances,
    distance,
    paired_distances,
)
from numbaknn.index import Index
from numbaknn.neighbors import knn, knn_graph, radius_counts, radius_neighbors
from numbaknn.pairs import duplicate_groups, radius_pairs

_ROWS = np.random.default_rng(0).normal(size=(600, 80))
_ROWS[:200] = 0  # Under cosine, zero rows make queries leave each screen.
_FEW = _ROWS[-2:].astype(np.float32), _ROWS[-2:]


def searches() -> None:
    for table in _ROWS, _ROWS[:, :3]:
        with restricted_to(*STRATEGIES):
            knn_graph(table, 3, "cosine", include_self=True, mask=np.ones(len(table), bool))
    for few in _FEW:
        knn(few, few, 1)
    numbers = np.arange(len(_ROWS))
    knn_graph(_ROWS, 1, mask=numbers < 9, radius=1.0)
    knn_graph(_ROWS[:2], 1, groups=numbers[:2])


def whole_set_searches() -> None:
    with restricted_to("symmetric", "bytes"):
        knn_graph(_ROWS, 3, "cosine")
    with restricted_to("stream"):
        knn(_ROWS[:3], _ROWS, 1)
    for rows in _ROWS, _ROWS.astype(np.float32):
        knn(rows, rows[-50:], 1)
    with restricted_to("tree"):  # A small budget cuts the points into regions.
        points = _ROWS.reshape(-1, 2)
        knn_graph(points, 1, groups=np.arange(len(points)) % 2, memory="1MB")


def bits() -> None:
    for strategy in "planes", "popcount":
        with restricted_to(strategy):
            knn(_ROWS, _ROWS, 1, "jaccard")
            knn(np.sign(_ROWS) ** 2, _ROWS > 0, 1, "hamming")
    compute_distances(_ROWS, _ROWS, "jaccard")


def pairs() -> None:
    for table in _ROWS, _ROWS[:, :3]:
        radius_pairs(table, 1.0)
        duplicate_groups(table)
    crowd, groups = np.arange(2048.0)[:, None].repeat(4, 1), np.arange(2048)
    duplicate_groups(crowd, 1e4)
    knn(crowd // 1024, crowd, 1)
    radius_counts(crowd, crowd // 1024, 1.0, groups=groups, train_groups=groups)
    condensed_distances(_ROWS)
    condensed_distances(_ROWS[:3], memory="1MB")
    paired_distances(_ROWS, _ROWS)


def radius_searches() -> None:
    for table in _ROWS, _ROWS[:, :3]:
        with restricted_to(*STRATEGIES):
            radius_neighbors(table, table, 0.1)


def one_query() -> None:
    index = Index(_ROWS)
    index.knn_into(_ROWS[0], np.empty(1), np.empty(1, np.int64), index.scratch(1))
    checksum(np.zeros(8, np.uint8))
    index.add(_ROWS[0])
    index.add(_ROWS[1])
    index.remove(range(100))
    for few in _FEW:
        index.knn(few[0], 1)
    index.radius_neighbors(_ROWS, 0.1, groups=np.arange(600), train_groups=np.arange(602))


def matrices() -> None:
    compute_distances(np.tile(_ROWS, 4))
    compute_distances(_ROWS[:1], _ROWS, "minkowski", p=3)
    for few in _FEW:
        compute_distances(few, few)
        condensed_distances(few)


def textbook_matrices() -> None:
    compute_distances_two_loop(*_FEW)
    compute_distances_one_loop(*_FEW)


def votes() -> None:
    for weights in "distance", np.exp:
        classify(*_FEW, [0, 1], 1, weights=weights)


def donors() -> None:
    find_donors(np.array([[0, np.nan]]), prepare_pool(_ROWS[:, :2]), 1)


def metrics() -> None:
    distance(_ROWS[0, :2], _ROWS[1, :2])
    compile_metrics()


def search_from_njit() -> None:
    search = njit(lambda rows: knn(rows, rows, 1))
    for few in _FEW:
        search(few)


def sparse_rows() -> None:
    rows = SparseRows.from_dense(_ROWS * (_ROWS > 2))
    for few in _FEW:  # As from a vectoriser, whose columns are not in order.
        knn(
            SparseRows(few[0, :2], np.array([1, 0], np.int32), np.array([0, 2], np.int32), (1, 80)),
            rows,
            1,
        )
    knn_graph(rows, 1, "cosine", include_self=True)
    compute_distances(rows[:2], rows)
    radius_pairs(rows, 0.1)
    duplicate_groups(rows)
    condensed_distances(rows)
    paired_distances(rows, rows)


def others_from_njit() -> None:
    @njit
    def call_each(rows: np.ndarray) -> None:
        Index(rows).knn(rows, 1)
        radius_neighbors(rows, rows, 1.0)
        compute_distances(rows, rows)
        distance(rows[0], rows[1])

    for few in _FEW:
        call_each(few)


_COMMON = (
    matrices,
    textbook_matrices,
    votes,
    one_query,
    searches,
    radius_searches,
    metrics,
    whole_set_searches,
    bits,
    donors,
)
FROM_PYTHON = *_COMMON, pairs, sparse_rows
# Each of these adds to the time of `pip install`. What is left out compiles on first use.
IN_EVERY_WHEEL = search_from_njit, *_COMMON
IN_A_RELEASE = search_from_njit, *FROM_PYTHON, others_from_njit
