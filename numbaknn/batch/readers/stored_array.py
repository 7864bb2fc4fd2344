"""An array in a file, and the two ways to reach its rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from numbaknn.batch.errors import BatchError

LARGEST_EXACT_INTEGER = 2**53


@dataclass
class StoredArray(ABC):
    """An array in the file `path`. It pickles small, so a worker can read it for itself."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def num_rows(self) -> int:
        """The length of the first axis."""
        return self.shape[0]

    @property
    def width(self) -> int:
        """The number of values in a row."""
        return math.prod(self.shape[1:])

    @property
    def is_plain(self) -> bool:
        """Whether its rows are read as they lie, with nothing to decode."""
        return False

    @property
    def max_readers(self) -> int:
        """How many threads may decode it at once, within the budget."""
        return 1

    def entry_before(self, row: int) -> int:
        """The last row, up to `row`, at which reading can begin."""
        return row

    def hand_over(self) -> Self:
        """A reader for another thread, which takes along this one's place in the file."""
        return self

    @abstractmethod
    def read_into(self, start: int, out: np.ndarray) -> None:
        """Fill `out`, a C-ordered 2-D array of this dtype, with the rows from `start` on."""

    def read(self, rows: range) -> np.ndarray:
        """The given rows, as a new 2-D array."""
        out = np.empty((len(rows), self.width), self.dtype)
        self.read_into(rows.start, out)
        return out

    def release(self) -> None:  # noqa: B027 (most arrays hold nothing between reads)
        """Let go of whatever was kept to make the next read fast."""


@dataclass
class _Cursor:
    chunks: Generator[np.ndarray, None, None]
    row: int  # the number of the first unread row
    unread: np.ndarray


@dataclass
class SequentialArray(StoredArray):
    """An array that can only be decoded forwards. Each read goes on from the one before."""

    _cursor: _Cursor | None = field(default=None, init=False, repr=False, compare=False)

    @abstractmethod
    def chunks_from(self, entry: int) -> Generator[np.ndarray, None, None]:
        """Decode the rows from an entry point to the end, a few at a time."""

    def entry_before(self, row: int) -> int:
        return 0

    def hand_over(self) -> Self:
        other = copy(self)
        other._cursor, self._cursor = self._cursor, None
        return other

    def read_into(self, start: int, out: np.ndarray) -> None:
        cursor, stop = self._cursor_for(start), start + len(out)
        while cursor.row < stop:
            if not len(cursor.unread):
                cursor.unread = self._next_chunk(cursor)
            chunk, cursor.unread = np.split(cursor.unread, [stop - cursor.row])
            wanted = chunk[max(start - cursor.row, 0) :]
            cursor.row += len(chunk)
            if len(wanted):
                out[cursor.row - start - len(wanted) : cursor.row - start] = wanted
        if stop == self.num_rows:
            self.release()

    def release(self) -> None:
        if self._cursor:
            self._cursor.chunks.close()
        self._cursor = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cursor": None}

    def _cursor_for(self, start: int) -> _Cursor:
        entry = self.entry_before(start)
        if self._cursor is None or not entry <= self._cursor.row <= start:
            self.release()
            self._cursor = _Cursor(self.chunks_from(entry), entry, np.empty(0))
        return self._cursor

    def _next_chunk(self, cursor: _Cursor) -> np.ndarray:
        chunk = next(cursor.chunks, None)
        if chunk is None:
            raise truncated(self.path, cursor.row, self.num_rows)
        return chunk


def truncated(path: Path, row: int, promised: int) -> BatchError:
    """The error for a file that holds less than its header says."""
    return BatchError(f"{path}: ends at row {row}, but its header promises {promised} rows")


def check_fits_float64(values: np.ndarray, path: Path, first_row: int) -> None:
    """Refuse 64-bit integers that would change when converted to float64."""
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8:
        return
    is_large = (values > LARGEST_EXACT_INTEGER) | (values < -LARGEST_EXACT_INTEGER)
    for cell in np.argwhere(is_large):
        value = values[tuple(cell)].item()
        if float(value) != value:
            raise BatchError(f"{path}, row {first_row + cell[0]}: float64 cannot hold {value}")
