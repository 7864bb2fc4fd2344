"""Micro-kernels in plain LLVM IR, which any CPU can run and the other targets start from."""

from typing import Any

from llvmlite import ir as llvm

from numbaknn._simd import ir
from numbaknn._simd.contract import (
    BYTES,
    DOUBLES,
    GAP,
    LARGEST_GAP,
    PRODUCT,
    SHORTS,
    SINGLES,
    SQUARED_GAP,
    MicroKernel,
    Step,
    Target,
)


def _product_step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
    return ir.lanewise(builder, "fmuladd", panel, query, sums)


def _squared_gap_step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
    gap = builder.fsub(panel, query)
    return ir.lanewise(builder, "fmuladd", gap, gap, sums)


def _gap_step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
    return builder.fadd(sums, ir.lanewise(builder, "fabs", builder.fsub(panel, query)))


def _largest_gap_step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
    return ir.larger(builder, sums, ir.lanewise(builder, "fabs", builder.fsub(panel, query)))


def short_step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
    # LLVM knows this shape as a widening multiply and pairwise add, which every CPU has.
    wide = llvm.VectorType(ir.INT32, 2 * sums.type.count)
    left, right = (builder.sext(ir.as_lanes(builder, v, ir.INT16), wide) for v in (panel, query))
    products = builder.mul(left, right)
    even, odd = (ir.pick(builder, products, range(first, wide.count, 2)) for first in (0, 1))
    return builder.add(sums, builder.add(even, odd))


def _byte_step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
    def signed_bytes(vector: Any) -> tuple[Any, Any]:
        halves = ir.as_lanes(builder, vector, ir.INT16)
        eight = ir.constant(halves.type, 8)
        return builder.ashr(builder.shl(halves, eight), eight), builder.ashr(halves, eight)

    for left, right in zip(signed_bytes(panel), signed_bytes(query), strict=True):
        sums = short_step(builder, sums, left, right)
    return sums


def smaller_bytes(product_step: Step, bias: int) -> Step:
    """A step that sums min(x, y), since |x - y| = x + y - 2 min(x, y) takes half the work."""

    def step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
        panel, query = (ir.as_lanes(builder, vector, ir.INT8) for vector in (panel, query))
        biased = builder.xor(query, ir.constant(query.type, bias))
        smaller = ir.lanewise(builder, "umin" if bias else "smin", panel, biased)
        return product_step(builder, sums, smaller, ir.constant(query.type, 1))

    return step


def compress_lane_by_lane(builder: Any, address: Any, vector: Any, bits: Any) -> None:
    """Every lane is stored and only the chosen ones advance, so no branch is mispredicted."""
    lane_type = vector.type.element
    for lane in range(vector.type.count):
        value = builder.extract_element(vector, ir.INT32(lane))
        builder.store(value, ir.pointer_at(builder, address, 0, lane_type))
        is_chosen = builder.and_(builder.lshr(bits, ir.INT64(lane)), ir.INT64(1))
        address = builder.add(address, builder.mul(is_chosen, ir.INT64(lane_type.width // 8)))


def micro_kernels(byte_step: Step, bias: int, short: Step) -> dict[tuple[int, int], MicroKernel]:
    """A full set, from a target's two integer steps."""
    float_steps: dict[int, Step] = {
        PRODUCT: _product_step,
        SQUARED_GAP: _squared_gap_step,
        GAP: _gap_step,
        LARGEST_GAP: _largest_gap_step,
    }
    steps = {(word, name): float_steps[name] for word in (SINGLES, DOUBLES) for name in float_steps}
    steps[BYTES, PRODUCT], steps[BYTES, GAP] = byte_step, smaller_bytes(byte_step, bias)
    steps[SHORTS, PRODUCT] = short
    return {key: MicroKernel(step) for key, step in steps.items()}


PORTABLE = Target(
    "portable",
    frozenset(),
    16,
    4,
    2,
    micro_kernels(_byte_step, 0, short_step),
    _byte_step,
    compress_lane_by_lane,
)
