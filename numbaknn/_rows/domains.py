"""The values that a metric takes. No metric takes infinity, or an integer that is not exact."""

import math

from numbaknn._rows.rows import Rows, padded, read_row
from numbaknn._runtime.jit import inline
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import absolute, load
from numbaknn._simd.widen import FLOAT16, FLOAT64, LANES

FINITE, FINITE_OR_NAN, NOT_NEGATIVE = range(3)


@inline
def is_in_domain(domain: int, rows: Rows, are_finite: bool, values: Array, count: int) -> bool:
    """Whether `count` values, which were just read from `rows` and padded, are all good."""
    outside = 0
    if domain == NOT_NEGATIVE:
        for column in range(0, padded(count), LANES):
            outside |= load(values, column, LANES) < 0.0
    elif domain == FINITE_OR_NAN and not are_finite and FLOAT16 <= rows.kind <= FLOAT64:
        for column in range(0, padded(count), LANES):
            outside |= absolute(load(values, column, LANES)) == math.inf
        return outside == 0
    return are_finite and outside == 0


@inline
def read_row_in(domain: int, rows: Rows, row: int, out: Array) -> bool:
    """As `read_row`, but False for a value that is not in the domain."""
    return is_in_domain(domain, rows, read_row(rows, row, out), out, rows.width)
