"""The product of two rows of 8-bit codes, for pairs too scattered for the tile."""

from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._simd import ir
from numbaknn._simd.targets import TARGET

_LINE = 64


@intrinsic
def byte_product(_: Any, query: Any, row: Any, size: Any) -> Any:
    """The sum of products of whole cache lines of codes. Those at `row` have the panels' bias."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        codes = llvm.VectorType(ir.INT8, TARGET.vector_bytes)
        words = llvm.VectorType(ir.INT32, TARGET.vector_bytes // 4)
        sums = cgutils.alloca_once_value(builder, words(None))
        with cgutils.for_range_slice(builder, ir.INT64(0), values[2], ir.INT64(_LINE)) as (line, _):
            step = words(None)  # From zero each time, so that lines need not wait for one another.
            for offset in range(0, _LINE, codes.count):
                at = builder.add(line, ir.INT64(offset))
                left, right = (ir.pointer_at(builder, base, at, codes) for base in values[:2])
                operands = builder.load(right, align=1), builder.load(left, align=1)
                step = TARGET.byte_step(builder, step, *operands)
            builder.store(builder.add(builder.load(sums), step), sums)
        name = f"llvm.vector.reduce.add.{ir.suffix(words)}"
        return ir.call(builder, name, ir.INT32, builder.load(sums))

    return types.int32(*[types.int64] * 3), build
