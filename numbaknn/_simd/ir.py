"""Small conveniences for building LLVM vector IR."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

INT8, INT16, INT32, INT64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
FLOAT32, FLOAT64 = ir.FloatType(), ir.DoubleType()


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic by its full name."""
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), arguments)


def suffix(vector: Any) -> str:
    """How a vector type is spelled in the name of an intrinsic."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def lanewise(builder: Any, name: str, *vectors: Any) -> Any:
    """Call a generic intrinsic, such as sqrt, on vectors of one type."""
    return call(builder, f"llvm.{name}.{suffix(vectors[0].type)}", vectors[0].type, *vectors)


def constant(vector: Any, value: float) -> Any:
    return ir.Constant(vector, [vector.element(value)] * vector.count)


def as_lanes(builder: Any, vector: Any, element: Any) -> Any:
    """The bits of an integer vector, as lanes of another integer type."""
    count = vector.type.count * vector.type.element.width // element.width
    return builder.bitcast(vector, ir.VectorType(element, count))


def pick(builder: Any, vector: Any, lanes: Any) -> Any:
    """A vector of the given lanes of another."""
    order = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, order)


def splat(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, INT32(0))
    return pick(builder, single, [0] * lanes)


def larger(builder: Any, left: Any, right: Any) -> Any:
    """The lanewise maximum, or `right` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def smaller(builder: Any, left: Any, right: Any) -> Any:
    """The lanewise minimum, or `right` where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def pointer_at(builder: Any, base: Any, offset: Any, target: Any) -> Any:
    """A pointer to `target`, `offset` bytes past the address `base`."""
    offset = INT64(offset) if isinstance(offset, int) else offset
    start = builder.inttoptr(base, INT8.as_pointer())
    return builder.bitcast(builder.gep(start, [offset]), target.as_pointer())
