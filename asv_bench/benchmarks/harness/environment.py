"""The environment of a timed process, and the check that the peers' BLAS obeyed it.

The OpenBLAS inside the FAISS wheel does not recognise recent CPUs, and then runs several times
below its real speed. It reads its settings once, on loading, so they need a new process.
"""

import importlib.util
import os
from pathlib import Path

import llvmlite.binding

from .availability import require
from .peers import THREADS

# The OpenBLAS kernel sets that make full use of each instruction set; we ask for the first.
_FULL_SPEED_KERNELS = {
    "avx512bw": ("SkylakeX", "Cooperlake", "SapphireRapids"),
    "avx2": ("Haswell", "Zen"),
}
_AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sse4.2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def cpu_has(feature):
    return llvmlite.binding.get_host_cpu_features().get(feature, False)


def full_speed_kernels(avx2_only):
    """Empty on other CPUs than x86-64, where OpenBLAS is left to choose."""
    features = ["avx2"] if avx2_only else _FULL_SPEED_KERNELS
    return next((_FULL_SPEED_KERNELS[name] for name in features if cpu_has(name)), ())


def with_our_package():
    """This environment, such that a child imports the same numbaknn from any directory."""
    root = Path(importlib.util.find_spec("numbaknn").origin).parents[1]
    paths = filter(None, [str(root), os.environ.get("PYTHONPATH")])
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


def for_comparison(avx2_only):
    inherited = with_our_package().items()
    settings = {name: value for name, value in inherited if not name.startswith("OPENBLAS_")}
    settings |= dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(THREADS))
    if kernels := full_speed_kernels(avx2_only):
        settings["OPENBLAS_CORETYPE"] = kernels[0]
    return settings | _AVX2_ONLY if avx2_only else settings


def handicaps(pools, kernels):
    """What slows any of threadpoolctl's `pools`, given the `kernels` that it should run."""
    for pool in pools:
        name = Path(pool["filepath"]).name
        if pool["internal_api"] == "openblas" and kernels and pool["architecture"] not in kernels:
            yield f"{name} runs {pool['architecture']} kernels, not {kernels[0]}"
        if pool["num_threads"] < THREADS:
            yield f"{name} has {pool['num_threads']} of {THREADS} threads"


def loaded_handicaps(avx2_only):
    pools = require("threadpoolctl.threadpool_info")()
    return list(handicaps(pools, full_speed_kernels(avx2_only)))
