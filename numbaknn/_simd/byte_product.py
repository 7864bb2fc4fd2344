"""The product of two rows of 8-bit codes, for pairs too scattered for the tile."""

from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._simd import ir
from numbaknn._simd.targets import PANEL_BIAS, TARGET


@intrinsic
def byte_product(_: Any, query: Any, row: Any, size: Any) -> Any:
    """The sum of products, panel bias included, of whole cache lines of codes at two addresses."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        codes = llvm.VectorType(ir.INT8, TARGET.vector_bytes)
        words = llvm.VectorType(ir.INT32, TARGET.vector_bytes // 4)
        sums = cgutils.alloca_once_value(builder, words(None))
        with cgutils.for_range_slice(builder, ir.INT64(0), values[2], ir.INT64(codes.count)) as (
            at,
            _,
        ):
            left, right = (
                builder.load(ir.pointer_at(builder, base, at, codes), align=1)
                for base in values[:2]
            )
            biased = builder.xor(right, ir.constant(codes, PANEL_BIAS))
            # From zero each time, so that steps need not wait for one another.
            step = TARGET.byte_step(builder, words(None), biased, left)
            builder.store(builder.add(builder.load(sums), step), sums)
        return ir.call(
            builder, f"llvm.vector.reduce.add.{ir.suffix(words)}", ir.INT32, builder.load(sums)
        )

    return types.int32(*[types.int64] * 3), build
