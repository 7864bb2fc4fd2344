"""Sort the lanes of a vector with no branch, by Batcher's bitonic network.

The lanes are float32 that are not negative, so their bits sort as integers do. LLVM makes far
better code for those.
"""

from typing import Any

from llvmlite import ir as llvm
from numba.core import types
from numba.extending import intrinsic

from numbaknn._simd import ir
from numbaknn._simd.vectors import VectorType


def _order_pairs(builder: Any, vector: Any, flip: int) -> Any:
    """Of each lane and the one whose number differs by the bits `flip`, put the lesser first."""
    count = vector.type.count
    partners = ir.pick(builder, vector, [lane ^ flip for lane in range(count)])
    lows, highs = (ir.lanewise(builder, name, vector, partners) for name in ("smin", "smax"))
    order = [lane if lane < lane ^ flip else count + lane for lane in range(count)]
    return builder.shuffle_vector(lows, highs, llvm.VectorType(ir.INT32, count)(order))


def _sort_bitonic_runs(builder: Any, vector: Any, length: int) -> Any:
    while length := length // 2:
        vector = _order_pairs(builder, vector, length)
    return vector


def _sorted(builder: Any, vector: Any) -> Any:
    for level in range(1, vector.type.count.bit_length()):
        vector = _order_pairs(builder, vector, (1 << level) - 1)
        vector = _sort_bitonic_runs(builder, vector, 1 << level - 1)
    return vector


def _as_words(builder: Any, vector: Any) -> Any:
    return builder.bitcast(vector, llvm.VectorType(ir.INT32, vector.type.count))


@intrinsic
def sorted_lanes(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(_sorted(builder, _as_words(builder, values[0])), values[0].type)

    return vector(vector), build


@intrinsic
def merged_lanes(_: Any, left: Any, right: Any) -> Any:
    """From two sorted vectors, the lesser half of their lanes and the greater, both sorted."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rising, others = (_as_words(builder, value) for value in values)
        falling = ir.pick(builder, others, range(left.lanes - 1, -1, -1))
        halves = (ir.lanewise(builder, name, rising, falling) for name in ("smin", "smax"))
        runs = (_sort_bitonic_runs(builder, half, left.lanes) for half in halves)
        vectors = [builder.bitcast(run, values[0].type) for run in runs]
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(left, 2)(left, right), build


@intrinsic
def sorted_with_lanes(_: Any, vector: Any) -> Any:
    """Each lane's bits, with the lane's number in place of the lowest few, in ascending order."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = _as_words(builder, values[0])
        tops = builder.and_(words, ir.constant(words.type, -vector.lanes))
        return _sorted(builder, builder.or_(tops, words.type(list(range(vector.lanes)))))

    return VectorType(types.int32, vector.lanes)(vector), build


@intrinsic
def chosen_or_infinity(_: Any, vector: Any, bits: Any) -> Any:
    """The lanes whose bit is set, and infinity in the rest, which so sort last."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = llvm.VectorType(llvm.IntType(1), vector.lanes)
        chosen = builder.bitcast(builder.trunc(values[1], llvm.IntType(vector.lanes)), flags)
        return builder.select(chosen, values[0], ir.constant(values[0].type, float("inf")))

    return vector(vector, types.int64), build
