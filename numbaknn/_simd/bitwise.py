"""Bitwise arithmetic on lines: vectors of eight int64, which fill one cache line."""

import operator
from typing import Any

import numpy as np
from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._runtime.jit import inline
from numbaknn._runtime.pointers import view
from numbaknn._simd import ir
from numbaknn._simd.vectors import Vector, VectorType, define_operator, load

LINE = 8  # Words of 64 bits.

for _operation, _emit in {
    operator.and_: llvm.IRBuilder.and_,
    operator.or_: llvm.IRBuilder.or_,
    operator.xor: llvm.IRBuilder.xor,
    operator.lshift: llvm.IRBuilder.shl,
    operator.rshift: llvm.IRBuilder.lshr,  # Zeros come in, whatever the sign.
}.items():
    define_operator(_operation, _emit)


@inline
def line_at(address: int) -> Vector:
    return load(view(address, (LINE,), np.int64), 0, LINE)


def emit_popcounts(builder: Any, line: Any) -> Any:
    """One instruction with AVX-512 VPOPCNTDQ, `cnt` on NEON, and a lookup of nibbles on AVX2."""
    return ir.lanewise(builder, "ctpop", line)


@intrinsic
def popcounts(_: Any, line: Any) -> Any:
    """The number of bits that are set in each word."""
    return line(line), lambda context, builder, signature, values: emit_popcounts(builder, *values)


def _over_words(name: str) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.call(builder, f"llvm.vector.reduce.{name}.v{LINE}i64", ir.INT64, *values)

    return intrinsic(lambda _, line: (types.int64(line), build))


sum_of_words, union_of_words = _over_words("add"), _over_words("or")


@intrinsic
def as_floats(_: Any, line: Any) -> Any:
    """Counts below 2^31 as float64. Few CPUs convert 64-bit integers a vector at a time."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        narrow = builder.trunc(values[0], llvm.VectorType(ir.INT32, LINE))
        return builder.sitofp(narrow, llvm.VectorType(ir.FLOAT64, LINE))

    return VectorType(types.float64, LINE)(line), build


@intrinsic
def bit_length(_: Any, number: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sub(ir.INT64(64), builder.ctlz(values[0], cgutils.false_bit))

    return types.int64(types.int64), build


@intrinsic
def reverse_each_byte(_: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bswap(builder.bitreverse(values[0]))

    return types.int64(types.int64), build
