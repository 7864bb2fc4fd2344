"""Small calls from Python, in one step into compiled code.

Checking and planning in Python take longer than a small search does. A shortcut serves only plain
numeric arrays, with the tasks that the long way would run. It returns None for all else, bad values
included, and the long way then computes the answer or names the fault.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import from_dtype, int64, typeof, types

from numbaknn._api.metrics import DEFAULT_P, as_metric
from numbaknn._matrix.cells import Matrix
from numbaknn._matrix.condensed import SMALL_BAND, condense_on_stack
from numbaknn._matrix.direct import fill_on_stack
from numbaknn._matrix.plan import tiles_pay
from numbaknn._metrics.metric import KernelMetric, reference_cycles
from numbaknn._rows.dense import describe
from numbaknn._runtime.jit import Function, entry_driver, entry_kernel
from numbaknn._runtime.memory import Array, keep_alive, parse_memory
from numbaknn._search.collect.collector import collect_into, nearest_collector
from numbaknn._search.collect.filters import UNFILTERED
from numbaknn._search.collect.sorting import Pairs, slice_pairs
from numbaknn._search.nearest import fill_with_placeholders
from numbaknn._search.problem import Problem
from numbaknn._search.report import count_pairs, count_served
from numbaknn._search.request import Call, demand_of
from numbaknn._search.scan import scan_on_stack
from numbaknn._search.strategies import SCAN, STREAM, is_planned
from numbaknn._search.stream.route import LARGEST_SMALL_SIDE, may_stream, stream, streaming_pays
from numbaknn.results import Neighbors

_FLOATS = np.dtype(np.float32), np.dtype(np.float64)
_MOST_CYCLES = 1e6  # More is worth planning, and threads.
_LEAST_STREAMED_WORK = 50_000  # Less would not repay a stream's allocations.
_MOST_STREAMED_PRODUCTS = 4e9  # Ctrl-C waits for the whole call.
_MOST_CONVERTED = 1 << 12  # Values, whose copies fit in a few pages.
_MOST_CELLS = 1 << 22


def with_shortcut(shortcut: Callable[..., Any]) -> Callable[[Function], Function]:
    """Try `shortcut` first on calls from Python. It takes the function's leading arguments."""

    def decorate(function: Function) -> Function:
        names = shortcut.__code__.co_varnames[: shortcut.__code__.co_argcount]
        takes, least = frozenset(names).issuperset, len(names) - len(shortcut.__defaults__ or ())

        @functools.wraps(function)
        def quick_or_long(*arguments: Any, **keywords: Any) -> Any:
            given = len(arguments)
            if keywords:
                fits = takes(keywords) and keywords.keys() >= set(names[given:least])
            else:
                fits = given >= least
            fits = fits and given + len(keywords) <= len(names)
            result = shortcut(*arguments, **keywords) if fits else None
            return function(*arguments, **keywords) if result is None else result

        return cast(Function, quick_or_long)

    return decorate


def _metric_if_plain(X: Any, X_train: Any, metric: Any) -> KernelMetric | None:
    are_floats = type(X) is type(X_train) is np.ndarray and X.dtype in _FLOATS
    if not (are_floats and X.dtype is X_train.dtype and X.ndim == X_train.ndim == 2):
        return None
    measure, width = as_metric(metric, DEFAULT_P), X.shape[1]
    fits = 0 < width == X_train.shape[1] and measure.traits.required_width in (0, width)
    return measure if fits and not measure.function else None


def _as_doubles(X: Array) -> Array | None:
    """A few whole numbers or floats as float64, if that is exact and is their result's type."""
    if X.dtype.char not in "?bBhHiIlLqQfd" or not 0 < X.size <= _MOST_CONVERTED:
        return None
    doubles = X.astype(np.float64, copy=False)
    is_exact = X.itemsize < 8 or X.dtype.kind == "f" or abs(doubles).max() < 2.0**53
    return doubles if is_exact else None


def _is_small(X: Array, X_train: Array, metric: KernelMetric) -> bool:
    return 0 < len(X) * len(X_train) * reference_cycles(metric, X.shape[1]) < _MOST_CYCLES


def _suits_a_stream(X: Array, X_train: Array, metric: KernelMetric) -> bool:
    queries, rows = len(X), len(X_train)
    is_short = (X.size + queries * 32) * max(rows, 256) < _MOST_STREAMED_PRODUCTS
    has_a_small_side = min(queries, rows) <= LARGEST_SMALL_SIDE
    return (
        (queries + 2) * rows * (X.shape[1] + 16) > _LEAST_STREAMED_WORK
        and is_short
        and has_a_small_side
        and may_stream(metric)
    )


@entry_kernel
def _fill(X: Array, X_train: Array, metric: KernelMetric, out: Array) -> bool:
    matrix = Matrix(metric, describe(X), describe(X_train), describe(out))
    return not tiles_pay(metric, matrix.queries, matrix.train) and fill_on_stack(matrix)


@entry_kernel
def _condense(X: Array, band: Array, metric: KernelMetric, out: Array) -> bool:
    rows = describe(X)
    is_direct = not tiles_pay(metric, rows, rows)
    return is_direct and condense_on_stack(metric, rows, describe(band), describe(out))


@entry_kernel
def _search(
    X: Array, X_train: Array, metric: KernelMetric, distances: Array, indices: Array
) -> bool:
    kept = slice_pairs(Pairs(distances[0], indices[0]), 0, indices.size)
    collector = collect_into(kept, indices.shape[1])
    return scan_on_stack(Problem(metric, describe(X), describe(X_train), UNFILTERED, collector))


@entry_driver
def _stream(
    X: Array, X_train: Array, metric: KernelMetric, distances: Array, indices: Array
) -> int:
    """Count the rechecks. -1 if a stream does not pay, or does not serve every query."""
    kept, (queries, k) = Pairs(distances.ravel(), indices.ravel()), indices.shape
    collector, has_left = nearest_collector(kept, k, k, 0), np.zeros(queries, np.bool_)
    problem = Problem(metric, describe(X), describe(X_train), UNFILTERED, collector)
    call = Call(problem, parse_memory(None), None)
    if not streaming_pays(demand_of(call, queries)):
        return -1
    fill_with_placeholders(kept)
    rechecked = stream(call, np.arange(queries), has_left)
    keep_alive(X, X_train)
    return -1 if has_left.any() else rechecked


@functools.cache
def _entry(kernel: Any, dtype: np.dtype[Any]) -> Callable[..., int]:
    """A kernel for every layout of one type, without Numba's dispatch."""
    rows = types.Array(from_dtype(dtype), 2, "A", readonly=True)
    cells = {_fill: (from_dtype(dtype)[:, ::1],), _condense: (from_dtype(dtype)[::1],)}
    out = cells.get(kernel, (types.float64[:, ::1], int64[:, ::1]))
    return cast(
        Callable[..., int],
        kernel.compile((rows, rows, typeof(as_metric("euclidean", DEFAULT_P)), *out)),
    )


def small_matrix(X: Any, X_train: Any = None, metric: Any = "euclidean") -> Array | None:
    X_train = X if X_train is None else X_train
    if type(X) is type(X_train) is np.ndarray and X.dtype.char + X_train.dtype.char not in "ff dd":
        X, X_train = _as_doubles(X), _as_doubles(X_train)
    measure = _metric_if_plain(X, X_train, metric)
    if not (measure and _is_small(X, X_train, measure)):
        return None
    out = np.empty((len(X), len(X_train)), X.dtype)
    return out if _entry(_fill, X.dtype)(X, X_train, measure, out) else None


def small_condensed(X: Any, metric: Any = "euclidean") -> Array | None:
    measure = _metric_if_plain(X, X, metric)
    if not (measure and _is_small(X, X, measure)):
        return None
    band = np.empty((SMALL_BAND, len(X)), X.dtype)
    out = np.empty(len(X) * (len(X) - 1) // 2, X.dtype)
    return out if _entry(_condense, X.dtype)(X, band, measure, out) else None


def small_search(X: Any, X_train: Any, k: Any, metric: Any = "euclidean") -> Neighbors | None:
    measure = _metric_if_plain(X, X_train, metric)
    if not (measure and is_planned() and type(k) is int and 0 < k <= len(X_train)):
        return None
    if len(X) * k > _MOST_CELLS:
        return None
    found = Neighbors(np.empty((len(X), k)), np.empty((len(X), k), np.int64))
    pairs = len(X) * len(X_train)
    if _suits_a_stream(X, X_train, measure):
        rechecked = _entry(_stream, X.dtype)(X, X_train, measure, *found)
        if rechecked >= 0:
            count_served(STREAM, len(X))
            count_pairs(pairs, rechecked)
            return found
    if _is_small(X, X_train, measure) and _entry(_search, X.dtype)(X, X_train, measure, *found):
        count_served(SCAN, len(X))
        count_pairs(0, pairs)
        return found
    return None
