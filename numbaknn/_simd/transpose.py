"""Transpose words: rows into the lanes of a panel, or a block of a matrix."""

from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._runtime.jit import inline, kernel
from numbaknn._simd import ir
from numbaknn._simd.contract import BYTES
from numbaknn._simd.targets import PANEL, PANEL_BIAS, TARGET
from numbaknn._simd.tile import Tile, word_size

GROUP = 16  # Rows that are transposed together. A panel is a whole number of groups.
_VECTOR_BYTES = TARGET.vector_bytes


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Interleaving the two halves of a square log2(side) times transposes it."""
    side, half = len(vectors), len(vectors) // 2
    orders = [
        llvm.VectorType(ir.INT32, side)([first + i // 2 + i % 2 * side for i in range(side)])
        for first in (0, half)
    ]
    for _ in range(side.bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [builder.shuffle_vector(*pair, order) for pair in pairs for order in orders]
    return vectors


def _square_mover(size: int) -> Any:
    side = _VECTOR_BYTES // size
    vector = llvm.VectorType(llvm.IntType(8 * size), side)

    @intrinsic
    def move_square(
        _: Any, source: Any, stride: Any, target: Any, step: Any, lines: Any, flip: Any
    ) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            source, stride, target, step, lines, flip = values
            offsets = [builder.mul(stride, ir.INT64(row)) for row in range(side)]
            rows = [
                builder.load(ir.pointer_at(builder, source, at, vector), align=1) for at in offsets
            ]
            flips = ir.splat(builder, builder.trunc(flip, vector.element), side)
            for line, lanes in enumerate(_transposed(builder, rows)):
                with cgutils.if_likely(builder, builder.icmp_signed(">", lines, ir.INT64(line))):
                    pointer = ir.pointer_at(
                        builder, target, builder.mul(step, ir.INT64(line)), vector
                    )
                    builder.store(builder.xor(lanes, flips), pointer, align=1)

        return types.none(*[types.int64] * 6), build

    return move_square


_move_words, _move_doubles = _square_mover(4), _square_mover(8)


@kernel
def to_lanes(tile: Tile, rows: int, stride: int, panel: int, first_lane: int) -> None:
    """Move a GROUP of rows, padded to whole cache lines, into a panel. Both are addresses."""
    depth, size = tile.depth, word_size(tile.word)
    side = _VECTOR_BYTES // size
    flip = PANEL_BIAS * 0x01010101 if tile.word == BYTES else 0
    for row in range(0, GROUP, side):
        for word in range(0, depth, side):
            source = rows + row * stride + word * size
            target = panel + (word * PANEL + first_lane + row) * size
            if size == 8:
                _move_doubles(source, stride, target, 8 * PANEL, depth - word, flip)
            else:
                _move_words(source, stride, target, 4 * PANEL, depth - word, flip)


@inline
def transpose_group(source: int, target: int, stride: int, size: int) -> None:
    """Transpose a GROUP x GROUP block of cells of `size` bytes, within one matrix."""
    side = _VECTOR_BYTES // 8 if size == 8 else _VECTOR_BYTES // 4
    for column in range(0, GROUP, side):
        for row in range(0, GROUP, side):
            start, end = (
                source + row * stride + column * size,
                target + column * stride + row * size,
            )
            if size == 8:
                _move_doubles(start, stride, end, stride, _VECTOR_BYTES, 0)
            else:
                _move_words(start, stride, end, stride, _VECTOR_BYTES, 0)
