"""The one error that batch jobs raise for input they cannot use."""

import errno
import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class BatchError(ValueError):
    """A file or an option cannot be used. The message is one line, written for the user."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise BatchError(f'this job needs {module}: pip install "numbaknn[{extra}]"') from error


@contextmanager
def blaming(place: Path | str, *library_errors: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about a file into a `BatchError` that names the file."""
    try:
        yield
    except BatchError:
        raise
    except library_errors as error:
        if getattr(error, "errno", None) in DISK_FULL:  # met while copying the file
            raise
        raise BatchError(f"{place}: cannot be read: {' '.join(str(error).split())}") from error
