"""Convert consecutive numbers of any supported type to float64, and notice those that cannot be."""

from typing import Any

import numpy as np
from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._simd import ir

LANES = 16  # Rows of float64 are padded with zeros to a multiple of this.
# An element's kind is its place here. Those up to float32 are exact in float32.
DTYPES = tuple(
    map(np.dtype, ["?", "u1", "i1", "u2", "i2", "f2", "f4", "f8", "u4", "i4", "u8", "i8"])
)
INT8, FLOAT16, FLOAT32, FLOAT64 = (
    DTYPES.index(np.dtype(name)) for name in ("i1", "f2", "f4", "f8")
)

_DOUBLES, _WORDS = llvm.VectorType(ir.FLOAT64, LANES), llvm.VectorType(ir.INT64, LANES)
_FLAGS = llvm.VectorType(llvm.IntType(1), LANES)


def _from_half(builder: Any, raw: Any) -> tuple[Any, Any]:
    # By hand, since on CPUs without half-precision instructions LLVM calls a missing routine.
    # No subnormal number arises on the way, since another library may have set those to read as 0.
    bits = builder.zext(raw, _WORDS)
    magnitude = builder.and_(bits, ir.constant(_WORDS, 0x7FFF))
    sign = builder.shl(builder.xor(bits, magnitude), ir.constant(_WORDS, 48))
    is_small = builder.icmp_unsigned("<", magnitude, ir.constant(_WORDS, 0x400))
    # A subnormal half is read with the least normal exponent, and then loses the implied 1.
    exponent = builder.select(is_small, *(ir.constant(_WORDS, n << 52) for n in (1009, 1008)))
    moved = builder.add(builder.shl(magnitude, ir.constant(_WORDS, 42)), exponent)
    implied = builder.select(is_small, ir.constant(_DOUBLES, 2.0**-14), _DOUBLES(None))
    sizes = builder.bitcast(builder.fsub(builder.bitcast(moved, _DOUBLES), implied), _WORDS)
    bad = builder.icmp_unsigned(">=", magnitude, ir.constant(_WORDS, 0x7C00))
    not_finite = builder.select(bad, ir.constant(_WORDS, 0x7FF << 52), _WORDS(None))
    return builder.bitcast(builder.or_(builder.or_(sizes, sign), not_finite), _DOUBLES), bad


def _from_float(builder: Any, raw: Any, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    element = ir.FLOAT32 if dtype.itemsize == 4 else ir.FLOAT64
    values = builder.bitcast(raw, llvm.VectorType(element, LANES))
    gap = builder.fsub(values, values)
    bad = builder.fcmp_unordered("!=", gap, ir.constant(gap.type, 0.0))
    return (builder.fpext(values, _DOUBLES) if dtype.itemsize == 4 else values), bad


def _from_integer(builder: Any, raw: Any, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    signed = dtype.kind == "i"
    if dtype.kind == "b":
        raw = builder.icmp_unsigned("!=", raw, ir.constant(raw.type, 0))
    values = (builder.sitofp if signed else builder.uitofp)(raw, _DOUBLES)
    if dtype.itemsize < 8:
        return values, _FLAGS(None)
    # The largest integers round up out of their type, so clamp before converting back.
    top = float(np.nextafter(float(np.iinfo(dtype).max), 0))
    clamped = ir.smaller(builder, values, ir.constant(_DOUBLES, top))
    restored = (builder.fptosi if signed else builder.fptoui)(clamped, _WORDS)
    return values, builder.icmp_unsigned("!=", restored, raw)


def _to_doubles(builder: Any, raw: Any, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The values, and the lanes that are not finite or not exact."""
    if dtype.kind != "f":
        return _from_integer(builder, raw, dtype)
    return _from_half(builder, raw) if dtype.itemsize == 2 else _from_float(builder, raw, dtype)


def _load_first(builder: Any, pointer: Any, count: Any, lanes: int) -> Any:
    """A vector of the first `count` values, fewer than `lanes` or as many, and then zeros."""
    part = llvm.VectorType(pointer.type.pointee.element, lanes)
    # A comparison, since AVX2 would turn an integer's bits into a mask one lane at a time.
    counts = ir.splat(builder, builder.trunc(count, part.element), lanes)
    present = builder.icmp_signed("<", part(list(range(lanes))), counts)
    operands = builder.bitcast(pointer, part.as_pointer()), ir.INT32(1), present, part(None)
    values = ir.call(builder, f"llvm.masked.load.{ir.suffix(part)}.p0", part, *operands)
    order = llvm.VectorType(ir.INT32, LANES)([min(lane, lanes) for lane in range(LANES)])
    return builder.shuffle_vector(values, part(None), order)


def _emit_loop(builder: Any, dtype: np.dtype[Any], values: Any, faults: Any) -> None:
    source, count, target = values
    raw_type = llvm.VectorType(llvm.IntType(8 * dtype.itemsize), LANES)

    def raw_at(block: Any) -> Any:
        offset = builder.mul(block, ir.INT64(LANES * dtype.itemsize))
        return ir.pointer_at(builder, source, offset, raw_type)

    def convert(block: Any, raw: Any) -> None:
        doubles, bad = _to_doubles(builder, raw, dtype)
        offset = builder.mul(block, ir.INT64(LANES * 8))
        builder.store(doubles, ir.pointer_at(builder, target, offset, _DOUBLES), align=1)
        builder.store(builder.or_(builder.load(faults), builder.bitcast(bad, ir.INT16)), faults)

    whole, rest = builder.udiv(count, ir.INT64(LANES)), builder.urem(count, ir.INT64(LANES))
    with cgutils.for_range(builder, whole) as loop:
        convert(loop.index, builder.load(raw_at(loop.index), align=1))
    with builder.if_then(cgutils.is_not_null(builder, rest)):
        tail = cgutils.alloca_once(builder, raw_type)
        # Lanes that are masked off can still wait for their cache line, so short tails load few.
        with builder.if_else(builder.icmp_unsigned("<=", rest, ir.INT64(4))) as branches:
            for branch, lanes in zip(branches, (4, LANES), strict=True):
                with branch:
                    builder.store(_load_first(builder, raw_at(whole), rest, lanes), tail)
        convert(whole, builder.load(tail))


@intrinsic
def widen(_: Any, kind: Any, source: Any, count: Any, target: Any) -> Any:
    """Convert `count` numbers between two addresses, and tell whether all are finite and exact."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        faults = cgutils.alloca_once_value(builder, ir.INT16(0))
        done = builder.append_basic_block()
        switch = builder.switch(values[0], done)
        for number, dtype in enumerate(DTYPES):
            block = builder.append_basic_block()
            switch.add_case(ir.INT64(number), block)
            builder.position_at_end(block)
            _emit_loop(builder, dtype, values[1:], faults)
            builder.branch(done)
        builder.position_at_end(done)
        return cgutils.is_null(builder, builder.load(faults))

    return types.boolean(*[types.int64] * 4), build


@intrinsic
def swap_bytes(_: Any, word: Any) -> Any:
    """An integer with its bytes in the other order."""
    return word(word), lambda context, builder, signature, values: builder.bswap(values[0])
