"""What numbaknn runs on, and compiling ahead of use."""

from pathlib import Path
from typing import NamedTuple

from numbaknn._runtime.cache import writable_folder
from numbaknn._runtime.cpu import CPU
from numbaknn._runtime.gate import available_threads
from numbaknn._simd.targets import TARGET
from numbaknn._warm_up import FROM_PYTHON


class RuntimeInfo(NamedTuple):
    """The vector path, the CPU that Numba compiles for, the threads, and the cache folder."""

    vector_path: str
    cpu: str
    threads: int
    cache: Path | None


def runtime_info() -> RuntimeInfo:
    """What this process uses. `cache` is None if no folder can be written."""
    return RuntimeInfo(TARGET.name, CPU, available_threads(), writable_folder())


def precompile() -> None:
    """Compile and cache every kernel that calls from Python use, for all data types and metrics."""
    for warm_up in FROM_PYTHON:
        warm_up()
