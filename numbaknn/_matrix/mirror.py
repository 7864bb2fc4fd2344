"""Copy cells of a symmetric matrix from above the diagonal to below it."""

import numpy as np

from numbaknn._matrix.cells import cell_address
from numbaknn._rows.rows import Rows
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import prefetch_span
from numbaknn._runtime.pointers import peek, poke
from numbaknn._simd.transpose import GROUP, transpose_group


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
