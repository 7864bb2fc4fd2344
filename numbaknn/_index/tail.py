"""The newest dense rows of an index, which wait unprepared until there are enough for a segment."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, typeof

from numbaknn._index.tables import Table
from numbaknn._metrics.metric import KernelMetric, read_point
from numbaknn._rows.dense import describe
from numbaknn._rows.rows import Rows, padded
from numbaknn._runtime.jit import entry_kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import refer
from numbaknn._runtime.records import Records, entry_point

# Each query measures all of the tail, so it is small.
MOST_BYTES, MOST_ROWS = 1 << 19, 512
_LEAST_ROWS = 16


class _Checker(NamedTuple):
    metric: KernelMetric
    rows: Rows
    point: Array


@entry_kernel
def _are_good(checkers: Records[_Checker], start: int, stop: int) -> bool:
    checker, good = refer(checkers[0]), True
    for row in range(start, stop):
        good &= read_point(checker.metric, checker.rows, row, checker.point)
    return good


class Tail:
    """A buffer that fills from the front. Searches read only rows that will not change again."""

    def __init__(self, metric: KernelMetric, rows: Array) -> None:
        self.rows, self.dtype = rows, rows.dtype
        checker = _Checker(metric, describe(rows), np.empty(padded(rows.shape[1])))
        self._checkers = Records([checker], rows)
        self._are_good = entry_point(_are_good, typeof(self._checkers), int64, int64)

    def write(self, rows: Any, start: int) -> int:
        """Write good rows of the tail's own type at `start`, if they fit. Count them."""
        if type(rows) is not np.ndarray or rows.dtype != self.dtype or not 0 < rows.ndim <= 2:
            return 0
        (room, width), stop = self.rows.shape, start + (len(rows) if rows.ndim == 2 else 1)
        if stop > room or rows.shape[-1] != width:
            return 0
        self.rows[start:stop] = rows
        return stop - start if self._are_good(self._checkers, start, stop) else 0


def tail_for(metric: KernelMetric, rows: Table) -> Tail | None:
    """A new tail that starts with some checked rows, unless they are many or not dense."""
    if not isinstance(rows, np.ndarray):
        return None
    room = max(_LEAST_ROWS, min(MOST_BYTES // (rows.shape[1] * rows.itemsize), MOST_ROWS))
    if len(rows) >= room:
        return None
    buffer = np.empty((room, rows.shape[1]), rows.dtype.newbyteorder("="))
    buffer[: len(rows)] = rows
    return Tail(metric, buffer)
