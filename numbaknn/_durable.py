"""Files that appear whole or not at all, even if the machine loses power."""

import errno
import os
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

DRAFT_SUFFIX = ".draft"
_LEAST_FLUSH_BYTES = 1 << 23


@contextmanager
def whole_file(path: Path, drafts: Path | None = None, flush: bool = True) -> Iterator[BinaryIO]:
    """Write a draft, in the folder `drafts` or beside `path`, that becomes `path` on success.

    Without `flush`, a power cut may still damage the file.
    """
    # The name is unique because Dask may run one task twice at the same time.
    draft = (drafts or path.parent) / (uuid.uuid4().hex + DRAFT_SUFFIX)
    try:
        with draft.open("w+b") as file:
            yield file
            if flush:
                flush_to_disk(file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def flush_to_disk(file: BinaryIO) -> None:
    """Return once everything written to `file` would survive a power cut."""
    file.flush()
    _sync(file.fileno())


@contextmanager
def flushing_behind(file: BinaryIO) -> Iterator[Callable[[int], None]]:
    """Yield a function to tell of bytes written, which another thread flushes as they mount up.

    That leaves little for the last `flush_to_disk` to wait for.
    """
    with ThreadPoolExecutor(1) as thread:
        unflushed, flush = 0, thread.submit(file.flush)

        def wrote(size: int) -> None:
            nonlocal unflushed, flush
            unflushed += size
            if unflushed >= _LEAST_FLUSH_BYTES and flush.done():
                flush.result()
                unflushed, flush = 0, thread.submit(flush_to_disk, file)

        yield wrote
        flush.result()


def flush_folder(folder: Path) -> None:
    """Make the renames in `folder` survive a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network file systems have no such call, and answer with one of these.
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP):
            raise
