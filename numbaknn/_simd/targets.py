"""All that differs between CPUs: one 8-bit dot-product step, and the size of a register tile.

A step `(builder, sums, panel, query) -> sums` adds to each int32 lane of `sums` the four products
of that lane's bytes. Query bytes are signed; panel bytes are signed codes plus `panel_bias`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core.registry import cpu_target

from numbaknn._simd.ir import INT16, INT32, call, constant, pick


class Target(NamedTuple):
    """One vector path."""

    name: str
    features: frozenset[str]
    vector_bytes: int
    tile_vectors: int  # The tile's sums fill tile_vectors x tile_queries registers.
    tile_queries: int
    byte_step: Callable[[Any, Any, Any, Any], Any]
    panel_bias: int  # 128 where the instruction wants one side unsigned.
    query_range: int = 128  # Query codes lie in [-query_range, query_range).


def _vnni_step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}"
    return call(builder, name, sums.type, sums, panel, query)


def _avx2_step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
    # The first instruction saturates at 32,767, so queries keep to 7 bits: 2 x 255 x 64 fits.
    pairs = call(builder, "llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(INT16, 16), panel, query)
    quads = call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, pairs, constant(pairs.type, 1))
    return builder.add(sums, quads)


def _neon_step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
    return call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, panel, query)


def _portable_step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
    halves = ir.VectorType(INT16, 2 * sums.type.count)
    eight = constant(halves, 8)

    def signed_bytes(vector: Any) -> tuple[Any, Any]:
        vector = builder.bitcast(vector, halves)
        low, high = builder.ashr(builder.shl(vector, eight), eight), builder.ashr(vector, eight)
        wide = ir.VectorType(INT32, halves.count)
        return builder.sext(low, wide), builder.sext(high, wide)

    # LLVM knows this shape as a widening multiply and pairwise add, which every CPU has.
    for left, right in zip(signed_bytes(panel), signed_bytes(query), strict=True):
        products = builder.mul(left, right)
        even, odd = (pick(builder, products, range(first, halves.count, 2)) for first in (0, 1))
        sums = builder.add(sums, builder.add(even, odd))
    return sums


TARGETS = (
    Target("avx512-vnni", frozenset({"avx512vnni", "avx512bw"}), 64, 4, 6, _vnni_step, 128),
    Target("avx-vnni", frozenset({"avxvnni", "avx2"}), 32, 2, 6, _vnni_step, 128),
    Target("avx2", frozenset({"avx2"}), 32, 2, 5, _avx2_step, 128, query_range=64),
    Target("neon", frozenset({"dotprod"}), 16, 4, 6, _neon_step, 0),
    Target("portable", frozenset(), 16, 4, 2, _portable_step, 0),
)


def _choose() -> tuple[str, Target]:
    # Numba's target rather than the host: an instruction that the target lacks ends the process.
    _, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    present = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    return cpu, next(target for target in TARGETS if target.features <= present)


CPU, TARGET = _choose()
PANEL = TARGET.tile_vectors * TARGET.vector_bytes // 4  # Training rows that a tile takes at once.
PANEL_BIAS, QUERY_RANGE = TARGET.panel_bias, TARGET.query_range
