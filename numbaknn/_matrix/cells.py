"""A matrix to be filled, and how its cells are written."""

from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import Metric
from numbaknn._rows.rows import Rows
from numbaknn._runtime.jit import inline
from numbaknn._runtime.pointers import poke


class Matrix(NamedTuple):
    """One matrix. `out` is float32 or float64, in any layout."""

    metric: Metric
    queries: Rows
    train: Rows
    out: Rows


@inline
def cell_address(out: Rows, query: int, row: int) -> int:
    return out.address + query * out.row_stride + row * out.column_stride


@inline
def write_cell(out: Rows, query: int, row: int, value: float) -> None:
    if out.itemsize == 4:
        poke(cell_address(out, query, row), np.float32(value))
    else:
        poke(cell_address(out, query, row), np.float64(value))
