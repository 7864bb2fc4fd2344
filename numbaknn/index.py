"""`Index`: training rows that are prepared once, queried often, and changed while they are."""

import functools
import os
import threading
from typing import Any

import numpy as np

from numbaknn._api.arrays import ArrayLike, as_array, at_least_2d, query_rows, table_rows
from numbaknn._api.frames import as_table
from numbaknn._api.matching import naming_columns, takes_frames
from numbaknn._api.metrics import DEFAULT_P, MetricLike, as_metric, check_metric_width, takes_p
from numbaknn._api.requests import find_counts, find_nearest, find_within
from numbaknn._api.scalars import as_integer
from numbaknn._index.buffers import fill_buffers, new_scratch
from numbaknn._index.compiled import build_snapshot
from numbaknn._index.contents import Contents, Snapshot, contents_of
from numbaknn._index.file import IndexSettings, read_index, write_index
from numbaknn._index.filters import index_options
from numbaknn._index.one_query import OneQuery
from numbaknn._index.tables import as_numbers, copy_of, is_unchanging
from numbaknn._rows.container import Container
from numbaknn._runtime.classes import compile_class
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.memory import Array, Memory
from numbaknn.results import Neighbors, RadiusNeighbors

_FORMAT = 3  # Of pickles. Format 2 lacks the rows' numbers, and format 1 also "columns".


def _one_knn_first(method: Any) -> Any:
    """From Python, try the short way for one query before `method`."""

    @functools.wraps(method)
    def knn(self: "Index", X: Any, k: Any, **keywords: Any) -> Any:
        found = None
        if not keywords or _SHORT_KNN.issuperset(keywords):
            found = self._one_query().knn(X, k, **keywords)
        return method(self, X, k, **keywords) if found is None else found

    return knn


def _one_radius_first(method: Any) -> Any:
    @functools.wraps(method)
    def radius_neighbors(self: "Index", X: Any, radius: Any, **keywords: Any) -> Any:
        found = None
        if not keywords or keywords.keys() == {"mask"}:
            found = self._one_query().radius_neighbors(X, radius, **keywords)
        return method(self, X, radius, **keywords) if found is None else found

    return radius_neighbors


_SHORT_KNN = frozenset(["mask", "pad", "radius"])


class Index:
    """Training rows that are prepared once, and then searched from any number of threads.

    Rows may be added and removed meanwhile. A search gives what `numbaknn.knn` gives for the rows
    that are present, with each row known by the number that it got when it came.

    It keeps its own copy of the rows. `copy=False` shares a read-only array instead, such as a
    memory map. An index can be saved or pickled, and built in or passed to `@njit` code.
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
        measure = as_metric(metric, p)
        check_metric_width(measure, table_rows(rows, "X_train").width)
        if not (copy or is_unchanging(rows)):
            raise InputError(
                "copy=False needs a read-only X_train, such as np.load(path, mmap_mode='r'), "
                "since changing it would corrupt the index"
            )
        with naming_columns(None, names):
            contents = contents_of(measure, copy_of(rows) if copy else rows, 0, len(rows))
        self._start(
            contents, IndexSettings(metric, float(p), None if names is None else tuple(names))
        )

    def _start(self, contents: Contents, settings: IndexSettings) -> None:
        self._contents, self._settings = contents, settings
        self._changing = threading.Lock()  # Searches do not take it.
        self._first_numbers = contents.next_number
        self._coded_groups: Any = None

    @property
    def _state(self) -> Snapshot:
        return self._contents.snapshot

    def _one_query(self) -> OneQuery:
        contents = self._contents
        if contents.one_query is None:
            contents.one_query = OneQuery(contents.snapshot)
        return contents.one_query

    def __len__(self) -> int:
        return self._state.size

    def __repr__(self) -> str:
        width, metric = self._contents.form.model.shape[1], self._settings.metric
        return f"Index({len(self)} rows x {width}, metric={metric!r})"

    @property
    def rows(self) -> Array:
        """The rows that are present, read-only. After a change they are a new copy each time."""
        return self._contents.rows()

    @property
    def numbers(self) -> Array:
        """The number of each of `rows`, in rising order."""
        return self._contents.numbers()

    @property
    def next_number(self) -> int:
        """The number that the next row will get. `mask` and `train_groups` have this length."""
        return self._contents.next_number

    @property
    def metric(self) -> MetricLike:
        """The metric, as it was given."""
        return self._settings.metric

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The columns' names if the rows came as a frame. Frames of queries are matched to them."""
        return self._settings.columns

    def add(self, rows: ArrayLike) -> Array:
        """Add a copy of some rows, or of one as a 1-D array, and return their numbers."""
        with self._changing:
            before = self._contents
            self._contents = after = before.appended(rows) or self._with_table(rows)
        return np.arange(before.next_number, after.next_number)

    @takes_frames("rows", "self")
    def _with_table(self, rows: ArrayLike) -> Contents:
        table, width = as_array(rows, "rows"), self._contents.form.model.shape[1]
        if query_rows(table, "rows").width != width:
            raise InputError("rows has {} columns, but the index has {}", table.shape[-1], width)
        return self._contents.with_rows(at_least_2d(table))

    def remove(self, numbers: ArrayLike) -> None:
        """Remove the rows with these numbers, or none of them if one is not present."""
        numbers = as_numbers(numbers)
        if numbers.size:
            with self._changing:
                self._contents = self._contents.without(numbers)

    def compact(self) -> None:
        """Prepare all the present rows as one piece, as a new index would. No answer changes."""
        with self._changing:
            self._contents = self._contents.compacted()

    @_one_knn_first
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
        pad: bool = False,
        radius: ArrayLike | None = None,
    ) -> Neighbors:
        """As `numbaknn.knn`. `mask` and `train_groups` have a value for each number so far."""
        training = self._state.training
        options = index_options(self, training, mask, groups, train_groups, memory, progress)
        return find_nearest(X, training, k, options, pad, radius)

    @_one_radius_first
    @takes_frames("X", "self")
    def radius_neighbors(
        self,
        X: ArrayLike,
        radius: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        train_groups: ArrayLike | None = None,
        memory: Memory = None,
        progress: bool = False,
    ) -> RadiusNeighbors:
        """As `numbaknn.radius_neighbors`."""
        training = self._state.training
        options = index_options(self, training, mask, groups, train_groups, memory, progress)
        return find_within(X, training, radius, options)

    @takes_frames("X", "self")
    def radius_counts(
        self,
        X: ArrayLike,
        radius: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        train_groups: ArrayLike | None = None,
        memory: Memory = None,
        progress: bool = False,
    ) -> Array:
        """As `numbaknn.radius_counts`."""
        training = self._state.training
        options = index_options(self, training, mask, groups, train_groups, memory, progress)
        return find_counts(X, training, radius, options)

    def scratch(self, k: int) -> Array:
        """Working memory for `knn_into` with up to `k` neighbours. Each thread needs its own."""
        return new_scratch(self._state, as_integer(k, "k"))

    @takes_frames("x", "self")
    def knn_into(self, x: ArrayLike, distances: Array, indices: Array, scratch: Array) -> None:
        """Search for one row on this thread, without allocating.

        `distances` and `indices` are contiguous float64 and int64 arrays, whose length is k.
        """
        fill_buffers(self._state, as_array(x, "x"), distances, indices, scratch)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, whole or not at all. Indexes loaded from `path` go on working."""
        write_index(path, self._contents, self._settings)

    @classmethod
    def load(cls, path: str | os.PathLike[str], metric: MetricLike | None = None) -> "Index":
        """Check a saved index and map it into memory, which processes then share.

        A file holds no code, so one that was saved with a function as its metric needs `metric`.
        """
        index = cls.__new__(cls)
        index._start(*read_index(path, metric))
        return index

    def __getstate__(self) -> dict[str, Any]:
        # The prepared form suits one CPU, so it is made again where the index is opened.
        contents = self._contents
        rows, has_gaps = contents.rows(), contents.count() < contents.next_number
        return {
            "format": _FORMAT,
            "rows": rows if isinstance(rows, Container) else np.asarray(rows),
            "numbers": contents.numbers() if has_gaps else None,
            "next_number": contents.next_number,
            **self._settings._asdict(),
        }

    def __setstate__(self, stored: dict[str, Any]) -> None:
        if stored["format"] > _FORMAT:
            raise ValueError(
                f"this index has format {stored['format']}; upgrade numbaknn to open it"
            )
        metric, rows, numbers = stored["metric"], stored["rows"], stored.get("numbers")
        p = stored["p"] if takes_p(metric) else DEFAULT_P  # Format 1 kept an unused p.
        contents = contents_of(
            as_metric(metric, p),
            copy_of(as_array(rows, "X_train")),
            0 if numbers is None else np.array(numbers, np.int64),
            stored.get("next_number", len(rows)),
        )
        self._start(contents, IndexSettings(metric, p, stored.get("columns")))


def _constructor(wrap: Any) -> Any:
    return lambda X_train, metric="euclidean", p=2: wrap(build_snapshot(X_train, metric, p))


compile_class(
    Index, _constructor, ("knn", "radius_neighbors", "radius_counts", "scratch", "knn_into")
)
