"""Sparse matrices in files: SciPy's .npz, and the .csr of big-ann-benchmarks."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from numbaknn._api.sparse import as_sparse
from numbaknn._durable import whole_file
from numbaknn._rows.sparse import SparseRows
from numbaknn._runtime.errors import InputError
from numbaknn.batch.errors import BatchError, blaming, require
from numbaknn.batch.ranges import pieces
from numbaknn.batch.readers.binary import RawArray
from numbaknn.batch.readers.npy import ARCHIVE_DAMAGE, open_npz
from numbaknn.batch.readers.stored_array import StoredArray, check_fits_float64

SCIPY_MEMBERS = frozenset(["format", "shape", "data"])

_WINDOW = 256  # Rows over which the lengths are averaged, to plan memory.
_OFFSETS_AT_ONCE = 1 << 16
_BYTES_TO_CONVERT = 48  # For each stored value.


@dataclass
class SparseArray(StoredArray):
    """The three arrays of the CSR format."""

    data: StoredArray
    indices: StoredArray
    indptr: StoredArray
    row_bytes: int = 0  # What a row takes in memory, where the rows are longest.
    # The row after the last read, and its offset. Reading that again would restart an archive.
    _next: tuple[int, int] = field(default=(-1, 0), compare=False)

    def read_sparse(self, rows: range) -> SparseRows:
        """The given rows, with each one's columns once and in order."""
        offsets = self._offsets(rows)
        entries, shape = range(offsets[0], offsets[-1]), (len(rows), self.width)
        data, indices = self.data.read(entries)[:, 0], self.indices.read(entries)[:, 0]
        with blaming(self.path, InputError):
            matrix = as_sparse(SparseRows(data, indices, offsets - offsets[0], shape), "this")
        for row in range(len(rows) if data.dtype.kind in "iu" and data.itemsize == 8 else 0):
            check_fits_float64(matrix[row].data[None], self.path, rows.start + row)
        return matrix

    def read_into(self, start: int, out: np.ndarray) -> None:
        matrix = self.read_sparse(range(start, start + len(out)))
        out[:] = 0
        out[np.arange(len(out)).repeat(np.diff(matrix.indptr)), matrix.indices] = matrix.data

    def release(self) -> None:
        for array in self.data, self.indices, self.indptr:
            array.release()

    def __copy__(self) -> "SparseArray":
        return replace(
            self, data=copy(self.data), indices=copy(self.indices), indptr=copy(self.indptr)
        )

    def _offsets(self, rows: range) -> np.ndarray:
        known = [self._next[1]] if self._next[0] == rows.start else []
        unread = self.indptr.read(range(rows.start + len(known), rows.stop + 1))[:, 0]
        offsets = np.concatenate([np.array(known, np.int64), unread.astype(np.int64)])
        self._next = rows.stop, int(offsets[-1])
        return offsets

    def survey(self) -> "SparseArray":
        """Refuse offsets that point outside the file, and measure `row_bytes`."""
        arrays, most = (self.data, self.indices, self.indptr), 0.0
        are_flat = all(len(array.shape) == 1 for array in arrays)
        are_integers = all(array.dtype.kind in "iu" for array in arrays[1:])
        has_lengths = (
            self.indptr.num_rows - 1 == self.num_rows and self.data.shape == self.indices.shape
        )
        if not (are_flat and are_integers and has_lengths):
            raise _malformed(self.path, "its arrays do not match its shape")
        for rows in pieces(range(self.num_rows), _OFFSETS_AT_ONCE):
            offsets = self._offsets(rows)
            ends = offsets[0] if rows.start == 0 else 0, offsets[-1] > self.data.num_rows
            if any(ends) or (np.diff(offsets) < 0).any():
                raise _malformed(self.path, "indptr must rise from 0 to at most the length of data")
            totals = np.diff(np.append(offsets[::_WINDOW], offsets[-1]))
            most = max(most, totals.max() / min(_WINDOW, self.num_rows))
        # Rows that are out of order, or that span shards, are copied once more.
        self.row_bytes = 2 * (8 + int(most * (self.dtype.itemsize + self.indices.dtype.itemsize)))
        return self


@dataclass
class UnstreamableMatrix(StoredArray):
    """A SciPy matrix that is not stored by rows."""

    size: int  # What converting it takes, in bytes.

    def read_into(self, start: int, out: np.ndarray) -> None:
        raise BatchError(f"{self.path}: is a sparse matrix, where an array is needed")

    def write_copy(self, copy: Path, report: Callable[[float], None]) -> None:
        """Write the matrix as `scipy.sparse.save_npz` writes one in the CSR format."""
        load = require("scipy.sparse", "sklearn").load_npz
        with blaming(self.path, TypeError, *ARCHIVE_DAMAGE):
            data, indices, indptr, shape = as_sparse(load(self.path), "this").parts
        with whole_file(copy) as file:
            np.savez(file, format=b"csr", shape=shape, data=data, indices=indices, indptr=indptr)


def open_scipy(path: Path) -> StoredArray:
    """Open a file from `scipy.sparse.save_npz`."""
    with blaming(path, TypeError, *ARCHIVE_DAMAGE), path.open("rb") as file, np.load(file) as saved:
        form, shape = saved["format"].astype(str).item(), tuple(map(int, saved["shape"]))
    data = open_npz(path, "data")
    if len(shape) != 2 or min(shape) < 0:
        raise BatchError(f"{path}: has shape {shape}, not (rows, features)")
    if form != "csr":
        size = _BYTES_TO_CONVERT * (data.num_rows * data.width + shape[0])
        return UnstreamableMatrix(path, shape, data.dtype, size)
    indices, indptr = open_npz(path, "indices"), open_npz(path, "indptr")
    return SparseArray(path, shape, data.dtype, data, indices, indptr).survey()


def open_csr(path: Path) -> SparseArray:
    """Open a .csr file: the int64 rows, width and entries, and then indptr, indices and data."""
    header: Any = np.fromfile(path, "<i8", 3).tolist()
    if len(header) < 3 or min(header) < 0:
        raise BatchError(f"{path}: does not start with its counts of rows, columns and values")
    rows, width, entries = header
    indptr = RawArray(path, (rows + 1,), np.dtype("<i8"), 24)
    indices = RawArray(path, (entries,), np.dtype("<i4"), indptr.end)
    data = RawArray(path, (entries,), np.dtype("<f4"), indices.end)
    if (size := path.stat().st_size) != data.end:
        raise BatchError(f"{path}: has {size:,} bytes, but its header promises {data.end:,}")
    return SparseArray(path, (rows, width), data.dtype, data, indices, indptr).survey()


def _malformed(path: Path, cause: str) -> BatchError:
    return BatchError(f"{path}: this is a malformed sparse matrix: {cause}")
