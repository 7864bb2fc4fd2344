"""The lock that keeps two runs out of one checkpoint, and that a dead run does not keep."""

import errno
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

_SECONDS_BETWEEN_TOUCHES = 1.0
_SECONDS_UNTIL_STALE = 10.0


@contextmanager
def holding_lock(path: Path) -> Iterator[None]:
    """Hold the lock in the file `path`. Raises `filelock.Timeout` if a living run holds it."""
    if _has_system_locks(path.parent):  # the system frees these when their holder dies
        with filelock.FileLock(path, blocking=False):
            yield
        return
    # Here the file's existence is the lock, and its holder shows life by touching it.
    lock = filelock.SoftFileLock(path, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        if _is_being_touched(path):
            raise
        path.unlink(missing_ok=True)
        lock.acquire()
    is_released = threading.Event()
    threading.Thread(target=_keep_touching, args=(path, is_released), daemon=True).start()
    try:
        yield
    finally:
        is_released.set()
        lock.release()


def _has_system_locks(folder: Path) -> bool:
    if os.name != "posix":
        return True
    import fcntl

    with tempfile.TemporaryFile(dir=folder) as probe:
        try:
            fcntl.flock(probe.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)
    return True


def _keep_touching(path: Path, is_released: threading.Event) -> None:
    while not is_released.wait(_SECONDS_BETWEEN_TOUCHES):
        with suppress(OSError):
            os.utime(path)


def _is_being_touched(path: Path) -> bool:
    """Watches for a change, because the clocks of two hosts need not agree."""
    first, deadline = _last_touch(path), time.monotonic() + _SECONDS_UNTIL_STALE
    while first is not None and time.monotonic() < deadline:
        time.sleep(_SECONDS_BETWEEN_TOUCHES)
        if (touch := _last_touch(path)) != first:
            return touch is not None
    return False


def _last_touch(path: Path) -> int | None:
    try:
        with path.open("rb") as file:  # NFS asks the server afresh only when a file is opened
            return os.fstat(file.fileno()).st_mtime_ns
    except FileNotFoundError:
        return None
