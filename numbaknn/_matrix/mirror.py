"""Copy cells of a symmetric matrix from above the diagonal to below it."""

import numpy as np

from numbaknn._matrix.cells import Matrix, cell_address
from numbaknn._matrix.direct import fill_directly
from numbaknn._rows.rows import Rows, slice_rows
from numbaknn._runtime.jit import driver, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import ceil_div, prefetch_span
from numbaknn._runtime.pointers import peek, poke
from numbaknn._runtime.progress import Bar
from numbaknn._simd.transpose import GROUP, transpose_group

_STEPS = 16  # A staircase of this many steps covers a triangle, with 6% to spare.
_LEAST_STEP = 64


@inline
def prefetch_mirror(out: Rows, queries: range, rows: range) -> None:
    """A block's mirror image is in short pieces far apart, which no CPU would fetch ahead."""
    for row in rows:
        prefetch_span(cell_address(out, row, queries.start), len(queries) * out.itemsize)


@inline
def _mirror_cells(out: Rows, queries: range, rows: range) -> None:
    for row in rows:
        for query in range(queries.start, min(queries.stop, row)):
            source, target = cell_address(out, query, row), cell_address(out, row, query)
            if out.itemsize == 4:
                poke(target, peek(source, np.int32))
            else:
                poke(target, peek(source, np.int64))


@kernel
def mirror_block(out: Rows, queries: range, rows: range) -> None:
    """Copy the cells of a block that are above the diagonal."""
    for row in range(rows.start, rows.stop, GROUP):
        for query in range(queries.start, queries.stop, GROUP):
            is_whole = query + GROUP <= min(queries.stop, row) and row + GROUP <= rows.stop
            if is_whole and out.column_stride == out.itemsize:
                source, target = cell_address(out, query, row), cell_address(out, row, query)
                transpose_group(source, target, out.row_stride, out.itemsize)
            else:
                _mirror_cells(
                    out,
                    range(query, min(query + GROUP, queries.stop)),
                    range(row, min(row + GROUP, rows.stop)),
                )


@kernel
def _mirror_columns(out: Rows, item: int, worker: int) -> int:
    stop = out.size - item * GROUP  # The longest go first.
    mirror_block(out, range(stop), range(max(0, stop - GROUP), stop))
    return 0


@driver
def staircase_step(size: int) -> int:
    """The rows in each step of a staircase that covers the upper triangle."""
    return max(_LEAST_STEP, ceil_div(size, _STEPS))


@driver
def suits_mirror(matrix: Matrix) -> bool:
    """A user's metric need not be symmetric."""
    is_large = matrix.train.size >= 4 * _LEAST_STEP
    return is_large and matrix.queries == matrix.train and not matrix.metric.function


@driver
def fill_half_and_mirror(matrix: Matrix, budget: int, bar: Bar) -> None:
    """Give reference distances to a staircase of cells. The rows' values have been checked."""
    rows, out, step = matrix.train, matrix.out, staircase_step(matrix.train.size)
    for start in range(0, rows.size, step):
        queries, later = slice_rows(rows, start, start + step), slice_rows(rows, start, rows.size)
        corner = out.address + start * (out.row_stride + out.column_stride)
        cells = Rows(corner, queries.size, later.size, *out[3:])
        fill_directly(Matrix(matrix.metric, queries, later, cells), budget, bar)
    cycles = float(rows.size) * rows.size
    run(
        _mirror_columns, out, Work(ceil_div(rows.size, GROUP), threads_for(cycles), cycles, 0), None
    )
