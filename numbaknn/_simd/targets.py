"""The vector paths, and the one that this process uses."""

from numba.core.registry import cpu_target

from numbaknn._simd import arm, portable, x86
from numbaknn._simd.contract import Target

# A CPU takes the first whose features it has.
TARGETS = x86.AVX512_VNNI, x86.AVX512, x86.AVX_VNNI, x86.AVX2, arm.NEON, portable.PORTABLE


def _choose() -> tuple[str, Target]:
    # Numba's target rather than the host: an instruction that the target lacks ends the process.
    _, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    present = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    return cpu, next(target for target in TARGETS if target.features <= present)


CPU, TARGET = _choose()
PANEL = TARGET.tile_vectors * TARGET.vector_bytes // 4  # Training rows that a tile takes at once.
PANEL_BIAS, QUERY_RANGE, NARROW_CHUNK = TARGET.packing
