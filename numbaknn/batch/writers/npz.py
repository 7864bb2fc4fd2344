"""NumPy's formats, written without holding a whole array."""

import io
import zipfile
from collections.abc import Iterable, Mapping
from typing import IO, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from numbaknn.batch.versions import NPY_MARK, RESULT_VERSION


class StreamedArray(NamedTuple):
    """An array whose rows arrive in chunks."""

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: Iterable[np.ndarray]


def write_npz(file: BinaryIO, arrays: Mapping[str, StreamedArray]) -> None:
    """Write an archive that `np.load` reads. Equal arrays give equal bytes."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = b"numbaknn %d" % RESULT_VERSION
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                write_npy(member, array)


def write_npy(file: IO[bytes], array: StreamedArray) -> None:
    """Write an .npy header, then the chunks."""
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    npy_format.write_array_header_1_0(file, header)
    write_values(file, array.chunks, array.dtype)


def marked_header(shape: tuple[int, int], dtype: np.dtype) -> bytes:
    """An .npy header of the usual length, by which a matrix can later be told from vectors."""
    header = io.BytesIO()
    write_npy(header, StreamedArray(shape, dtype, []))
    return header.getvalue().replace(b"), }".ljust(len(NPY_MARK)), NPY_MARK)


def write_values(file: IO[bytes], chunks: Iterable[np.ndarray], dtype: np.dtype | str) -> None:
    """Write the chunks back to back, row by row."""
    for chunk in chunks:
        file.write(np.ascontiguousarray(chunk, dtype).reshape(-1).view(np.uint8).data)
