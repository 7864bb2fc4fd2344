"""Move a linear embedding's origin among the rows.

An embedding's error follows the size of what it maps. From an origin among the rows, that is their
spread, and no longer their offset.
"""

import numpy as np

from numbaknn._metrics.metric import KernelMetric, read_point
from numbaknn._rows.rows import Rows, padded
from numbaknn._runtime.jit import driver, entry_kernel
from numbaknn._runtime.memory import Array, allocate, read_only
from numbaknn._runtime.pointers import refer

_FARTHEST = 2.0**900  # Subtracting less than this from a finite value cannot overflow.


@entry_kernel
def _find_medians(metric: KernelMetric, rows: Rows, points: Array, medians: Array) -> None:
    """Of three rows, so that one outlier does not matter."""
    for place in range(3):
        read_point(refer(metric), refer(rows), rows.size * (place + 1) // 4, points[place])
    for column in range(medians.size):
        a, b, c = points[0, column], points[1, column], points[2, column]
        median = max(min(a, b), min(max(a, b), c))
        medians[column] = median if abs(median) < _FARTHEST else 0.0


@driver
def with_origin_among(metric: KernelMetric, rows: Rows) -> KernelMetric:
    """The same distances. Coordinates compare only with others from the same origin."""
    if not metric.traits.embeds_linearly or rows.size == 0:
        return metric
    origin = allocate((padded(rows.width),), np.float64)
    _find_medians(metric, rows, allocate((3, origin.size), np.float64), origin)
    number, kernels, traits, p, parameters, function, _ = metric
    return KernelMetric(number, kernels, traits, p, parameters, function, read_only(origin))
