"""Formats that store plain rows after a small header: the vecs and bin families."""

from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from numbaknn.batch.errors import BatchError
from numbaknn.batch.ranges import pieces
from numbaknn.batch.readers.stored_array import StoredArray, truncated

VECS_TYPES = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}
BIN_TYPES = {".fbin": "<f4", ".f16bin": "<f2", ".ibin": "<i4", ".u8bin": "u1", ".i8bin": "i1"}
_CHUNK_BYTES = 1 << 18  # stays in the CPU's cache between the read and the copy
_TRANSPOSING_THREADS = 4


@dataclass
class RawArray(StoredArray):
    """Values that lie back to back from byte `offset`, by rows or by columns."""

    offset: int = 0
    by_columns: bool = False

    @property
    def is_plain(self) -> bool:
        return not self.by_columns

    @property
    def max_readers(self) -> int:
        return _TRANSPOSING_THREADS

    @property
    def end(self) -> int:
        """The position of the byte after the last value."""
        return self.position_of(self.num_rows)

    def position_of(self, row: int) -> int:
        """The position of a row's first byte, in an array that is stored by rows."""
        return self.offset + row * self.width * self.dtype.itemsize

    def check_size(self) -> None:
        """Refuse a file that holds less, or more, than this array."""
        size = self.path.stat().st_size
        if size < self.end:
            whole_rows = (size - self.offset) // (self.width * self.dtype.itemsize)
            raise truncated(self.path, whole_rows, self.num_rows)
        if size > self.end:
            raise BatchError(
                f"{self.path}: has {size - self.end} bytes beyond the {self.num_rows} rows of "
                f"{self.width} {self.dtype.name} values that its header promises"
            )

    def read_into(self, start: int, out: np.ndarray) -> None:
        with self.path.open("rb") as file:
            if not self.by_columns:
                fill(out, file, self.position_of(start))
                return
            # Bands keep the transposition in the CPU's cache. Columns whose length is a power
            # of two would evict each other, and take eight times as long.
            for rows in pieces(range(len(out)), max(1024, 8 * _CHUNK_BYTES // out[0].nbytes) + 17):
                columns = np.empty((self.width, len(rows)), self.dtype)
                for number, column in enumerate(columns):
                    cell = number * self.num_rows + start + rows.start
                    fill(column, file, self.offset + cell * self.dtype.itemsize)
                out[rows.start : rows.stop] = columns.T


@dataclass
class VecsArray(StoredArray):
    """Rows that each begin with their width."""

    @property
    def is_plain(self) -> bool:
        return True

    def read_into(self, start: int, out: np.ndarray) -> None:
        record = np.dtype([("width", "<i4"), ("values", self.dtype, (self.width,))])
        buffer = np.empty(_CHUNK_BYTES // record.itemsize + 1, record)
        with self.path.open("rb") as file:
            for rows in pieces(range(len(out)), len(buffer)):
                records = buffer[: len(rows)]
                fill(records, file, (start + rows.start) * record.itemsize)
                self._check_widths(records["width"], start + rows.start)
                out[rows.start : rows.stop] = records["values"]

    def _check_widths(self, widths: np.ndarray, first_row: int) -> None:
        row = int((widths != self.width).argmax())
        if widths[row] != self.width:
            raise BatchError(
                f"{self.path}, row {first_row + row}: has width {widths[row]}, not {self.width}"
            )


def open_vecs(path: Path, dtype: str) -> VecsArray:
    """Open an .fvecs, .ivecs or .bvecs file."""
    (width,) = _read_header(path, "<i4", 1)
    if width < 1:
        raise BatchError(f"{path}, row 0: has width {width}")
    record_bytes = 4 + width * np.dtype(dtype).itemsize
    num_rows, left_over = divmod(path.stat().st_size, record_bytes)
    array = VecsArray(path, (num_rows, width), np.dtype(dtype))
    if left_over:
        # A ragged row upsets the size as well, and is the better thing to report.
        for rows in pieces(range(num_rows), _CHUNK_BYTES // record_bytes + 1):
            array.read(rows)
        raise BatchError(f"{path}, row {num_rows}: the file ends before its {width} values do")
    return array


def open_bin(path: Path, dtype: str) -> RawArray:
    """Open a file of the .fbin family. Its size is not checked, as distances may follow."""
    array = RawArray(path, _read_header(path, "<u4", 2), np.dtype(dtype), offset=8)
    size = path.stat().st_size
    # cuVS may write the shape as two uint64, which only the file's size reveals.
    if size != array.end and size >= 16:
        wide = RawArray(path, _read_header(path, "<u8", 2), array.dtype, offset=16)
        if size == wide.end or not array.width:
            return wide
    return array


def fill(out: np.ndarray, file: BufferedIOBase, position: int) -> None:
    """Fill a contiguous array with the bytes at `position`."""
    file.seek(position)
    if file.readinto(out.reshape(-1).view(np.uint8).data) != out.nbytes:
        raise BatchError(f"{getattr(file, 'name', 'a file')}: ends at byte {file.tell()}, too soon")


def _read_header(path: Path, dtype: str, count: int) -> tuple[int, ...]:
    header = np.fromfile(path, dtype, count)
    if len(header) < count:
        raise BatchError(f"{path}: is empty, or ends within its header")
    return tuple(header.tolist())
