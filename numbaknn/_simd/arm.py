"""Micro-kernels for 64-bit ARM."""

from typing import Any

from numbaknn._simd import ir
from numbaknn._simd.contract import Target
from numbaknn._simd.portable import compress_lane_by_lane, micro_kernels, short_step


def _byte_step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
    panel, query = (ir.as_lanes(builder, vector, ir.INT8) for vector in (panel, query))
    return ir.call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, panel, query)


NEON = Target(
    "neon",
    frozenset({"dotprod"}),
    16,
    4,
    6,
    micro_kernels(_byte_step, 0, short_step),
    _byte_step,
    compress_lane_by_lane,
)
