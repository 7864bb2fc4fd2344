"""NumPy's own formats: .npy files, and the arrays in an .npz archive."""

import shutil
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from numbaknn._durable import whole_file
from numbaknn.batch.errors import BatchError, blaming
from numbaknn.batch.ranges import pieces
from numbaknn.batch.readers.binary import RawArray
from numbaknn.batch.readers.stored_array import SequentialArray, truncated
from numbaknn.batch.versions import NPY_MARK, check_result_version

_HEADER_DAMAGE = (ValueError, EOFError, SyntaxError, tokenize.TokenError)
# zipfile raises RuntimeError for a damaged flag that asks for a password or an unknown method.
ARCHIVE_DAMAGE = (*_HEADER_DAMAGE, zipfile.BadZipFile, zlib.error, RuntimeError, KeyError, OSError)
_CHUNK_BYTES = 1 << 20


def open_npy(path: Path) -> RawArray:
    """Open an .npy file."""
    with blaming(path, *_HEADER_DAMAGE), path.open("rb") as file:
        shape, by_columns, dtype = _read_header(file)
        array = RawArray(path, shape, dtype, file.tell(), by_columns)
    array.check_size()
    return array


def has_result_mark(path: Path) -> bool:
    """Whether a file is a matrix that the `distances` job wrote."""
    with path.open("rb") as file:
        start = file.readline(256)
    return start.startswith(npy_format.MAGIC_PREFIX) and NPY_MARK in start


@dataclass
class NpzArray(SequentialArray):
    """One array in an .npz archive, compressed or not."""

    member: str
    by_columns: bool

    def write_copy(self, copy: Path, report: Callable[[float], None]) -> None:
        """Extract the array as an .npy file, in which one stored by columns can be read by rows."""
        with self._opened() as file, whole_file(copy) as out:
            shutil.copyfileobj(file, out)

    def chunks_from(self, entry: int) -> Generator[np.ndarray, None, None]:
        if self.by_columns:
            raise BatchError(
                f"{self.path}: '{self.member}' is stored by columns, which an archive cannot "
                "stream; save it as .npy, or through np.ascontiguousarray"
            )
        row_bytes = self.width * self.dtype.itemsize
        with self._opened() as file:
            _read_header(file)
            for rows in pieces(range(self.num_rows), _CHUNK_BYTES // row_bytes + 1):
                values = np.frombuffer(file.read(len(rows) * row_bytes), self.dtype)
                yield values.reshape(len(rows), self.width)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with (
            blaming(self.path, *ARCHIVE_DAMAGE),
            zipfile.ZipFile(self.path) as archive,
            archive.open(f"{self.member}.npy") as file,
        ):
            yield file


def npz_members(path: Path) -> list[str]:
    """The names of the arrays in an .npz archive."""
    with blaming(path, *ARCHIVE_DAMAGE), zipfile.ZipFile(path) as archive:
        author, _, version = archive.comment.partition(b" ")
        check_result_version(path, version if author == b"numbaknn" else None)
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def is_whole_archive(path: Path, num_arrays: int) -> bool:
    """Whether an .npz archive exists, and has this many arrays that pass their checksums."""
    with suppress(*ARCHIVE_DAMAGE), zipfile.ZipFile(path) as archive:
        return archive.testzip() is None and len(archive.namelist()) == num_arrays
    return False


def open_npz(path: Path, member: str) -> NpzArray:
    """Open one array of an .npz archive."""
    with (
        blaming(path, *ARCHIVE_DAMAGE),
        zipfile.ZipFile(path) as archive,
        archive.open(f"{member}.npy") as file,
    ):
        shape, by_columns, dtype = _read_header(file)
        size = archive.getinfo(f"{member}.npy").file_size - file.tell()
    array = NpzArray(path, shape, dtype, member, by_columns)
    if array.num_rows * array.width * dtype.itemsize > size:
        raise truncated(path, size // (array.width * dtype.itemsize), array.num_rows)
    return array


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    is_first_version = npy_format.read_magic(file) == (1, 0)
    read = (
        npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
    )
    shape, by_columns, dtype = read(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects; save it as an array of numbers or text")
    if not shape or min(shape) < 0 or not dtype.itemsize:
        raise ValueError(f"an array of {dtype} in shape {shape} has no rows")
    return shape, by_columns, dtype
