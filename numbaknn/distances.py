"""Distance matrices. Every function but `distance_blocks` also works inside `@njit`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.extending import overload

from numbaknn._api.arrays import (
    ArrayLike,
    as_array,
    check_widths,
    query_rows,
    shaped_like,
    table_rows,
)
from numbaknn._api.inlined_distance import quick_attempt
from numbaknn._api.matching import takes_frames
from numbaknn._api.metrics import MetricLike, as_metric, check_metric_width
from numbaknn._api.output import condensed_output_for, output_for, result_type
from numbaknn._api.small_calls import small_condensed, small_matrix, with_shortcut
from numbaknn._matrix.cells import Matrix
from numbaknn._matrix.condensed import fill_condensed
from numbaknn._matrix.fill import fill_matrix
from numbaknn._matrix.pair import pair_distance
from numbaknn._matrix.paired import measure_paired
from numbaknn._matrix.textbook import fill_by_loops
from numbaknn._metrics.metric import KernelMetric
from numbaknn._rows.dense import describe
from numbaknn._rows.rows import slice_rows
from numbaknn._rows.sparse import sparse_or_none
from numbaknn._rows.values import check_values
from numbaknn._runtime.compat import refresh_types
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import TWIN_OPTIONS, driver
from numbaknn._runtime.memory import DEFAULT_MEMORY, Array, Memory, keep_alive, parse_memory
from numbaknn._runtime.optional import either
from numbaknn._runtime.progress import close_bar, expect, open_bar


@driver
def _open_matrix(
    X: Array, X_train: Array, metric: KernelMetric, out: Array | None, check_first: bool
) -> tuple[Matrix, Array]:
    """Check the arguments, and find the array to fill."""
    queries, train = query_rows(X, "X"), table_rows(X_train, "X_train")
    check_widths(queries, train)
    check_metric_width(metric, train.width)
    check_values(queries, "X", metric.traits.domain)
    # Most kernels check as they read, but by then `out` is spoiled, or in @njit a result is leaked.
    if check_first or out is not None or not 0 < queries.size < 4 * train.width:
        check_values(train, "X_train", metric.traits.domain)
    result = output_for(out, X, X_train, queries.size)
    return Matrix(metric, queries, train, describe(result)), result


@with_shortcut(small_matrix)
@takes_frames("X", "X_train")
@driver
def compute_distances(
    X: ArrayLike,
    X_train: ArrayLike | None = None,
    metric: MetricLike = "euclidean",
    *,
    p: float = 2,
    out: Array | None = None,
    memory: Memory = None,
    progress: bool = False,
) -> Array:
    """The distance from each row of `X` to each row of `X_train`, by the fastest kernel.

    The result has shape (len(X), len(X_train)). It is float32 when both inputs are float32 or
    float16, and otherwise float64. Every cell is within 1e-5 or 1e-12 of the reference distance.

    `X_train=None` compares `X` with itself. `out` is an array or memory map to fill, of the
    result's shape and type. `memory` bounds the working memory, 256 MB by default.
    """
    test = as_array(X, "X")
    train = as_array(either(X_train, test), "X_train")
    matrix, result = _open_matrix(test, train, as_metric(metric, p), out, False)
    budget, bar = parse_memory(memory), open_bar(progress)
    expect(bar, result.size)
    fill_matrix(matrix, matrix.queries, False, budget, bar, sparse_or_none(test, train))
    close_bar(bar)
    keep_alive(test, train)
    return shaped_like(test, result)


@driver
def _by_loops(X: ArrayLike, X_train: ArrayLike, by_rows: bool) -> Array:
    test, train = as_array(X, "X"), as_array(X_train, "X_train")
    matrix, result = _open_matrix(test, train, as_metric("euclidean", 2), None, True)
    fill_by_loops(matrix, by_rows)
    keep_alive(test, train)
    return shaped_like(test, result)


@takes_frames("X", "X_train")
@driver
def compute_distances_two_loop(X: ArrayLike, X_train: ArrayLike) -> Array:
    """Euclidean distances with `prange` over test samples, one pair at a time."""
    return _by_loops(X, X_train, False)


@takes_frames("X", "X_train")
@driver
def compute_distances_one_loop(X: ArrayLike, X_train: ArrayLike) -> Array:
    """Euclidean distances with `prange` over test samples, one whole row at a time."""
    return _by_loops(X, X_train, True)


@takes_frames("X", "X_train")
@driver
def compute_distances_no_loop(X: ArrayLike, X_train: ArrayLike) -> Array:
    """Euclidean distances as |x|^2 - 2 x.y + |y|^2, in blocks.

    Rows are centred first, and a cell that cancellation may have spoiled is computed directly.
    """
    test, train = as_array(X, "X"), as_array(X_train, "X_train")
    matrix, result = _open_matrix(test, train, as_metric("euclidean", 2), None, False)
    fill_matrix(matrix, matrix.queries, True, DEFAULT_MEMORY, None, sparse_or_none(test, train))
    keep_alive(test, train)
    return shaped_like(test, result)


@takes_frames("X", "X_train")
def distance_blocks(
    X: ArrayLike,
    X_train: ArrayLike | None = None,
    metric: MetricLike = "euclidean",
    *,
    p: float = 2,
    memory: Memory = None,
    progress: bool = False,
) -> Iterator[tuple[slice, Array]]:
    """Yield `(rows, block)`, where `block` equals `compute_distances(X, X_train)[rows]`.

    Two blocks and the working memory fit in `memory`, 256 MB by default, unless a single row of
    the matrix is larger than a third of it. The arguments are checked before the first block.
    """
    test = as_array(X, "X")
    train = as_array(either(X_train, test), "X_train")
    queries, rows = query_rows(test, "X"), table_rows(train, "X_train")
    measure = as_metric(metric, p)
    check_widths(queries, rows)
    check_metric_width(measure, rows.width)
    check_values(queries, "X", measure.traits.domain)
    check_values(rows, "X_train", measure.traits.domain)
    dtype, share = np.dtype(result_type(test, train)), parse_memory(memory) // 3
    step = max(1, share // (dtype.itemsize * max(1, rows.size)))

    def blocks() -> Iterator[tuple[slice, Array]]:
        bar = open_bar(progress)
        expect(bar, queries.size * rows.size)
        for first in range(0, queries.size, step):
            part = slice_rows(queries, first, first + step)
            block = np.empty((part.size, rows.size), dtype)
            band = Matrix(measure, part, rows, describe(block))
            fill_matrix(band, queries, False, share, bar, sparse_or_none(test, train))
            yield slice(first, first + part.size), block
        close_bar(bar)
        keep_alive(test, train)

    return blocks()


@with_shortcut(small_condensed)
@takes_frames("X")
@driver
def condensed_distances(
    X: ArrayLike,
    metric: MetricLike = "euclidean",
    *,
    p: float = 2,
    out: Array | None = None,
    memory: Memory = None,
    progress: bool = False,
) -> Array:
    """The distance of each pair of rows i < j, in order of (i, j), as from SciPy's `pdist`.

    The type, the accuracy and the keywords are those of `compute_distances`.
    """
    array, measure, budget = as_array(X, "X"), as_metric(metric, p), parse_memory(memory)
    rows = table_rows(array, "X")
    check_metric_width(measure, rows.width)
    check_values(rows, "X", measure.traits.domain)
    result, bar = condensed_output_for(out, array), open_bar(progress)
    fill_condensed(measure, rows, result, budget, bar, sparse_or_none(array))
    close_bar(bar)
    keep_alive(array)
    return result


@takes_frames("X", "Y")
@driver
def paired_distances(
    X: ArrayLike, Y: ArrayLike, metric: MetricLike = "euclidean", *, p: float = 2
) -> Array:
    """The reference distance from each row of `X` to the same row of `Y`, as float64."""
    first, second, measure = as_array(X, "X"), as_array(Y, "Y"), as_metric(metric, p)
    xs, ys = table_rows(first, "X"), table_rows(second, "Y")
    if xs.size != ys.size or xs.width != ys.width:
        message = "X and Y have unequal shapes: {} x {} and {} x {}"
        raise InputError(message, xs.size, xs.width, ys.size, ys.width)
    check_metric_width(measure, xs.width)
    distances = measure_paired(measure, xs, ys, sparse_or_none(first, second))
    keep_alive(first, second)
    return distances


@driver
def _any_distance(x: ArrayLike, y: ArrayLike, metric: MetricLike, p: float) -> float:
    first, second = as_array(x, "x"), as_array(y, "y")
    if first.ndim != 1 or second.ndim != 1:
        raise InputError("x and y must be 1-D; for tables of rows use compute_distances")
    if len(first) != len(second):
        raise InputError("x and y have unequal widths: {} and {}", len(first), len(second))
    measure = as_metric(metric, p)
    check_metric_width(measure, len(first))
    xs, ys = query_rows(first, "x"), query_rows(second, "y")
    value = pair_distance(measure, xs, ys, sparse_or_none(first, second))
    keep_alive(first, second)
    return value


@takes_frames("x", "y")
def distance(
    x: ArrayLike, y: ArrayLike, metric: MetricLike = "euclidean", *, p: float = 2
) -> float:
    """The reference distance between two rows: the very value that a search reports for them."""
    return _any_distance(x, y, metric, p)


@overload(distance, TWIN_OPTIONS | {"forceinline": True}, strict=False, prefer_literal=True)
def _distance_compiled(x: Any, y: Any, metric: Any = "euclidean", p: Any = 2) -> Any:
    if not (attempt := quick_attempt(x, y, metric)):
        return lambda x, y, metric="euclidean", p=2: _any_distance(x, y, metric, p)

    def quick_or_long(x: Array, y: Array, metric: str = "euclidean", p: float = 2) -> float:
        value = attempt(x, y, metric, p)
        return _any_distance(x, y, metric, p) if math.isnan(value) else value

    return quick_or_long


refresh_types()  # The lazy import may come from a function that is being compiled.
