"""The vector paths, and the one that this process uses."""

from numbaknn._runtime.cpu import FEATURES
from numbaknn._simd import arm, portable, x86

# A CPU takes the first whose features it has.
TARGETS = x86.AVX512_VNNI, x86.AVX512, x86.AVX_VNNI, x86.AVX2, arm.NEON, portable.PORTABLE
TARGET = next(target for target in TARGETS if target.features <= FEATURES)
PANEL = TARGET.tile_vectors * TARGET.vector_bytes // 4  # Training rows that a tile takes at once.
PANEL_BIAS, QUERY_RANGE, NARROW_CHUNK = TARGET.packing
