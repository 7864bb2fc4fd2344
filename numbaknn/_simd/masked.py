"""Load the end of a user's row, which has no padding, without touching the memory after it."""

from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._simd import ir
from numbaknn._simd.vectors import VectorType
from numbaknn._simd.widen import LANES


@intrinsic(prefer_literal=True)
def load_padded(_: Any, row: Any, start: Any, lanes: Any) -> Any:
    """LANES float64: up to `lanes` cells of a 1-D float array from `start` on, and then zeros."""
    count = lanes.literal_value

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(row)(context, builder, values[0])
        first = cgutils.get_item_pointer(context, builder, row, array, [values[1]])
        part = llvm.VectorType(context.get_value_type(row.dtype), count)
        places = llvm.VectorType(llvm.IntType(row.dtype.bitwidth), count)(list(range(count)))
        left = builder.trunc(builder.sub(array.nitems, values[1]), places.type.element)
        is_present = builder.icmp_signed("<", places, ir.splat(builder, left, count))
        if row.is_contig:
            name, source = f"load.{ir.suffix(part)}.p0", builder.bitcast(first, part.as_pointer())
        else:
            stride = ir.splat(builder, builder.extract_value(array.strides, 0), count)
            offsets = builder.mul(stride, stride.type(list(range(count))))
            base = ir.splat(builder, builder.ptrtoint(first, ir.INT64), count)
            name = f"gather.{ir.suffix(part)}.v{count}p0"
            source = builder.inttoptr(
                builder.add(base, offsets), llvm.VectorType(first.type, count)
            )
        operands = source, ir.INT32(1), is_present, part(None)
        cells = ir.call(builder, f"llvm.masked.{name}", part, *operands)
        if row.dtype != types.float64:
            cells = builder.fpext(cells, llvm.VectorType(ir.FLOAT64, count))
        order = llvm.VectorType(ir.INT32, LANES)([min(lane, count) for lane in range(LANES)])
        return builder.shuffle_vector(cells, cells.type(None), order)

    return VectorType(types.float64, LANES)(row, types.int64, lanes), build
