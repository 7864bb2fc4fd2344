"""Find values that are outside a domain, or not exact in float64, and name them."""

from typing import NamedTuple

import numpy as np

from numbaknn._rows.domains import FINITE, NOT_NEGATIVE, is_in_domain, read_row_in
from numbaknn._rows.rows import (
    DENSE,
    SPARSE,
    Rows,
    column_of,
    first_entry,
    padded,
    read_entries,
    slice_rows,
)
from numbaknn._runtime.errors import InputError, NonFiniteError
from numbaknn._runtime.jit import driver, entry_kernel, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div
from numbaknn._runtime.pointers import refer, stack_buffer, view
from numbaknn._simd.widen import FLOAT16, FLOAT64, LANES

_VALUES_PER_CHECK = 1 << 26  # Python gets to see Ctrl-C between checks.
_VALUES_PER_ITEM = 1 << 16
_ENTRIES_AT_ONCE = 512


@entry_kernel
def _first_bad_cell(rows: Rows, domain: int, buffer: Array) -> tuple[int, int]:
    """The row and column of the first value that is not good, or -1 for both."""
    whole = refer(rows)
    for row in range(rows.size):
        if not read_row_in(domain, whole, row, buffer):
            layout = rows.column_stride, 0, rows.kind, rows.itemsize, rows.swapped, DENSE, 0, 0
            cells = refer(Rows(rows.address + row * rows.row_stride, rows.width, 1, *layout))
            for column in range(rows.width):
                if not read_row_in(domain, cells, column, buffer):
                    return row, column
    return -1, -1


@inline
def _are_good_entries(rows: Rows, domain: int, first: int, count: int, buffer: Array) -> bool:
    return is_in_domain(domain, rows, read_entries(rows, first, count, buffer), buffer, count)


@entry_kernel
def _first_bad_entry(rows: Rows, domain: int) -> tuple[int, int]:
    """As `_first_bad_cell`, in a time that follows the entries of sparse rows."""
    buffer = view(stack_buffer(_ENTRIES_AT_ONCE), (_ENTRIES_AT_ONCE,), np.float64)
    table, stop, row = refer(rows), first_entry(refer(rows), rows.size), 0
    for first in range(first_entry(table, 0), stop, _ENTRIES_AT_ONCE):
        if not _are_good_entries(table, domain, first, min(_ENTRIES_AT_ONCE, stop - first), buffer):
            for entry in range(first, stop):
                if not _are_good_entries(table, domain, entry, 1, buffer):
                    while first_entry(table, row + 1) <= entry:
                        row += 1
                    return row, column_of(table, entry)
    return -1, -1


class _Check(NamedTuple):
    rows: Rows
    domain: int
    step: int
    buffers: Array


@kernel
def _check_item(job: _Check, item: int, worker: int) -> int:
    good = True
    for row in range(item * job.step, min((item + 1) * job.step, job.rows.size)):
        good &= read_row_in(job.domain, job.rows, row, job.buffers[worker])
    return int(not good)


@driver
def _pass_on_threads(rows: Rows, domain: int) -> bool:
    """Whether all values are good, by a quick look that is worth taking only at many."""
    cycles, length = rows.size * (10 + rows.width / 2), padded(rows.width)
    workers = min(threads_for(cycles / 4), _VALUES_PER_ITEM // length)
    if workers < 2:
        return False
    job = _Check(
        rows, domain, _VALUES_PER_ITEM // length, allocate((workers, length + LANES), np.float64)
    )
    return run(_check_item, job, Work(ceil_div(rows.size, job.step), workers, cycles, 0), None)


@driver
def _locate_bad_value(rows: Rows, domain: int) -> tuple[int, int]:
    if rows.storage == SPARSE:
        return _first_bad_entry(rows, domain)
    if not _pass_on_threads(rows, domain):
        buffer = allocate((padded(rows.width),), np.float64)
        step = max(1, _VALUES_PER_CHECK // rows.width)
        for start in range(0, rows.size, step):
            row, column = _first_bad_cell(slice_rows(rows, start, start + step), domain, buffer)
            if row >= 0:
                return start + row, column
    return -1, -1


@driver
def _check_finite(rows: Rows, name: str, domain: int) -> None:
    is_float = FLOAT16 <= rows.kind <= FLOAT64
    if not is_float and rows.itemsize < 8:
        return
    row, column = _locate_bad_value(rows, domain)
    if row >= 0 and is_float:
        raise NonFiniteError(name, row, column)
    if row >= 0:
        message = "{} holds an integer that float64 cannot hold exactly at row {}, column {}"
        raise InputError(message, name, row, column)


@driver
def check_values(rows: Rows, name: str, domain: int = FINITE) -> None:
    """Raise an error that names the first value which is not in a metric's domain, or not exact."""
    _check_finite(rows, name, FINITE if domain == NOT_NEGATIVE else domain)
    if domain == NOT_NEGATIVE:
        row, column = _locate_bad_value(rows, domain)
        if row >= 0:
            message = "{} holds a negative value at row {}, column {}, and this metric takes none"
            raise InputError(message, name, row, column)


@driver
def refuse_values(queries: Rows, train: Rows, domain: int = FINITE) -> None:
    """Raise the error for a fault that a task has reported."""
    check_values(queries, "X", domain)
    check_values(train, "X_train", domain)
    raise InputError("metric raised an error or returned NaN for a pair of rows")
