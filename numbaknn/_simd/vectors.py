"""A vector type for Numba, so that kernels can say in plain Python what each lane does.

Arithmetic is strict IEEE, lane by lane, and a scalar operand stands for a vector of copies. A
comparison gives an int64 with one bit a lane. LLVM splits a vector into whatever registers exist.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from numbaknn._runtime.jit import inline
from numbaknn._simd import ir
from numbaknn._simd.targets import TARGET

Vector = Any


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"vector({dtype} x {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, llvm.VectorType(element, vector.lanes))


def _vector_among(operands: Any) -> Any:
    return next((operand for operand in operands if isinstance(operand, VectorType)), None)


def _as_vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    vector = _vector_among(signature.args)
    return [
        value
        if operand == vector
        else ir.splat(builder, context.cast(builder, value, operand, vector.dtype), vector.lanes)
        for operand, value in zip(signature.args, values, strict=True)
    ]


def define_operator(operation: Any, emit: Callable[..., Any], result: Any = None) -> None:
    def typer(left: Any, right: Any) -> Any:
        vector = _vector_among((left, right))
        return vector and (result or vector)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_as_vectors(context, builder, signature, values))

    type_callable(operation)(lambda context: typer)
    for operands in (VectorType, VectorType), (VectorType, types.Number):
        lower_builtin(operation, *operands)(lower)
    lower_builtin(operation, types.Number, VectorType)(lower)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        is_integer = isinstance(left.type.element, llvm.IntType)
        lanes = (builder.icmp_signed if is_integer else builder.fcmp_ordered)(symbol, left, right)
        return builder.zext(builder.bitcast(lanes, llvm.IntType(left.type.count)), ir.INT64)

    return emit


def _arithmetic(instruction: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        is_integer = isinstance(left.type.element, llvm.IntType)
        return getattr(builder, instruction if is_integer else f"f{instruction}")(left, right)

    return emit


for _name, _instruction in {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}.items():
    for _prefix in "", "i":
        define_operator(getattr(operator, _prefix + _name), _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "eq": "=="}.items():
    define_operator(getattr(operator, _name), _comparison(_symbol), types.int64)


def _lanewise(emit: Callable[..., Any], operands: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_as_vectors(context, builder, signature, values))

    return _vector_among(operands)(*operands), build


def _named(name: str) -> Callable[..., Any]:
    return lambda builder, *vectors: ir.lanewise(builder, name, *vectors)


def _unary(name: str) -> Any:
    return intrinsic(lambda _, vector: _lanewise(_named(name), (vector,)))


absolute, square_root, nearest_integer = _unary("fabs"), _unary("sqrt"), _unary("rint")
larger = intrinsic(lambda _, left, right: _lanewise(ir.larger, (left, right)))
smaller = intrinsic(lambda _, left, right: _lanewise(ir.smaller, (left, right)))


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend, fused where the CPU can. Never for a reference distance."""
    return _lanewise(_named("fmuladd"), (left, right, addend))


@intrinsic
def if_below(_: Any, vector: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `vector` is below `limit`, and `otherwise` in the rest."""

    def emit(builder: Any, vector: Any, limit: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", vector, limit), then, otherwise)

    return _lanewise(emit, (vector, limit, then, otherwise))


@inline
def below_or(vector: Vector, limit: Any, otherwise: Any) -> Vector:
    return if_below(vector, limit, vector, otherwise)


@intrinsic(prefer_literal=True)
def exchange(_: Any, vector: Any, distance: Any) -> Any:
    """Swap each lane with the one whose number differs in the bit `distance`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = [lane ^ distance.literal_value for lane in range(vector.lanes)]
        return ir.pick(builder, values[0], lanes)

    return vector(vector, distance), build


@intrinsic(prefer_literal=True)
def lane_of(_: Any, vector: Any, lane: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(values[0], ir.INT32(lane.literal_value))

    return vector.dtype(vector, lane), build


def _reduction(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = values[0]
            while (half := value.type.count // 2) > 0:  # The same order on every CPU.
                low, high = range(half), range(half, 2 * half)
                value = combine(
                    builder, ir.pick(builder, value, low), ir.pick(builder, value, high)
                )
            return builder.extract_element(value, ir.INT32(0))

        return vector.dtype(vector), build

    return reduce


total = _reduction(llvm.IRBuilder.fadd)
largest, smallest = _reduction(ir.larger), _reduction(ir.smaller)


@intrinsic(prefer_literal=True)
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    """A vector of copies of `scalar`."""
    vector = VectorType(types.unliteral(scalar), lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.splat(builder, values[0], vector.lanes)

    return vector(vector.dtype, lanes), build


def _cells(context: Any, builder: Any, signature: Any, values: Any, vector: VectorType) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    is_tuple = isinstance(index_type, types.BaseTuple)
    index = cgutils.unpack_tuple(builder, values[1]) if is_tuple else [values[1]]
    first = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(first, context.get_value_type(vector).as_pointer())


def _loading(operands: tuple[Any, ...], lanes: int) -> Any:
    vector = VectorType(operands[0].dtype, lanes)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_cells(context, builder, signature, values, vector), align=1)

    return vector(*operands), build


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`lanes` consecutive cells of a C-ordered array, starting at `index`."""
    return _loading((array, index, lanes), lanes.literal_value)


@intrinsic
def load_like(_: Any, array: Any, index: Any, other: Any) -> Any:
    """As `load`, with as many lanes as the vector `other`."""
    return _loading((array, index, other), other.lanes)


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    result = context.get_value_type(target)
    if source == target:
        return value
    if isinstance(target.dtype, types.Integer):
        return builder.trunc(builder.fptosi(value, llvm.VectorType(ir.INT32, target.lanes)), result)
    if isinstance(source.dtype, types.Integer):
        return builder.sitofp(value, result)
    widens = target.dtype.bitwidth > source.dtype.bitwidth
    return (builder.fpext if widens else builder.fptrunc)(value, result)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector`, converted to the array's type, into consecutive cells."""
    stored = VectorType(array.dtype, vector.lanes)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = _convert(context, builder, values[2], vector, stored)
        builder.store(value, _cells(context, builder, signature, values, stored), align=1)

    return types.none(array, index, vector), build


@intrinsic
def store_compressed(_: Any, array: Any, index: Any, vector: Any, bits: Any) -> Any:
    """Write the lanes whose bit is set, side by side. A whole vector may be overwritten."""
    assert array.dtype == vector.dtype and vector.lanes * vector.dtype.bitwidth == 512

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.ptrtoint(_cells(context, builder, signature, values, vector), ir.INT64)
        integers = llvm.VectorType(llvm.IntType(vector.dtype.bitwidth), vector.lanes)
        TARGET.compress(builder, address, builder.bitcast(values[2], integers), values[3])

    return types.none(array, index, vector, types.int64), build


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """`vector` in another floating-point type."""
    result = VectorType(dtype.instance_type, vector.lanes)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _convert(context, builder, values[0], vector, result)

    return result(vector, dtype), build


def _on_bits(emit: Callable[..., Any]) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, values[0])

    return intrinsic(lambda _, bits: (types.int64(types.int64), build))


# For counts from 1 to 64.
first_bits = _on_bits(
    lambda builder, count: builder.lshr(ir.INT64(-1), builder.sub(ir.INT64(64), count))
)
count_bits = _on_bits(llvm.IRBuilder.ctpop)
lowest_bit = _on_bits(lambda builder, bits: builder.cttz(bits, cgutils.false_bit))
without_lowest_bit = _on_bits(
    lambda builder, bits: builder.and_(bits, builder.sub(bits, ir.INT64(1)))
)
