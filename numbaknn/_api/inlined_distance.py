"""`distance` inside a user's loop, where its checks and look-ups would cost more than measuring.

Given a literal name, the metric's own functions are compiled for the caller's arrays, so the bits
are those of every other path. NaN stands for "take the long way", which then gives the distance or
names the fault.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import types

from numbaknn._api.metrics import as_metric
from numbaknn._api.scalars import as_real
from numbaknn._matrix.pair import STACK_CELLS, measure_pair
from numbaknn._metrics.metric import NO_PARAMETERS, Kernels, Metric
from numbaknn._metrics.table import DEFAULT_P, NUMBERS, TABLE
from numbaknn._rows.dense import describe
from numbaknn._rows.domains import FINITE
from numbaknn._rows.rows import padded, read_row
from numbaknn._runtime.indirect import call_unchecked
from numbaknn._runtime.jit import driver, inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, refer, stack_buffer, view
from numbaknn._simd.vectors import load, multiply_add, total
from numbaknn._simd.widen import FLOAT64, LANES, widen

_NARROW = 4

Attempt = Callable[[Array, Array, Any, float], float]


@inline
def _fit(x: Array, y: Array, required_width: int) -> bool:
    return 0 < x.size == y.size == (required_width or x.size) <= STACK_CELLS // 2


@inline
def _are_contiguous(x: Array, y: Array) -> bool:
    return bool((x.strides[0] == x.itemsize) & (y.strides[0] == y.itemsize))


@inline
def _read(row: Array, point: Array) -> bool:
    """False for an integer that is not exact. Floats are left to `_are_finite`, which is faster."""
    kind = describe(row).kind
    return bool(widen(kind, address_in(row), row.size, address_in(point))) or kind <= FLOAT64


@inline
def _are_finite(first: Array, second: Array) -> bool:
    zeros = (load(first, 0, LANES) - load(second, 0, LANES)) * 0
    for column in range(LANES, first.size, LANES):
        zeros = multiply_add(load(first, column, LANES) - load(second, column, LANES), 0, zeros)
    return bool(total(zeros) == 0)


@inline
def _keep_values(metric: Metric, row: Array, width: int) -> None:
    pass


def _attempt_for(number: int) -> Attempt:
    definition = TABLE[number]
    traits, pair = definition.traits, definition.reference.inlined
    to_point = definition.transform.inlined if definition.transform else _keep_values

    @inline
    def measure(first: Array, second: Array, width: int) -> float:
        if not _are_finite(first, second):
            return math.nan
        metric = refer(Metric(number, Kernels(0, 0, 0, 0), traits, DEFAULT_P, NO_PARAMETERS, 0))
        to_point(metric, first, width)
        to_point(metric, second, width)
        return float(pair(metric, first, second, width))

    @inline
    def in_one_vector(x: Array, y: Array) -> float:
        first = view(stack_buffer(LANES), (LANES,), np.float64)
        second = view(stack_buffer(LANES), (LANES,), np.float64)
        return measure(first, second, x.size) if _read(x, first) & _read(y, second) else math.nan

    def at_any_width(x: Array, y: Array) -> float:
        first, second = view(stack_buffer(STACK_CELLS), (2, padded(x.size)), np.float64)
        if not _are_contiguous(x, y):
            good = read_row(refer(describe(x)), 0, first) & read_row(refer(describe(y)), 0, second)
        elif x.size <= LANES:
            return in_one_vector(x, y)
        else:
            good = _read(x, first) & _read(y, second)
        return measure(first, second, x.size) if good else math.nan

    at_any_width.__qualname__ = f"{definition.name}_at_any_width"
    # With more branches in the caller, Numba would go on counting references to the two rows.
    called = kernel(at_any_width)

    def attempt(x: Array, y: Array, metric: str, p: float) -> float:
        if not (_fit(x, y, traits.required_width) & (as_real(p, "p") == DEFAULT_P)):
            return math.nan
        if (x.size <= _NARROW) & _are_contiguous(x, y):  # The compiler drops the other lanes.
            return in_one_vector(x, y)
        return float(call_unchecked(called, (x, y)))

    return inline(attempt)


# A cached caller finds its kernel by name, so all are made on import.
_ATTEMPTS = {
    number: _attempt_for(number)
    for number, row in enumerate(TABLE)
    if not (row.needs or "p" in row.parameters) and row.traits.domain == FINITE
}


@driver
def _by_addresses(x: Array, y: Array, metric: Any, p: float) -> float:
    measure = refer(as_metric(metric, p))
    if not _fit(x, y, measure.traits.required_width):
        return math.nan
    return measure_pair(measure, refer(describe(x)), refer(describe(y)), 0)


def quick_attempt(x: Any, y: Any, metric: Any) -> Attempt | None:
    """A function of the arguments of `distance`, if these Numba types allow one."""
    if not all(map(_is_plain_row, (x, y))):
        return None
    name = getattr(metric, "literal_value", getattr(metric, "value", metric))  # Or it is omitted.
    return _ATTEMPTS.get(NUMBERS.get(name, -1), _by_addresses)


def _is_plain_row(row: Any) -> bool:
    is_real = isinstance(getattr(row, "dtype", None), types.Boolean | types.Integer | types.Float)
    return isinstance(row, types.Array) and is_real and row.ndim == 1
