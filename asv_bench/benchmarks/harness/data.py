"""Seeded synthetic inputs, and the memory layouts that they come in."""

import functools
import os
import tempfile
from typing import NamedTuple

import numpy as np

ROW_LIMIT_VARIABLE = "NUMBAKNN_BENCH_MAX_ROWS"
DTYPES = ("float64", "float32", "float16", "uint8", "int8", "int32")
METRICS = (
    "euclidean", "sqeuclidean", "cosine", "inner_product", "manhattan", "chebyshev", "minkowski",
    "own @njit",
)  # fmt: skip


class Data(NamedTuple):
    queries: np.ndarray
    train: np.ndarray
    labels: np.ndarray | None = None  # of the training rows

    @property
    def rows(self):
        return self.queries, self.train

    def transformed(self, function):
        return Data(function(self.queries), function(self.train), self.labels)

    def astype(self, dtype):
        return self.transformed(lambda rows: rows.astype(dtype, copy=False))

    def shape(self):
        return f"{len(self.queries):,} x {len(self.train):,} x {self.train.shape[1]:,}"


def limited(num_rows):
    """The row count to use: smaller than asked only when checking that the benchmarks run."""
    return min(num_rows, int(os.environ.get(ROW_LIMIT_VARIABLE, num_rows)))


def _drawn(draw, num_queries, num_train):
    """Queries and training rows from one distribution, `draw(rng, num_rows)`."""
    queries = draw(np.random.default_rng(1), limited(num_queries))
    return Data(queries, draw(np.random.default_rng(2), limited(num_train)))


@functools.lru_cache(maxsize=2)  # neighbouring cases share a million rows
def _normal_rows(seed, num_rows, width):
    return np.random.default_rng(seed).standard_normal((num_rows, width), np.float32)


def gaussian(num_queries, num_train, width):
    """Rows with no structure to exploit."""
    queries = _normal_rows(1, limited(num_queries), width)
    return Data(queries, _normal_rows(2, limited(num_train), width))


def uniform(num_queries, num_train, width):
    return _drawn(lambda rng, n: rng.random((n, width), np.float32), num_queries, num_train)


def random_bytes(num_queries, num_train, width):
    return _drawn(lambda rng, n: rng.integers(0, 256, (n, width), np.uint8), num_queries, num_train)


def uneven_columns(num_queries, num_train, width):
    """Column scales that span a factor of a million."""
    scales = np.geomspace(1e-3, 1e3, width, dtype=np.float32)
    return gaussian(num_queries, num_train, width).transformed(lambda rows: rows * scales)


def clusters(num_queries, num_train, width, separation=3):
    """Twenty clusters of unit spread, whose centres have the spread `separation`."""
    centres = separation * np.random.default_rng(0).standard_normal((20, width), np.float32)

    def draw(rng, num_rows):
        noise = rng.standard_normal((num_rows, width), np.float32)
        return rng.choice(centres, num_rows) + noise

    return _drawn(draw, num_queries, num_train)


def far_clusters(num_queries, num_train, width):
    """Clusters so far apart that each fits inside one step of an 8-bit grid."""
    return clusters(num_queries, num_train, width, separation=1000)


def half_equal(num_queries, num_train, width):
    """Every other row, among the queries too, is the same row."""

    def with_equal_rows(rows):
        rows = rows.copy()
        rows[::2] = 0.5
        return rows

    return gaussian(num_queries, num_train, width).transformed(with_equal_rows)


def one_hot(num_queries, num_train, width):
    """Two categories a row, so that only three distances occur."""

    def encoded(rows):
        halves = np.array_split(rows, 2, axis=1)
        return np.hstack([half == half.max(axis=1, keepdims=True) for half in halves]).astype("f4")

    return gaussian(num_queries, num_train, width).transformed(encoded)


def counts(num_queries, num_train, width):
    """Small whole numbers, so that narrow rows are full of copies and ties."""
    return gaussian(num_queries, num_train, width).transformed(lambda rows: np.floor(np.exp(rows)))


def off_centre(num_queries, num_train, width):
    """Rows whose common offset is far larger than most of their columns' spreads."""
    spreads = np.arange(1, width + 1, dtype=np.float32) ** -0.8
    return gaussian(num_queries, num_train, width).transformed(lambda rows: rows * spreads + 1)


def duplicated(num_queries, num_train, width):
    """Each training row occurs twenty times."""
    queries, train, _ = gaussian(num_queries, num_train, width)
    return Data(queries, train[np.arange(len(train)) % (len(train) // 20)])


def farthest_first(num_queries, num_train, width):
    """Training rows sorted so that a scan keeps meeting better neighbours."""
    queries, train, _ = gaussian(num_queries, num_train, width)
    radii = np.linspace(3, 1, len(train), dtype=np.float32)
    return Data(queries, train * radii[:, None])


def sorted_by_column(num_queries, num_train, width):
    unsorted = gaussian(num_queries, num_train, width)
    return unsorted.transformed(lambda rows: rows[np.argsort(rows[:, 0])])


def labelled(data, num_classes):
    labels = np.random.default_rng(3).integers(num_classes, size=len(data.train))
    return data._replace(labels=labels)


def strided(rows):
    """The same values, as every other column of a wider array."""
    return np.repeat(rows, 2, axis=1)[:, ::2]


def memory_mapped(rows):
    """The same values, read-only, in a file that vanishes with the array."""
    with tempfile.TemporaryFile() as file:
        rows.tofile(file)
        file.flush()
        return np.memmap(file, rows.dtype, "r", shape=rows.shape)
