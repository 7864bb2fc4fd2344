"""Clear away cache folders that nothing uses. A process holds a shared lock on its own."""

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Iterable
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_IDLE_SECONDS_WITHOUT_LOCKS = 24 * 3600


def mark_in_use(folder: Path) -> None:
    """Keep a folder for as long as this process lasts, and note when it was last used."""
    with contextlib.suppress(OSError):
        if sys.platform != "win32":
            fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH | fcntl.LOCK_NB)
    with contextlib.suppress(OSError):
        os.utime(folder)


def remove_unused(folders: Iterable[Path], idle_seconds: float = 0) -> None:
    """Remove those of `folders` that no process is using or has used in the last `idle_seconds`."""
    if sys.platform == "win32":
        idle_seconds = max(idle_seconds, _IDLE_SECONDS_WITHOUT_LOCKS)
    for folder in list(folders):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            if time.time() - folder.stat().st_mtime < idle_seconds:
                continue
            if sys.platform != "win32":
                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)
