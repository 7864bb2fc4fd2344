"""Correlation distance: the cosine distance between rows that have their own means subtracted."""

from numbaknn._metrics.cosine import normalise
from numbaknn._metrics.metric import KernelMetric, transform
from numbaknn._metrics.sums import RESCALE
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import absolute, larger, largest, load, splat, store, total
from numbaknn._simd.widen import LANES


@transform
def to_centred_unit_length(metric: KernelMetric, row: Array, width: int) -> None:
    """Subtracting the first value first makes a constant row exactly zero, and removes offsets."""
    tops = sums = splat(0.0, LANES)
    for column in range(0, row.size, LANES):
        tops = larger(tops, absolute(load(row, column, LANES)))
    top = largest(tops)
    scale = 1 / RESCALE if top > 2.0**500 else RESCALE if top < 2.0**-500 else 1.0
    first = row[0] * scale
    for column in range(width, row.size):
        row[column] = row[0]  # So that the padding adds nothing to the sum.
    for column in range(0, row.size, LANES):
        sums += load(row, column, LANES) * scale - first
    mean = total(sums) / width
    for column in range(0, row.size, LANES):
        store(row, column, load(row, column, LANES) * scale - first - mean)
    for column in range(width, row.size):
        row[column] = 0
    normalise(row)
