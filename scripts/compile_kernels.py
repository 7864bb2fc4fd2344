"""Compile the kernels that a wheel carries: `python -m scripts.compile_kernels FOLDER [--release]`.

They are built for this CPU's level, as `numbaknn/_runtime/cpu.py` defines it, not for its model.
A release has more warm-ups, and every level of this architecture.
"""

import argparse
import multiprocessing
import os
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numba

from numbaknn import _warm_up
from numbaknn._runtime import cache, cgroups, cpu, jit

Job = Callable[[], object]


def _do(job: Job) -> tuple[str, set[bytes]]:
    """In a worker, run a job. Return the fingerprint, and every kernel that the worker now has."""
    job()
    kernels = jit.KERNELS.values()
    built = {jit.identify(kernel, types) for kernel in kernels for types in kernel.overloads}
    return cache.fingerprint(), built


def compile_only(identities: list[bytes]) -> None:
    """Compile kernels without running them, which this CPU may be unable to do."""
    for identity in identities:
        jit.restore_link(cache.fingerprint(), identity)


def build_level(features: frozenset[str], jobs: Iterable[Job], folder: Path) -> set[bytes]:
    """Run `jobs` on all cores with `features` as Numba's target, and keep what they compile."""
    workers = min(numba.config.NUMBA_DEFAULT_NUM_THREADS, cgroups.cpu_quota(), 8)
    with TemporaryDirectory() as scratch:
        for name in [name for name in os.environ if name.startswith("NUMBA_")]:
            del os.environ[name]
        flags = ",".join(f"+{feature}" for feature in sorted(features))
        os.environ.update(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=flags)
        os.environ.update(NUMBA_CACHE_DIR=scratch, NUMBA_NUM_THREADS="1")
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            fingerprints, built = zip(*pool.map(_do, jobs), strict=True)
        (compiled,) = Path(scratch).iterdir()
        shutil.copytree(compiled, folder / fingerprints[0], dirs_exist_ok=True)
    return set().union(*built)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--release", action="store_true")
    options = parser.parse_args()
    warm_ups = _warm_up.IN_A_RELEASE if options.release else _warm_up.IN_EVERY_WHEEL
    built = build_level(cpu.FEATURES, warm_ups, options.folder)
    if options.release:
        jobs = [partial(compile_only, [identity]) for identity in sorted(built)]
        for level in set(cpu.LEVELS) - {cpu.FEATURES}:
            build_level(level, jobs, options.folder)


if __name__ == "__main__":
    main()
