"""Rows that store only their nonzero columns, in the three arrays of the CSR format."""

import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numba.core import types

from numbaknn._rows.container import Container, compile_container, with_parts
from numbaknn._rows.dense import LAYOUTS, describe
from numbaknn._rows.rows import SPARSE, Rows
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import twin
from numbaknn._runtime.memory import Array, address_of

_NOT_CSR = (
    "data, indices and indptr must be 1-D arrays, of real numbers and of integers (int32 or int64 "
    "inside @njit), and shape must be (rows, width), or (width,) for one row"
)


class SparseRows(Container):
    """The arrays of a CSR matrix, for `@njit` code, which cannot take SciPy's own classes.

    Row r has the values `data[indptr[r]:indptr[r + 1]]`, in the columns that `indices` gives.
    They may be in any order, and the values of a repeated column add up.
    """

    def __init__(self, data: Any, indices: Any, indptr: Any, shape: Sequence[int]) -> None:
        self.parts = _as_parts(data, indices, indptr, shape)

    data = property(lambda self: self.parts[0])
    indices = property(lambda self: self.parts[1])
    indptr = property(lambda self: self.parts[2])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts[3]

    def describe(self) -> Rows:
        data, indices, indptr, shape = self.parts
        values, size = describe(data), len(indptr) - 1
        layout = indptr.itemsize, indices.itemsize, values.kind, values.itemsize, 0, SPARSE
        return Rows(
            address_of(indptr), size, shape[-1], *layout, values.address, address_of(indices)
        )

    def between(self, start: int, stop: int) -> Self:
        data, indices, indptr, shape = self.parts
        if stop >= len(indptr):
            raise InputError("these sparse rows are malformed: indptr is too short for their shape")
        entries, offsets = slice(indptr[start], indptr[stop]), indptr[start : stop + 1].copy()
        offsets -= indptr[start]
        return with_parts(
            self, (data[entries], indices[entries], offsets, (stop - start, shape[1]))
        )

    def as_table(self) -> Self:
        data, indices, indptr, shape = self.parts
        return with_parts(self, (data, indices, indptr, (len(indptr) - 1, shape[-1])))

    def copy(self) -> Self:
        data, indices, indptr, shape = self.parts
        stop = indptr[-1] if len(indptr) else 0
        return with_parts(self, (data[:stop].copy(), indices[:stop].copy(), indptr.copy(), shape))

    def __getitem__(self, rows: Any) -> Self:
        """One row by its number, or some rows."""
        if self.ndim == 2 and isinstance(rows, int | np.integer) and not isinstance(rows, bool):
            row = range(len(self))[rows]
            return with_parts(self, (*self.between(row, row + 1).parts[:3], self.shape[1:]))
        return super().__getitem__(rows)

    def take(self, numbers: Array) -> Self:
        starts, counts = self.indptr[numbers], np.diff(self.indptr)[numbers]
        indptr = _offsets(counts)
        entries = np.arange(indptr[-1]) + np.repeat(starts - indptr[:-1], counts)
        shape = len(counts), self.shape[1]
        return with_parts(self, (self.data[entries], self.indices[entries], indptr, shape))

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        data = np.concatenate([table.data[: table.indptr[-1]] for table in tables])
        indices = np.concatenate([table.indices[: table.indptr[-1]] for table in tables])
        counts = np.concatenate([np.diff(table.indptr) for table in tables])
        return cls(data, indices, _offsets(counts), (len(counts), tables[0].shape[1]))

    @classmethod
    def from_dense(cls, table: Array) -> Self:
        rows, columns = np.nonzero(table)
        indptr = _offsets(np.bincount(rows, minlength=len(table)))
        return cls(table[rows, columns], columns, indptr, table.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.data.dtype)


def _offsets(counts: Array) -> Array:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def _as_parts(data: Any, indices: Any, indptr: Any, shape: Any) -> tuple[Any, ...]:
    """Contiguous arrays, in types that Numba compiles."""
    data, *integers = arrays = [np.asarray(array) for array in (data, indices, indptr)]
    are_integers = all(array.dtype.kind in "iu" or array.size == 0 for array in integers)
    are_flat = all(array.ndim == 1 for array in arrays) and len(shape) in (1, 2)
    if not (are_flat and are_integers and data.dtype in LAYOUTS):
        raise TypeError(_NOT_CSR)
    dtypes = [np.float32 if data.dtype.char == "e" else data.dtype.newbyteorder("=")]
    dtypes += [np.int32 if np.can_cast(array.dtype, np.int32) else np.int64 for array in integers]
    return *map(np.ascontiguousarray, arrays, dtypes), tuple(map(operator.index, shape))


@twin(_as_parts)
def _as_parts_compiled(data: Any, indices: Any, indptr: Any, shape: Any) -> Any:
    arrays, shape = (data, indices, indptr), types.unliteral(shape)
    if not (
        all(isinstance(array, types.Array) and array.ndim == 1 for array in arrays)
        and isinstance(data.dtype, types.Boolean | types.Integer | types.Float)
        and {indices.dtype, indptr.dtype} <= {types.int32, types.int64}
        and shape in (types.UniTuple(types.int64, 1), types.UniTuple(types.int64, 2))
    ):
        raise TypeError(_NOT_CSR)
    whole = np.ascontiguousarray
    return lambda data, indices, indptr, shape: (whole(data), whole(indices), whole(indptr), shape)


def _constructor(assemble: Any) -> Any:
    return lambda data, indices, indptr, shape: assemble(_as_parts(data, indices, indptr, shape))


compile_container(SparseRows, _constructor, lambda parts: (parts[0].dtype, len(parts[3])))


def sparse_or_none(*tables: Any) -> bool | None:
    """True if any of the tables is sparse. Numba compiles no code that a None rules out."""
    return any(isinstance(table, SparseRows) for table in tables) or None


@twin(sparse_or_none)
def _sparse_or_none_compiled(*tables: Any) -> Any:
    is_sparse = any(getattr(table, "kind", None) is SparseRows for table in tables)
    return (lambda *tables: len(tables) > 0) if is_sparse else lambda *tables: None
