"""One file of arrays and a JSON manifest, which is written whole and read by mapping it.

    header     64 bytes: the magic, the version, the manifest's offset, the file's size, a checksum
    arrays     each C-ordered and little-endian, at a multiple of 64 bytes
    manifest   JSON, padded with spaces. It names each array by its type, shape and offset

The checksum covers all that follows the header.
"""

import contextlib
import json
import math
import mmap
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from numbaknn._durable import flush_folder, whole_file
from numbaknn._index.checksum import checksum
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.memory import CACHE_LINE, Array, address_of
from numbaknn._simd.widen import DTYPES

VERSION = 1
_MAGIC = b"\x93NKINDEX"
_HEADER = struct.Struct("<8sQQQ32s")
_DTYPES = {dtype.newbyteorder("<").str: dtype.newbyteorder("<") for dtype in DTYPES}
_BYTES_AT_ONCE = 1 << 24


class Writer:
    """Arrays go to the file at once, and `manifest` is written last."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.manifest: dict[str, Any] = {}

    def put(self, array: Array) -> dict[str, Any]:
        """Write an array, and return what stands for it in the manifest."""
        dtype, offset = array.dtype.newbyteorder("<"), self._file.tell()
        rows = np.atleast_1d(array)
        step = max(1, _BYTES_AT_ONCE * len(rows) // max(rows.nbytes, 1))
        for start in range(0, len(rows) if rows.size else 0, step):
            self._file.write(np.ascontiguousarray(rows[start : start + step], dtype).data)
        self._file.write(bytes(-self._file.tell() % CACHE_LINE))
        return {"dtype": dtype.str, "shape": array.shape, "offset": offset}


@contextlib.contextmanager
def new_archive(path: str | os.PathLike[str]) -> Iterator[Writer]:
    """The file at `path` is replaced only once the block has ended without an error."""
    target = Path(path).resolve()
    with whole_file(target) as file:
        if target.is_file():  # A private index stays private.
            os.chmod(file.name, target.stat().st_mode)
        file.write(bytes(_HEADER.size))
        yield (writer := Writer(file))
        start, text = file.tell(), json.dumps(writer.manifest).encode()
        file.write(text + b" " * (-len(text) % 8))
        size = file.tell()
        file.flush()
        digest = checksum(_mapped(file)[_HEADER.size :])
        file.seek(0)
        file.write(_HEADER.pack(_MAGIC, VERSION, start, size, digest))
    flush_folder(target.parent)


def _mapped(file: BinaryIO) -> Array:
    return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


class _Unprotected:
    """An array's memory, without its read-only flag."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (address_of(array), False)}


class Archive:
    """A file whose checksum holds. What its manifest says is not yet to be trusted."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        with open(path, "rb") as file:
            header = file.read(_HEADER.size)
            if not header.startswith(_MAGIC):
                raise InputError("{} is not a numbaknn index file", path)
            if len(header) < _HEADER.size:
                raise InputError("{} is truncated: it has only {} bytes", path, len(header))
            self._bytes = _mapped(file)
        _, version, self._end, size, digest = _HEADER.unpack(header)
        if version != VERSION:
            message = "{} has format {}, and this release reads format {}; upgrade numbaknn"
            raise InputError(message, path, version, VERSION)
        if size > self._bytes.size:
            message = "{} is truncated: it has {:,} of its {:,} bytes"
            raise InputError(message, path, self._bytes.size, size)
        if size != self._bytes.size or checksum(self._bytes[_HEADER.size :]) != digest:
            raise InputError("{} is damaged: its checksum does not match", path)

    def manifest(self) -> Any:
        if self._end % CACHE_LINE:
            raise ValueError("the manifest is out of place")
        return json.loads(self._bytes[self._end :].tobytes())

    def array(self, entry: dict[str, Any]) -> Array:
        """The array that an entry of the manifest stands for, without a copy."""
        dtype, shape, start = _DTYPES[entry["dtype"]], entry["shape"], entry["offset"]
        if not all(type(number) is int and number >= 0 for number in (start, *shape)):
            raise ValueError("an array has a bad shape or offset")
        stop = start + math.prod(shape) * dtype.itemsize
        if start % CACHE_LINE or not _HEADER.size <= start <= stop <= self._end:
            raise ValueError("an array lies outside the file")
        return self._bytes[start:stop].view(dtype).reshape(shape)

    def kernel_array(self, entry: dict[str, Any]) -> Array:
        """The same, with the type that kernels are compiled for. It must not be written to.

        A writable mapping would do too, but Linux refuses one that is larger than its memory.
        """
        return np.asarray(_Unprotected(self.array(entry)))
