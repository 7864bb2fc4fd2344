"""`distance` inside a user's loop, where its checks and look-ups would cost more than measuring.

Given a literal name and rows of floats, the metric's own functions are compiled into the caller, so
the bits are those of every other path. NaN stands for "take the long way", which then gives the
distance or names the fault.

Counting references to the two rows takes longer than a short distance. Numba drops the counts only
from code with few branches in a row and no call of a kernel, so add neither.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import types

from numbaknn._api.metrics import as_metric
from numbaknn._api.scalars import as_real
from numbaknn._matrix.pair import STACK_CELLS, measure_pair
from numbaknn._metrics.metric import NO_PARAMETERS, KernelMetric, Kernels
from numbaknn._metrics.table import DEFAULT_P, NUMBERS, TABLE
from numbaknn._rows.dense import describe
from numbaknn._rows.domains import FINITE
from numbaknn._rows.rows import padded
from numbaknn._runtime.jit import driver, inline
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import refer, stack_buffer, view
from numbaknn._simd.masked import load_padded
from numbaknn._simd.vectors import Vector, multiply_add, splat, store, total
from numbaknn._simd.widen import LANES

_WIDEST = STACK_CELLS // 2
_NO_KERNELS = Kernels(*[0] * len(Kernels._fields))

Attempt = Callable[[Array, Array, Any, float], float]


@inline
def _fit(x: Array, y: Array, required_width: int) -> bool:
    is_required = (required_width == 0) | (required_width == x.size)
    return bool((x.size > 0) & (x.size <= _WIDEST) & (x.size == y.size) & is_required)


@inline
def _keep_values(metric: KernelMetric, row: Array, width: int) -> None:
    pass


@functools.cache
def _inlined_for(number: int) -> Attempt:
    definition = TABLE[number]
    traits, pair = definition.traits, definition.reference.inlined
    to_point = definition.transform.inlined if definition.transform else _keep_values

    @inline
    def measure(first: Array, second: Array, width: int, zeros: Vector) -> float:
        """`zeros` holds 0 times the differences, so NaN if a value is not finite."""
        empty = NO_PARAMETERS
        metric = refer(KernelMetric(number, _NO_KERNELS, traits, DEFAULT_P, empty, 0, empty))
        to_point(metric, first, width)
        to_point(metric, second, width)
        return float(pair(metric, first, second, width) + total(zeros))

    @inline
    def in_one_vector(x: Vector, y: Vector, width: int) -> float:
        first = view(stack_buffer(LANES), (LANES,), np.float64)
        second = view(stack_buffer(LANES), (LANES,), np.float64)
        store(first, 0, x)
        store(second, 0, y)
        return measure(first, second, width, (x - y) * 0)

    @inline
    def attempt(x: Array, y: Array, metric: str, p: float) -> float:
        if not (_fit(x, y, traits.required_width) & (as_real(p, "p") == DEFAULT_P)):
            return math.nan
        if x.size <= 4:  # The compiler drops the work on lanes that it knows to be 0.
            return in_one_vector(load_padded(x, 0, 4), load_padded(y, 0, 4), x.size)
        if x.size <= LANES:
            return in_one_vector(load_padded(x, 0, LANES), load_padded(y, 0, LANES), x.size)
        points, zeros = (
            view(stack_buffer(STACK_CELLS), (2, padded(x.size)), np.float64),
            splat(0.0, LANES),
        )
        for column in range(0, x.size, LANES):
            left, right = load_padded(x, column, LANES), load_padded(y, column, LANES)
            store(points, (0, column), left)
            store(points, (1, column), right)
            zeros = multiply_add(left - right, 0, zeros)
        return measure(points[0], points[1], x.size, zeros)

    return attempt


@driver
def _by_addresses(x: Array, y: Array, metric: Any, p: float) -> float:
    measure = refer(as_metric(metric, p))
    if not _fit(x, y, measure.traits.required_width):
        return math.nan
    return measure_pair(measure, refer(describe(x)), refer(describe(y)), 0)


def quick_attempt(x: Any, y: Any, metric: Any) -> Attempt | None:
    """A function of the arguments of `distance`, if these Numba types allow one."""
    if not _are_rows_of(types.Boolean | types.Integer | types.Float, x, y):
        return None
    name = getattr(metric, "literal_value", getattr(metric, "value", metric))  # Or it is omitted.
    if not (name in NUMBERS and _are_rows_of(types.Float, x, y)):
        return _by_addresses
    definition = TABLE[NUMBERS[name]]
    if definition.needs or "p" in definition.parameters or definition.traits.domain != FINITE:
        return _by_addresses
    return _inlined_for(NUMBERS[name])


def _are_rows_of(kinds: Any, *rows: Any) -> bool:
    return all(
        isinstance(row, types.Array) and row.ndim == 1 and isinstance(row.dtype, kinds)
        for row in rows
    )
