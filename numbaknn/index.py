"""`Index`: training rows that are prepared once and queried often."""

from typing import Any

import numpy as np
from numba import float64, int64, uint8

from numbaknn._api.arrays import ArrayLike, as_array, check_widths, query_rows, table_rows
from numbaknn._api.frames import as_table
from numbaknn._api.matching import naming_columns, takes_frames
from numbaknn._api.metrics import DEFAULT_P, MetricLike, as_metric, check_metric_width, takes_p
from numbaknn._api.requests import Options, TrainingSet, find_nearest, find_within
from numbaknn._api.scalars import as_integer
from numbaknn._rows.container import Container, with_parts
from numbaknn._rows.dense import describe
from numbaknn._rows.values import refuse_values
from numbaknn._runtime.classes import compile_class
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import Array, Memory, keep_alive
from numbaknn._search.collect.filters import UNFILTERED, check_k
from numbaknn._search.collect.sorting import Pairs
from numbaknn._search.prepared import prepare
from numbaknn._search.single import new_scratch, scratch_size, search_one
from numbaknn.results import Neighbors, RadiusNeighbors

_FORMAT = 2  # Format 1 lacks "columns".


def _owned(rows: Array, copy: bool) -> Array:
    if isinstance(rows, Container):
        parts = [
            _owned(part, copy) if isinstance(part, np.ndarray) else part for part in rows.parts
        ]
        return with_parts(rows, tuple(parts))
    if copy:
        rows = np.array(rows, rows.dtype.newbyteorder("="), order="C")
        rows.flags.writeable = False
        return rows
    base: Any = rows
    while isinstance(base, np.ndarray):
        if base.flags.writeable:
            raise InputError(
                "copy=False needs a read-only X_train, such as np.load(path, mmap_mode='r'), "
                "since changing it would corrupt the index"
            )
        base = base.base
    return rows


@twin(_owned)
def _owned_compiled(rows: Any, copy: Any) -> Any:
    return lambda rows, copy: rows.copy()


@driver
def _build(X_train: ArrayLike, metric: MetricLike, p: float, copy: bool) -> TrainingSet:
    array, measure = as_array(X_train, "X_train"), as_metric(metric, p)
    if table_rows(array, "X_train").size == 0:
        raise InputError("X_train has no rows")
    check_metric_width(measure, array.shape[1])
    rows = _owned(array, copy)
    return TrainingSet(rows, measure, prepare(measure, table_rows(rows, "X_train")))


class Index:
    """Training rows that are prepared once, and then searched from any number of threads.

    It keeps its own copy of the rows. `copy=False` shares a read-only array instead, such as a
    memory map. An index pickles, and can be built in or passed to `@njit` code.
    """

    def __init__(
        self,
        X_train: ArrayLike,
        metric: MetricLike = "euclidean",
        *,
        p: float = 2,
        copy: bool = True,
    ) -> None:
        rows, names = as_table(X_train, "X_train")
        with naming_columns(None, names):
            self._state: Any = _build(rows, metric, p, copy)
        self._metric, self._columns = metric, None if names is None else tuple(names)

    def __len__(self) -> int:
        return len(self._state.rows)

    def __repr__(self) -> str:
        return f"Index({len(self)} rows x {self.rows.shape[1]}, metric={self._metric!r})"

    @property
    def rows(self) -> Array:
        """The training rows, read-only."""
        return self._state.rows

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The columns' names if the rows came as a frame. Frames of queries are matched to them."""
        return self._columns

    @takes_frames("X", "self")
    def knn(
        self,
        X: ArrayLike,
        k: int,
        *,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        train_groups: ArrayLike | None = None,
        memory: Memory = None,
        progress: bool = False,
    ) -> Neighbors:
        """As `numbaknn.knn`."""
        return find_nearest(
            X, self._state, k, Options(mask, groups, train_groups, memory, progress)
        )

    @takes_frames("X", "self")
    def radius_neighbors(
        self,
        X: ArrayLike,
        radius: float,
        *,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        train_groups: ArrayLike | None = None,
        memory: Memory = None,
        progress: bool = False,
    ) -> RadiusNeighbors:
        """As `numbaknn.radius_neighbors`."""
        return find_within(
            X, self._state, radius, Options(mask, groups, train_groups, memory, progress)
        )

    def scratch(self, k: int) -> Array:
        """Working memory for `knn_into` with up to `k` neighbours. Each thread needs its own."""
        check_k(UNFILTERED, 1, len(self._state.rows), as_integer(k, "k"), 0)
        return new_scratch(self._state.prepared, as_integer(k, "k"), self._state.rows.shape[1])

    @takes_frames("x", "self")
    def knn_into(self, x: ArrayLike, distances: Array, indices: Array, scratch: Array) -> None:
        """Search for one row on this thread, without allocating.

        `distances` and `indices` are contiguous float64 and int64 arrays, whose length is k.
        """
        row, state, k = as_array(x, "x"), self._state, len(indices)
        query, train = query_rows(row, "x"), describe(state.rows)
        check_widths(query, train)
        _check_buffers(distances, indices, scratch)
        if query.size != 1 or len(distances) != k or not 1 <= k <= train.size:
            raise InputError(
                "knn_into takes one query, and two buffers of one length from 1 to {}", train.size
            )
        if scratch.size < scratch_size(state.prepared, k, train.width):
            raise InputError("scratch is too small; take it from this index's scratch({})", k)
        if not search_one(
            state.metric, train, state.prepared, query, Pairs(distances, indices), scratch
        ):
            refuse_values(query, train, state.metric.traits.domain)
        keep_alive(row, state)

    def __getstate__(self) -> dict[str, Any]:
        # The prepared form suits one CPU, so it is made again where the index is opened.
        return {
            "format": _FORMAT,
            "rows": self.rows if isinstance(self.rows, Container) else np.asarray(self.rows),
            "metric": self._metric,
            "p": self._state.metric.p,
            "columns": self._columns,
        }

    def __setstate__(self, stored: dict[str, Any]) -> None:
        if stored["format"] > _FORMAT:
            raise ValueError(
                f"this index has format {stored['format']}; upgrade numbaknn to open it"
            )
        p = stored["p"] if takes_p(stored["metric"]) else DEFAULT_P  # Format 1 kept an unused p.
        Index.__init__(self, stored["rows"], stored["metric"], p=p)
        self._columns = stored.get("columns")


_BUFFERS = (
    "distances, indices and scratch must be contiguous, writable 1-D arrays "
    "of float64, int64 and uint8"
)


def _check_buffers(distances: Any, indices: Any, scratch: Any) -> None:
    for array, dtype in (distances, np.float64), (indices, np.int64), (scratch, np.uint8):
        if not (
            isinstance(array, np.ndarray)
            and array.dtype == dtype
            and array.ndim == 1
            and array.flags.carray
        ):
            raise TypeError(_BUFFERS)


@twin(_check_buffers)
def _check_buffers_compiled(distances: Any, indices: Any, scratch: Any) -> Any:
    if (distances, indices, scratch) != (float64[::1], int64[::1], uint8[::1]):
        raise TypeError(_BUFFERS)
    return lambda distances, indices, scratch: None


def _constructor(wrap: Any) -> Any:
    return lambda X_train, metric="euclidean", p=2: wrap(_build(X_train, metric, p, True))


compile_class(Index, _constructor, methods=("knn", "radius_neighbors", "scratch", "knn_into"))
