"""Compiled kernels on disk: those shipped in the package, and a cache that processes can share.

Numba's own cache misses edits to callees and keeps an index that concurrent writers can corrupt.
Here each specialisation is one file, renamed into place whole, in a folder named after everything
that the machine code depends on. So a mismatch of any kind is a missing file.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import os
import sys
import uuid
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import types

from numbaknn._runtime import compat
from numbaknn._runtime.cpu import ARCHITECTURE, FEATURES
from numbaknn._runtime.stale import mark_in_use, remove_unused

SHIPPED = "_kernels"  # In a wheel, this folder of the package holds a folder for each fingerprint.
_PACKAGE = importlib.resources.files("numbaknn")  # It may be inside a zip file.
_NEVER_COMPILED = {"batch", "cli", "sklearn", "__pycache__", SHIPPED}
_IDLE_SECONDS = 30 * 24 * 3600


def digest(*parts: object) -> str:
    """A short name that changes when any part does."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def _modules_in(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes()
        elif entry.is_dir() and entry.name not in _NEVER_COMPILED:
            yield from _modules_in(entry)


@functools.cache
def _release() -> str:
    """Identify the sources. In a frozen program that hides them, nothing is shared."""
    sources = b"".join(_modules_in(_PACKAGE)) if _PACKAGE.is_dir() else b""
    return hashlib.sha256(sources or uuid.uuid4().bytes).hexdigest()[:12]


@functools.cache
def fingerprint() -> str:
    """Identify the sources, the compiler and the CPU's level. Kernels that share it can mix."""
    python = sys.implementation.cache_tag, getattr(sys, "abiflags", "")
    versions = numba.__version__, llvmlite.__version__, np.__version__.partition(".")[0], python
    options = int(numba.config.OPT), numba.config.BOUNDSCHECK
    return digest(_release(), versions, options, sys.platform, ARCHITECTURE, sorted(FEATURES))


@functools.cache
def folders() -> list[Path]:
    """The cache folders. Their kernels are compiled for this very CPU, and may use all it has."""
    name = f"numbaknn-{fingerprint()}-{digest(compat.compile_target())[:8]}"
    if numba.config.CACHE_DIR:
        found = [Path(numba.config.CACHE_DIR, name)]
    else:
        own = Path(__file__).parent.with_name("__pycache__")
        found = [own / f"{name}-{_release()}", Path(compat.user_cache_folder(), name)]
        # Other installs share the other folders, but this one can only hold our own past.
        remove_unused(path for path in own.glob("numbaknn-*") if _release() not in path.name)
    for folder in found:
        mark_in_use(folder)
        remove_unused(folder.parent.glob("numbaknn-" + "[0-9a-f]" * 20 + "*"), _IDLE_SECONDS)
    return found


def writable_folder() -> Path | None:
    """The folder that receives new kernels, or None when running uncached."""
    for folder in folders():
        with contextlib.suppress(OSError):
            if not folder.is_dir():
                folder.mkdir(parents=True, exist_ok=True)
                mark_in_use(folder)
            if os.access(folder, os.W_OK):
                return folder
    return None


def shipped_folder() -> Traversable:
    """Where the package has kernels for this process, if it has any."""
    return _PACKAGE / SHIPPED / fingerprint()


def is_cacheable(arguments: tuple[Any, ...]) -> bool:
    """A user's function passed as an argument may differ in the next process."""
    return not any(isinstance(argument, types.Dispatcher) for argument in arguments)


class KernelCache(compat.NullCache):
    """The cache of one kernel, with the interface that a Numba dispatcher expects."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _file_name(self, arguments: tuple[Any, ...]) -> str:
        return f"{self._name}-{digest(*map(str, arguments))}.nbc"

    def load_overload(self, arguments: tuple[Any, ...], context: Any) -> Any:
        name = self._file_name(arguments)
        for folder in shipped_folder(), *folders():
            with contextlib.suppress(OSError):
                stored = (folder / name).read_bytes()
                checksum, payload = stored[:32], stored[32:]
                if hashlib.sha256(payload).digest() == checksum:
                    return compat.thaw(context, payload)
        return None

    def save_overload(self, arguments: tuple[Any, ...], compiled: Any) -> None:
        folder = writable_folder()
        if folder is None or not is_cacheable(arguments):
            return
        assert not compiled.library.has_dynamic_globals, f"{self._name} holds a raw address"
        payload = compat.freeze(compiled)
        draft = folder / f"{uuid.uuid4().hex}.tmp"
        with contextlib.suppress(OSError):
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(folder / self._file_name(arguments))
            finally:
                draft.unlink(missing_ok=True)
