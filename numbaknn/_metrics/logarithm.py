"""A natural logarithm for vectors, which the C library lacks. It uses fused multiply-adds."""

import math
from typing import Any

import numpy as np
from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._runtime.jit import inline
from numbaknn._simd import ir
from numbaknn._simd.vectors import Vector, multiply_add

_LOG_2 = math.log(2)
_TWICE_ATANH = tuple(2 / (2 * k + 1) for k in range(10))  # Enough terms up to 0.172.
_ROOT_HALF, _ONE, _TWO_TO_52 = np.array([math.sqrt(0.5), 1, 2**52]).view(np.int64).tolist()


@intrinsic
def _split(_: Any, vector: Any) -> Any:
    """Fractions from sqrt(1/2) to sqrt(2), and the exponents of two that go with them."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, words = values[0].type, llvm.VectorType(ir.INT64, vector.lanes)
        bits = builder.add(builder.bitcast(values[0], words), ir.constant(words, _ONE - _ROOT_HALF))
        low_bits = builder.and_(bits, ir.constant(words, 2**52 - 1))
        fractions = builder.bitcast(builder.add(low_bits, ir.constant(words, _ROOT_HALF)), floats)
        # Few CPUs convert vectors of int64, so the exponent becomes the low bits of a float.
        high_bits = builder.lshr(bits, ir.constant(words, 52))
        biased = builder.bitcast(builder.or_(high_bits, ir.constant(words, _TWO_TO_52)), floats)
        exponents = builder.fsub(biased, ir.constant(floats, 2.0**52 + 1023))
        return context.make_tuple(builder, signature.return_type, [fractions, exponents])

    return types.UniTuple(vector, 2)(vector), build


@intrinsic
def polynomial(_: Any, vector: Any, coefficients: Any) -> Any:
    """By Horner's rule. The tuple of coefficients starts with the constant."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalars = cgutils.unpack_tuple(builder, values[1])
        *lower, result = (ir.splat(builder, scalar, vector.lanes) for scalar in scalars)
        for coefficient in reversed(lower):
            result = ir.lanewise(builder, "fmuladd", result, values[0], coefficient)
        return result

    return vector(vector, coefficients), build


@inline
def logarithm(vector: Vector) -> Vector:
    """For normal positive numbers, within a few units in the last place. Finite for 0."""
    fractions, exponents = _split(vector)
    z = (fractions - 1) / (fractions + 1)
    return multiply_add(z, polynomial(z * z, _TWICE_ATANH), exponents * _LOG_2)
