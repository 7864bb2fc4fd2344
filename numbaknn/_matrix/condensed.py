"""The distances within one set, as the cells above the diagonal, row after row."""

from typing import NamedTuple

import numpy as np

from numbaknn._matrix.cells import Matrix, cell_address, condensed_row, write_cell
from numbaknn._matrix.direct import fill_on_stack
from numbaknn._matrix.fill import fill_matrix
from numbaknn._matrix.mirror import staircase_step
from numbaknn._matrix.plan import plan_matrix, tiles_pay
from numbaknn._matrix.tiled import condense_by_tiles
from numbaknn._metrics.metric import KernelMetric
from numbaknn._rows.dense import describe
from numbaknn._rows.rows import DENSE, Rows, slice_rows
from numbaknn._runtime.jit import driver, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, keep_alive
from numbaknn._runtime.pointers import peek, refer
from numbaknn._runtime.progress import Bar, expect

_BAND_BYTES = 1 << 24
SMALL_BAND = 16  # The rows in each band of `condense_on_stack`.


class _Copy(NamedTuple):
    band: Rows
    first_query: int
    out: Rows
    size: int  # Of the set, whose last rows are the band's columns.


@kernel
def _copy_row(job: _Copy, item: int, worker: int) -> int:
    band, query = job.band, job.first_query + item
    out, skipped = condensed_row(slice_rows(job.out, 0, 1), job.size, query), job.size - band.width
    for row in range(query + 1, job.size):
        source = cell_address(band, item, row - skipped)
        if out.itemsize == 4:
            write_cell(out, 0, row, peek(source, np.float32))
        else:
            write_cell(out, 0, row, peek(source, np.float64))
    return 0


@inline
def condense_on_stack(metric: KernelMetric, rows: Rows, band: Rows, out: Rows) -> bool:
    """As `fill_on_stack`, by way of a band of SMALL_BAND rows of the square matrix."""
    for first in range(0, rows.size, SMALL_BAND):
        queries = slice_rows(rows, first, first + SMALL_BAND)
        later = slice_rows(rows, first, rows.size)
        cells = Rows(band.address, queries.size, later.size, *band[3:])
        if not fill_on_stack(Matrix(metric, queries, later, cells)):
            return False
        job = refer(_Copy(cells, first, out, rows.size))
        for item in range(queries.size):
            _copy_row(job, item, 0)
    return True


@driver
def _condense_by_bands(
    metric: KernelMetric, rows: Rows, out: Array, budget: int, bar: Bar, is_sparse: bool | None
) -> None:
    """Take whatever kernel `fill_matrix` chooses. The steps, and so the bits, ignore the budget."""
    step = staircase_step(rows.size)
    height = max(1, min(step, min(budget // 2, _BAND_BYTES) // (out.itemsize * rows.size)))
    cells = allocate((height * rows.size,), out.dtype)
    for start in range(0, rows.size, step):
        expect(bar, min(step, rows.size - start) * (rows.size - start))
    for start in range(0, rows.size, step):
        later = slice_rows(rows, start, rows.size)
        for first in range(start, min(start + step, rows.size), height):
            queries = slice_rows(rows, first, min(first + height, start + step))
            band = describe(cells[: queries.size * later.size].reshape(queries.size, later.size))
            fill_matrix(
                Matrix(metric, queries, later, band), rows, False, budget // 2, bar, is_sparse
            )
            cycles = 2.0 * queries.size * later.size
            work = Work(queries.size, threads_for(cycles), cycles, 0)
            run(_copy_row, _Copy(band, first, describe(out), rows.size), work, None)
    keep_alive(cells)


@driver
def fill_condensed(
    metric: KernelMetric, rows: Rows, out: Array, budget: int, bar: Bar, is_sparse: bool | None
) -> None:
    """Fill a 1-D `out`. The rows' values have been checked."""
    if rows.storage == DENSE and tiles_pay(metric, rows, rows):
        expect(bar, rows.size * rows.size)
        plan = plan_matrix(metric, rows, rows, out.itemsize == 4, False)
        condense_by_tiles(Matrix(metric, rows, rows, describe(out)), plan, budget, bar)
    elif rows.size > 1:
        _condense_by_bands(metric, rows, out, budget, bar, is_sparse)
