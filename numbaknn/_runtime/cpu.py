"""The CPU features that kernels may use.

CPUs fall into a few levels. Kernels are chosen by the level's features alone, so that those built
on one machine serve every other of its level.
"""

import ctypes
import sys

import numba

from numbaknn._runtime.compat import compile_target

_AVX2 = frozenset({"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "popcnt"})
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
# The best first. A feature that a kernel asks about must be in one of them.
_X86_LEVELS = (
    _AVX512 | {"avx512vnni", "avx512vpopcntdq"},
    _AVX512 | {"avx512vnni"},
    _AVX512,
    _AVX2 | {"avxvnni"},
    _AVX2,
)
_ARM_LEVELS = (frozenset({"dotprod"}),)

_TRIPLE, CPU, _NUMBAS_FEATURES = compile_target()
ARCHITECTURE = _TRIPLE.partition("-")[0].replace("arm64", "aarch64")
LEVELS = {"x86_64": _X86_LEVELS, "aarch64": _ARM_LEVELS}.get(ARCHITECTURE, ())


def _arm_has_dotprod() -> bool:
    """Ask the operating system, since LLVM does not report this feature."""
    if sys.platform == "linux":
        hardware_capabilities, dot_product = 16, 1 << 20
        return bool(ctypes.CDLL(None).getauxval(hardware_capabilities) & dot_product)
    if sys.platform == "win32":
        dot_product = 43
        return bool(ctypes.windll.kernel32.IsProcessorFeaturePresent(dot_product))
    return sys.platform == "darwin"  # Every Mac with an ARM processor has it.


def level_of(features: frozenset[str]) -> frozenset[str]:
    """The best level within `features`. Below the lowest, those of them that some level has."""
    known = frozenset().union(*LEVELS)
    return next((level for level in LEVELS if level <= features), features & known)


# An instruction that the compile target lacks ends the process, so NUMBA_CPU_FEATURES has the last
# word, and a feature that Numba has missed is added to the target of each kernel.
_IS_FOUND = ARCHITECTURE == "aarch64" and numba.config.CPU_FEATURES is None and _arm_has_dotprod()
_FLAGS = [*filter(None, _NUMBAS_FEATURES.split(",")), *["+dotprod"] * _IS_FOUND]
TARGET_ATTRIBUTES = [f'"target-features"="{",".join(_FLAGS)}"'] * _IS_FOUND
FEATURES = level_of(frozenset(flag[1:] for flag in _FLAGS if flag.startswith("+")))
