"""Copy some of a table's rows into a table of their own."""

from typing import NamedTuple

import numpy as np

from numbaknn._rows.rows import PACKED, Rows, prefetch_row, rows_ahead
from numbaknn._runtime.jit import driver, formula, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import CACHE_LINE, Array, address_of, allocate, ceil_div
from numbaknn._runtime.pointers import peek, view
from numbaknn._simd.vectors import load, store

_ROWS_PER_ITEM = 1024


class _Job(NamedTuple):
    rows: Rows
    picked: Array
    copies: Array


@formula
def stored_bytes(rows: Rows) -> int:
    """The size of one row, dense or packed."""
    return ceil_div(rows.width, 8) if rows.storage == PACKED else rows.width * rows.itemsize


@kernel
def _copy_rows(job: _Job, item: int, worker: int) -> int:
    rows, picked, size = job.rows, job.picked, job.copies.shape[1]
    whole = size & -CACHE_LINE if rows.column_stride == rows.itemsize else 0
    for place in range(item * _ROWS_PER_ITEM, min((item + 1) * _ROWS_PER_ITEM, picked.size)):
        prefetch_row(rows, picked[min(place + rows_ahead(rows), picked.size - 1)])
        source, copy = rows.address + picked[place] * rows.row_stride, job.copies[place]
        for byte in range(0, whole, CACHE_LINE):
            store(copy, byte, load(view(source, (size,), np.uint8), byte, CACHE_LINE))
        source += whole
        for value in range(whole, size, rows.itemsize):
            for byte in range(rows.itemsize):
                copy[value + byte] = peek(source + byte, np.uint8)
            source += rows.column_stride
    return 0


@driver
def gather_rows(rows: Rows, picked: Array) -> tuple[Rows, Array]:
    """The picked rows of a dense or packed table, and the array that holds them."""
    size = stored_bytes(rows)
    copies, cycles = allocate((picked.size, size), np.uint8), picked.size * (50.0 + size / 2)
    work = Work(ceil_div(picked.size, _ROWS_PER_ITEM), threads_for(cycles), cycles, 0)
    run(_copy_rows, _Job(rows, picked, copies), work, None)
    return Rows(address_of(copies), picked.size, rows.width, size, rows.itemsize, *rows[5:]), copies
