"""Turn any of SciPy's sparse formats into rows.

SciPy's own conversions trust the indices, so those are checked first.
"""

from typing import Any

import numpy as np

from numbaknn._api.cells import Origin, as_reals
from numbaknn._rows.canonical import MALFORMED, canonical, check_structure
from numbaknn._rows.sparse import SparseRows
from numbaknn._runtime.errors import InputError


def is_sparse(data: Any) -> bool:
    return hasattr(type(data), "tocsr") or isinstance(data, SparseRows)


def as_sparse(matrix: Any, name: str) -> SparseRows:
    """Rows with the very values of `matrix.toarray()`. The matrix is left as it is."""
    if isinstance(matrix, SparseRows):
        return canonical(matrix, name)
    if len(matrix.shape) > 2:
        raise InputError("{} must be 2-D, with one sample a row, not {}-D", name, len(matrix.shape))
    if matrix.format == "coo":
        return canonical(_from_coordinates(matrix, name), name)
    if matrix.format != "csr":
        _check_before_converting(matrix, name)
        matrix = matrix.tocsr()
    data = as_reals(matrix.data, Origin(name))
    return canonical(SparseRows(data, matrix.indices, matrix.indptr, matrix.shape), name)


def _from_coordinates(matrix: Any, name: str) -> SparseRows:
    """`tocsr` would add a cell's repeated values in another order than `toarray` does."""
    size, rows = matrix.shape[0] if len(matrix.shape) == 2 else 1, matrix.row
    if not len(rows) == len(matrix.col) == len(matrix.data):
        raise InputError(MALFORMED, name, "data, row and col differ in length")
    if len(rows) and not 0 <= rows.min() <= rows.max() < size:
        raise InputError(MALFORMED, name, "row holds a value outside its shape")
    order = np.argsort(rows, kind="stable")
    indptr = np.searchsorted(rows[order], np.arange(size + 1))
    data = as_reals(matrix.data, Origin(name))
    return SparseRows(data[order], matrix.col[order], indptr, matrix.shape)


def _check_before_converting(matrix: Any, name: str) -> None:
    if matrix.format in ("csc", "bsr"):
        is_blocked = matrix.format == "bsr"
        shape = (
            np.floor_divide(matrix.shape, matrix.blocksize) if is_blocked else matrix.shape[::-1]
        )
        unread = np.empty(len(matrix.data), bool)
        check_structure(SparseRows(unread, matrix.indices, matrix.indptr, shape), name)
    elif matrix.format == "lil":
        lengths = list(map(len, matrix.rows))
        if len(lengths) != matrix.shape[0] or lengths != list(map(len, matrix.data)):
            raise InputError(MALFORMED, name, "rows and data differ in length")
    elif matrix.format == "dia" and len(matrix.offsets) != len(matrix.data):
        raise InputError(MALFORMED, name, "offsets and data differ in length")
