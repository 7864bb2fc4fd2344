"""A disk cache for compiled kernels that is safe to share between processes.

Numba's own cache misses edits to callees and keeps an index that concurrent writers can corrupt.
Here each specialisation is one file, renamed into place whole, in a folder named after everything
that the machine code depends on.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config, serialize, types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.misc.appdirs import AppDirs

_PACKAGE = Path(__file__).parent.parent
_NEVER_COMPILED = {"batch", "cli", "sklearn"}


def digest(*parts: object) -> str:
    """A short name that changes when any part does."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


@functools.cache
def fingerprint() -> str:
    """Identify the sources, the compiler and the CPU target."""
    sources = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        if path.relative_to(_PACKAGE).parts[0] not in _NEVER_COMPILED:
            sources.update(path.read_bytes())
    versions = numba.__version__, llvmlite.__version__, np.__version__, sys.version_info[:2]
    target = cpu_target.target_context.codegen().magic_tuple()
    return digest(sources.digest(), versions, target, int(config.OPT), config.BOUNDSCHECK)


@functools.cache
def folders() -> list[Path]:
    """Where kernels are looked for. They are saved in the first folder that can be written."""
    user_cache = AppDirs(appname="numba", appauthor=False).user_cache_dir
    roots = [config.CACHE_DIR] if config.CACHE_DIR else [_PACKAGE / "__pycache__", user_cache]
    return [Path(root) / f"numbaknn-{fingerprint()}" for root in roots]


def writable_folder() -> Path | None:
    """The folder that receives new kernels, or None when running uncached."""
    for folder in folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def is_cacheable(arguments: tuple[Any, ...]) -> bool:
    """A user's function passed as an argument may differ in the next process."""
    return not any(isinstance(argument, types.Dispatcher) for argument in arguments)


class KernelCache(NullCache):
    """The cache of one kernel, with the interface that a Numba dispatcher expects."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _file_name(self, arguments: tuple[Any, ...]) -> str:
        return f"{self._name}-{digest(*map(str, arguments))}.nbc"

    def load_overload(self, arguments: tuple[Any, ...], context: Any) -> Any:
        context.refresh()
        for folder in folders():
            with contextlib.suppress(OSError):
                stored = (folder / self._file_name(arguments)).read_bytes()
                checksum, payload = stored[:32], stored[32:]
                if hashlib.sha256(payload).digest() == checksum:
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, arguments: tuple[Any, ...], compiled: Any) -> None:
        folder = writable_folder()
        if folder is None or not is_cacheable(arguments):
            return
        assert not compiled.library.has_dynamic_globals, f"{self._name} holds a raw address"
        payload = serialize.dumps(compiled._replace(type_annotation=None)._reduce())
        draft = folder / f"{uuid.uuid4().hex}.tmp"
        with contextlib.suppress(OSError):
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(folder / self._file_name(arguments))
            finally:
                draft.unlink(missing_ok=True)
