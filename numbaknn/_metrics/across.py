"""Reference distances with a pair in each lane, for metrics that are made from one or two sums.

A reference kernel gives each lane a column, so narrow rows waste lanes, and each pair pays for its
own fold, root and division. This form shares those costs. It adds the terms in the same order, so
the bits are the same.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import intrinsic

from numbaknn._metrics.metric import KernelMetric, kernel_named_after
from numbaknn._rows.rows import padded
from numbaknn._runtime.jit import inline
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import stack_buffer, view
from numbaknn._simd.targets import TARGET
from numbaknn._simd.vectors import Vector, first_bits, load, splat, store, total
from numbaknn._simd.widen import LANES

WIDEST = 256  # Beyond this, what a pair costs beside its columns no longer matters.
MOST_LANES = 8
# Eight vectors of partial sums must fit in the registers.
LANES_FOR_TWO_SUMS = MOST_LANES if TARGET.vector_bytes > 32 else MOST_LANES // 2

Sums = tuple[Vector, Vector]  # A metric with one sum repeats it, and the compiler drops the copy.
Terms = Callable[[KernelMetric, int, Vector, Vector], Sums]
Finish = Callable[[KernelMetric, Sums, int], Vector]


@intrinsic
def zero_for_nan(_: Any, vector: Any, tested: Any) -> Any:
    """`vector`, with 0 in the lanes where `tested` is NaN."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_number = builder.fcmp_ordered("ord", values[1], values[1])
        return builder.select(is_number, values[0], values[0].type(None))

    return vector(vector, vector), build


@inline
def _added(left: Sums, right: Sums) -> Sums:
    return left[0] + right[0], left[1] + right[1]


def totals_of(terms: Terms) -> Callable[[KernelMetric, Array, Array, float], tuple[float, float]]:
    """For a reference kernel: a function that sums `terms` over two padded points, once scaled."""

    @inline
    def totals(metric: KernelMetric, x: Array, y: Array, scale: float) -> tuple[float, float]:
        sums = splat(0.0, LANES), splat(0.0, LANES)
        for column in range(0, x.size, LANES):
            left, right = load(x, column, LANES) * scale, load(y, column, LANES) * scale
            sums = _added(sums, terms(metric, column, left, right))
        return total(sums[0]), total(sums[1])

    return totals


def across(terms: Terms, finish: Finish, lanes: int = MOST_LANES) -> Any:
    """Make a kernel that fills a matrix, and tells whether it left any cell as NaN.

    `terms(metric, column, x, y)` gives what a column adds to the sums. `finish(metric, sums,
    width)` gives distances, with NaN for any that needs the care of the reference kernel. The
    kernel may write up to MOST_LANES - 1 cells past the end of each row.
    """
    cells = WIDEST * lanes

    @inline
    def plus_column(sums: Sums, metric: KernelMetric, x: Array, panel: Array, column: int) -> Sums:
        value = splat(x[np.uint64(column)], lanes)
        return _added(sums, terms(metric, column, value, load(panel, column * lanes, lanes)))

    @inline
    def quarter(metric: KernelMetric, x: Array, panel: Array, column: int) -> Sums:
        """The four partial sums that the reference's fold brings together in its first steps."""
        a = b = c = d = splat(0.0, lanes), splat(0.0, lanes)
        while column < x.size:
            a = plus_column(a, metric, x, panel, column)
            if column + 4 < x.size:
                b = plus_column(b, metric, x, panel, column + 4)
                if column + 8 < x.size:
                    c = plus_column(c, metric, x, panel, column + 8)
                    if column + 12 < x.size:
                        d = plus_column(d, metric, x, panel, column + 12)
            column += LANES
        return _added(_added(a, c), _added(b, d))

    @inline
    def folded(metric: KernelMetric, x: Array, panel: Array) -> Sums:
        even = _added(quarter(metric, x, panel, 0), quarter(metric, x, panel, 2))
        return _added(even, _added(quarter(metric, x, panel, 1), quarter(metric, x, panel, 3)))

    def measure(
        metric: KernelMetric,
        xs: int,
        count: int,
        ys: int,
        size: int,
        width: int,
        out: int,
        stride: int,
    ) -> int:
        panel, row_bytes = view(stack_buffer(cells), (cells,), np.float64), 8 * padded(width)
        are_numbers = first_bits(lanes)
        for first in range(0, size, lanes):
            for lane in range(lanes):
                y = view(ys + min(first + lane, size - 1) * row_bytes, (width,), np.float64)
                for column in range(width):
                    panel[np.uint64(column * lanes + lane)] = y[np.uint64(column)]
            for slot in range(count):
                x = view(xs + slot * row_bytes, (width,), np.float64)
                distances = finish(metric, folded(metric, x, panel), width)
                store(view(out + slot * stride, (size,), np.float64), first, distances)
                are_numbers &= distances == distances
        return int(are_numbers != first_bits(lanes))

    return kernel_named_after(terms, measure)
