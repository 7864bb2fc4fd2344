"""Hamming's distance with a pair in each lane, for rows of category codes, which are not bits."""

from typing import Any

from numba.extending import intrinsic

from numbaknn._metrics.across import Sums, across
from numbaknn._metrics.metric import KernelMetric
from numbaknn._runtime.jit import inline
from numbaknn._simd.vectors import Vector


@intrinsic
def _ones_where_unequal(_: Any, x: Any, y: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = values[0].type
        return builder.select(builder.fcmp_ordered("==", *values), lanes(None), lanes(1.0))

    return x(x, x), build


@inline
def _unequal(metric: KernelMetric, column: int, x: Vector, y: Vector) -> Sums:
    ones = _ones_where_unequal(x, y)
    return ones, ones


@inline
def _share(metric: KernelMetric, sums: Sums, width: int) -> Vector:
    return sums[0] / float(width)


hamming_across = across(_unequal, _share)
