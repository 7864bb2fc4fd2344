"""The two-loop and one-loop kernels, and the blocks of float64 rows that they are fed.

Each kernel is compiled twice: with `parallel=True`, and serially for when the pool is in use.
"""

import math

import numpy as np
from numba import prange

from numbaknn._matrix.cells import Matrix, write_cell
from numbaknn._metrics.sums import SAFE_SUM, euclidean_gap
from numbaknn._rows.rows import Rows, padded, read_row, slice_rows
from numbaknn._runtime.gate import enter_pool, leave_pool
from numbaknn._runtime.jit import driver, entry_kernel, kernel, parallel_kernel
from numbaknn._runtime.memory import Array, allocate, round_up
from numbaknn._runtime.pointers import refer
from numbaknn._simd.vectors import load, splat, store

_BLOCK_VALUES = 1 << 16  # A block of training rows stays in cache, and Ctrl-C never waits long.
_QUERY_BLOCKS = 8
_SPAN = 32  # Training samples in one vector.
_LONGEST_PLAIN_SUM = 8000  # Terms that can be added one by one within the float64 tolerance.


def two_loop(X: Array, X_train: Array, distances: Array) -> None:
    """One pair at a time."""
    for i in prange(len(X)):
        for j in range(len(X_train)):
            distances[i, j] = euclidean_gap(X[i], X_train[j])


def one_loop(X: Array, X_train: Array, columns: Array, distances: Array) -> None:
    """One test sample against all the training samples at a time."""
    for i in prange(len(X)):
        _distance_row(X[i], X_train, columns, distances[i])


@kernel
def _distance_row(x: Array, X_train: Array, columns: Array, row: Array) -> None:
    """sqrt(((X_train - x) ** 2).sum(axis=1)), vectorised over the training samples."""
    for first in range(0, row.size, _SPAN):
        sums = splat(0.0, _SPAN)
        for column in range(len(columns)):
            gaps = load(columns, (column, first), _SPAN) - x[column]
            sums += gaps * gaps
        store(row, first, sums)
    for j in range(len(X_train)):
        is_safe = SAFE_SUM < row[j] < math.inf
        row[j] = math.sqrt(row[j]) if is_safe else euclidean_gap(x, X_train[j])


_two_loop_parallel, _two_loop_serial = parallel_kernel(two_loop), kernel(two_loop)
_one_loop_parallel, _one_loop_serial = parallel_kernel(one_loop), kernel(one_loop)


@entry_kernel
def run_two_loop(X: Array, X_train: Array, distances: Array) -> None:
    if enter_pool():
        _two_loop_parallel(X, X_train, distances)
        leave_pool()
    else:
        _two_loop_serial(X, X_train, distances)


@entry_kernel
def run_one_loop(X: Array, X_train: Array, columns: Array, distances: Array) -> None:
    for column in range(len(columns)):
        for j in range(len(X_train)):
            columns[column, j] = X_train[j, column]
    if enter_pool():
        _one_loop_parallel(X, X_train, columns, distances)
        leave_pool()
    else:
        _one_loop_serial(X, X_train, columns, distances)


@entry_kernel
def _read_rows(rows: Rows, block: Array) -> None:
    for row in range(rows.size):
        read_row(refer(rows), row, block[row])


@driver
def _block_of(rows: Rows, first: int, most: int) -> Array:
    rows = slice_rows(rows, first, first + most)
    block = allocate((rows.size, padded(rows.width)), np.float64)
    _read_rows(rows, block)
    return block


@entry_kernel
def _write_block(distances: Array, out: Rows, first_query: int, first_row: int, rows: int) -> None:
    for i in range(distances.shape[0]):
        for j in range(rows):
            write_cell(out, first_query + i, first_row + j, distances[i, j])


@driver
def _rows_per_block(width: int) -> int:
    rows = min(_BLOCK_VALUES // padded(width), 512)
    return rows // _SPAN * _SPAN if rows >= _SPAN else rows + 1


@driver
def fill_by_loops(matrix: Matrix, by_rows: bool) -> None:
    """Run the one-loop kernel if `by_rows` and its sums are accurate, else the two-loop kernel."""
    width, step = matrix.train.width, _rows_per_block(matrix.train.width)
    for first_query in range(0, matrix.queries.size, _QUERY_BLOCKS * step):
        X = _block_of(matrix.queries, first_query, _QUERY_BLOCKS * step)
        for first_row in range(0, matrix.train.size, step):
            X_train = _block_of(matrix.train, first_row, step)
            span = round_up(len(X_train), _SPAN)
            distances = allocate((len(X), span), np.float64)
            if by_rows and width <= _LONGEST_PLAIN_SUM:
                run_one_loop(X, X_train, np.zeros((width, span)), distances)
            else:
                run_two_loop(X, X_train, distances)
            _write_block(distances, matrix.out, first_query, first_row, len(X_train))
