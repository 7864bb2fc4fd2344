"""Files that appear whole or not at all, even if the machine loses power."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

DRAFT_SUFFIX = ".draft"


@contextmanager
def whole_file(path: Path, drafts: Path | None = None) -> Iterator[BinaryIO]:
    """Write a draft, in the folder `drafts` or beside `path`, that becomes `path` on success."""
    # The name is unique because Dask may run one task twice at the same time.
    draft = (drafts or path.parent) / (uuid.uuid4().hex + DRAFT_SUFFIX)
    try:
        with draft.open("w+b") as file:
            yield file
            flush_to_disk(file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def flush_to_disk(file: BinaryIO) -> None:
    """Return once everything written to `file` would survive a power cut."""
    file.flush()
    _sync(file.fileno())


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
