"""Small calls from Python, in one step into compiled code.

Checking and planning in Python take longer than a small search does. A shortcut serves only plain
float arrays, with the tasks that the long way would run. It returns None for all else, bad values
included, and the long way then computes the answer or names the fault.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import from_dtype, int64, typeof, types

from numbaknn._api.metrics import DEFAULT_P, as_metric
from numbaknn._matrix.cells import Matrix
from numbaknn._matrix.direct import Direct, direct_arena, direct_item
from numbaknn._matrix.direct_plan import MOST_QUERIES
from numbaknn._matrix.plan import tiles_pay
from numbaknn._metrics.metric import Metric, reference_cycles
from numbaknn._metrics.table import NUMBERS
from numbaknn._rows.dense import describe
from numbaknn._runtime.grid import Grid
from numbaknn._runtime.jit import Function, entry_kernel
from numbaknn._runtime.memory import Array, ceil_div
from numbaknn._runtime.pointers import refer, stack_buffer, view
from numbaknn._search.collect.collector import collect_into
from numbaknn._search.collect.filters import UNFILTERED
from numbaknn._search.collect.sorting import Pairs, slice_pairs
from numbaknn._search.problem import Problem
from numbaknn._search.report import count_pairs, count_served
from numbaknn._search.scan import scan_arena, scan_here
from numbaknn._search.strategies import SCAN, is_planned
from numbaknn.results import Neighbors

_FLOATS = np.dtype(np.float32), np.dtype(np.float64)
_MOST_CYCLES = 6e5  # More is worth planning, and threads.
_STACK_CELLS = 6144


def with_shortcut(shortcut: Callable[..., Any]) -> Callable[[Function], Function]:
    """Try `shortcut` first on calls from Python. It takes the function's leading arguments."""

    def decorate(function: Function) -> Function:
        names = shortcut.__code__.co_varnames[: shortcut.__code__.co_argcount]
        takes = frozenset(names).issuperset

        @functools.wraps(function)
        def quick_or_long(*arguments: Any, **keywords: Any) -> Any:
            given = len(arguments) + len(keywords)
            has_all = given == len(names) or (given == len(names) - 1 and "metric" not in keywords)
            result = shortcut(*arguments, **keywords) if has_all and takes(keywords) else None
            return function(*arguments, **keywords) if result is None else result

        return cast(Function, quick_or_long)

    return decorate


def _are_small(X: Any, X_train: Any, metric: Any) -> bool:
    if not (
        type(X) is type(X_train) is np.ndarray and X.dtype is X_train.dtype and X.dtype in _FLOATS
    ):
        return False
    if not (X.ndim == X_train.ndim == 2 and type(metric) is str and metric in NUMBERS):
        return False
    (queries, width), (rows, other_width) = X.shape, X_train.shape
    measure = as_metric(metric, DEFAULT_P)
    fits = 0 < width == other_width and measure.traits.required_width in (0, width)
    return fits and 0 < queries * rows * reference_cycles(measure, width) < _MOST_CYCLES


@entry_kernel
def _fill(X: Array, X_train: Array, metric: Metric, out: Array) -> bool:
    matrix = Matrix(metric, describe(X), describe(X_train), describe(out))
    block = MOST_QUERIES
    while block and direct_arena(block, X.shape[1]) > 8 * _STACK_CELLS:
        block //= 2
    if block < 1 or tiles_pay(matrix.metric, matrix.queries, matrix.train):
        return False
    arenas = view(stack_buffer(_STACK_CELLS), (1, 8 * _STACK_CELLS), np.uint8)
    job, faults = refer(Direct(matrix, Grid(block, 1, ceil_div(len(X), block)), arenas)), 0
    for item in range(job.grid.items):
        faults += direct_item(job, item, 0)
    return faults == 0


@entry_kernel
def _search(X: Array, X_train: Array, metric: Metric, distances: Array, indices: Array) -> bool:
    k, width, block = indices.shape[1], X.shape[1], MOST_QUERIES
    while block and scan_arena(block, width, k) > 8 * _STACK_CELLS:
        block //= 2
    if block == 0:
        return False
    arenas = view(stack_buffer(_STACK_CELLS), (1, 8 * _STACK_CELLS), np.uint8)
    pending = view(stack_buffer(MOST_QUERIES), (MOST_QUERIES,), np.int64)
    collector = collect_into(slice_pairs(Pairs(distances[0], indices[0]), 0, indices.size), k)
    problem = Problem(metric, describe(X), describe(X_train), UNFILTERED, collector)
    for first in range(0, len(X), block):
        count = min(block, len(X) - first)
        for slot in range(count):
            pending[slot] = first + slot
        if not scan_here(problem, pending[:count], arenas):
            return False
    return True


@functools.cache
def _entry(kernel: Any, dtype: np.dtype[Any]) -> Callable[..., bool]:
    """A kernel for every layout of one type, without Numba's dispatch."""
    rows = types.Array(from_dtype(dtype), 2, "A", readonly=True)
    out = (
        (from_dtype(dtype)[:, ::1],) if kernel is _fill else (types.float64[:, ::1], int64[:, ::1])
    )
    return cast(
        Callable[..., bool],
        kernel.compile((rows, rows, typeof(as_metric("euclidean", DEFAULT_P)), *out)),
    )


def small_matrix(X: Any, X_train: Any, metric: Any = "euclidean") -> Array | None:
    if not _are_small(X, X_train, metric):
        return None
    out = np.empty((len(X), len(X_train)), X.dtype)
    return out if _entry(_fill, X.dtype)(X, X_train, as_metric(metric, DEFAULT_P), out) else None


def small_search(X: Any, X_train: Any, k: Any, metric: Any = "euclidean") -> Neighbors | None:
    is_small = _are_small(X, X_train, metric) and is_planned()
    if not (is_small and type(k) is int and 0 < k <= len(X_train)):
        return None
    distances, indices = np.empty((len(X), k)), np.empty((len(X), k), np.int64)
    is_good = _entry(_search, X.dtype)(X, X_train, as_metric(metric, DEFAULT_P), distances, indices)
    if not is_good:
        return None
    count_served(SCAN, len(X))
    count_pairs(0, len(X) * len(X_train))
    return Neighbors(distances, indices)
