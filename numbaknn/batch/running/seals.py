"""Checksums of a checkpoint's files. A file counts only while it matches the seal beside it."""

import sys
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

SEAL_SUFFIX = ".crc"
_CHUNK_BYTES = 1 << 18


class Extent(NamedTuple):
    """Some bytes of a file, by default all of them."""

    path: Path
    start: int = 0
    stop: int = sys.maxsize


def seal(path: Path, others: Iterable[Extent] = ()) -> None:
    """Record what the file `path` holds, together with `others`.

    The seal is not flushed to disk, since to lose one only means doing its work again.
    """
    seal_of(path).write_bytes(b" ".join(map(checksum, [Extent(path), *others])))


def is_intact(path: Path, others: Iterable[Extent] = ()) -> bool:
    """Whether the file `path` and `others` hold what they did when they were sealed."""
    try:
        return seal_of(path).read_bytes() == b" ".join(map(checksum, [Extent(path), *others]))
    except FileNotFoundError:
        return False


def seal_of(path: Path) -> Path:
    """The file that holds the seal of `path`."""
    return path.with_name(path.name + SEAL_SUFFIX)


def checksum(extent: Extent) -> bytes:
    """The number of bytes in an extent and their CRC-32, as text."""
    crc, position = 0, extent.start
    with extent.path.open("rb") as file:
        file.seek(position)
        while chunk := file.read(min(_CHUNK_BYTES, extent.stop - position)):
            crc, position = zlib.crc32(chunk, crc), position + len(chunk)
    return b"%d:%08x" % (position - extent.start, crc)
