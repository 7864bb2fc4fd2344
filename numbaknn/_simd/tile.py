"""The register tile: the one inner loop behind every fast search and matrix.

For each of a few queries and each of the PANEL rows of a panel,

    sums[query, lane] = the sum of operation(query[word], panel[word, lane])

over `depth` words. These loops know no instruction set: `contract` says what they ask of a CPU. A
query is its words in a row, and then its seeds. Words are summed in chunks, which keeps a panel's
slice in the nearest cache and bounds the rounding error. A sum depends only on its two rows and the
`Tile`, never on their neighbours in the tile.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir as llvm
from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.pointers import address_in
from numbaknn._simd import ir
from numbaknn._simd.contract import (
    BYTES,
    DOUBLES,
    LARGEST_GAP,
    OPERATIONS,
    PRODUCT,
    SHORTS,
    SINGLES,
    SQUARED_GAP,
    WORDS,
    Target,
)
from numbaknn._simd.targets import TARGET

TILE_QUERIES = TARGET.tile_queries
TILE_VECTORS, VECTOR_LANES = TARGET.tile_vectors, TARGET.vector_bytes // 4
STRIP = 48 // TILE_QUERIES * TILE_QUERIES  # Queries whose sums for a panel fit the nearest cache.

_WHOLE_STRIP = np.arange(STRIP, dtype=np.int32)
_WORD_TYPES = {BYTES: ir.INT32, SHORTS: ir.INT32, SINGLES: ir.FLOAT32, DOUBLES: ir.FLOAT64}


class Tile(NamedTuple):
    """What the tile computes."""

    word: int
    operation: int
    depth: int
    chunk: int


@formula
def word_size(word: int) -> int:
    return 8 if word == DOUBLES else 4


@formula
def holds_codes(word: int) -> bool:
    """Whether a word holds integers, whose sums are exact."""
    return (word == BYTES) | (word == SHORTS)


@formula
def first_seed(tile: Tile) -> int:
    """The word of a query at which its seeds start, one for each chunk. Codes come in fours."""
    return (tile.depth + 3) & -4


@formula
def multiplies(operation: int) -> bool:
    return (operation == PRODUCT) | (operation == SQUARED_GAP)


@formula
def relative_error(tile: Tile) -> float:
    """Bound the error of a sum, as a share of the sum of its terms' magnitudes."""
    if holds_codes(tile.word):
        return 0.0
    # A term passes through its chunk's additions, one more for each later chunk, and at most
    # three roundings of its own.
    roundings = min(tile.chunk, tile.depth) + (tile.depth - 1) // tile.chunk + 3
    error = roundings * (2.0**-53 if tile.word == DOUBLES else 2.0**-24)
    return error / (1 - error)


class Operands(NamedTuple):
    """LLVM int64 values that say where one tile reads and writes."""

    queries: Any
    query_stride: Any
    slots: Any  # The address of an int32 list of the queries to take.
    panel: Any
    start: Any
    stop: Any
    seed: Any  # The word of each query that holds this chunk's seed.
    sums: Any


class Variant(NamedTuple):
    """One copy of the tile's loop."""

    word: int
    operation: int
    vectors: int  # The vectors of each panel's line that it sums.


@formula
def _number(variant: Variant) -> int:
    return (variant.vectors * len(WORDS) + variant.word) * len(OPERATIONS) + variant.operation


def _variants(target: Target) -> list[Variant]:
    whole = [Variant(word, operation, target.tile_vectors) for word, operation in target.kernels]
    return whole + [Variant(SINGLES, PRODUCT, part) for part in range(1, target.tile_vectors)]


class TileBuilder:
    """Emits the loop for one variant."""

    def __init__(self, builder: Any, target: Target, variant: Variant) -> None:
        word, operation, self.vectors = variant
        self.builder, self.target, self.word, self.operation = builder, target, word, operation
        self.kernel, self.size = target.kernels[word, operation], word_size(word)
        self.vector = llvm.VectorType(_WORD_TYPES[word], target.vector_bytes // self.size)
        self.span = target.tile_vectors * target.vector_bytes
        self.line = self.span * self.size // 4  # Bytes in one word of every row of a panel.

    def emit(self, operands: Operands, queries: int) -> None:
        # Doubles need twice the registers, so they take the panel in two halves.
        with cgutils.for_range(self.builder, ir.INT64(self.line // self.span)) as half:
            offset = self.builder.mul(half.index, ir.INT64(self.span))
            panel, sums = (self.builder.add(at, offset) for at in (operands.panel, operands.sums))
            operands = operands._replace(panel=panel, sums=sums)
            self._save(operands, self._accumulate(operands, queries))

    def _accumulate(self, operands: Operands, queries: int) -> list[list[Any]]:
        builder, columns = self.builder, range(self.vectors)
        rows = [self._query_address(operands, place) for place in range(queries)]
        seed = builder.mul(operands.seed, ir.INT64(self.size))
        firsts = [
            self._broadcast(row, seed) if self.kernel.is_seeded else self.vector(None)
            for row in rows
        ]
        sums = [[cgutils.alloca_once_value(builder, first) for _ in columns] for first in firsts]
        with cgutils.for_range(builder, operands.stop, start=operands.start) as loop:
            line = builder.mul(loop.index, ir.INT64(self.line))
            panel = [
                builder.load(self._vector_at(operands.panel, line, c), align=1) for c in columns
            ]
            for row, cells in zip(rows, sums, strict=True):
                query = self._broadcast(row, builder.mul(loop.index, ir.INT64(self.size)))
                for cell, lanes in zip(cells, panel, strict=True):
                    builder.store(self.kernel.step(builder, builder.load(cell), lanes, query), cell)
        return [
            [self.kernel.finish(builder, builder.load(cell)) for cell in cells] for cells in sums
        ]

    def _save(self, operands: Operands, sums: list[list[Any]]) -> None:
        builder = self.builder
        cells = [
            (self._vector_at(operands.sums, ir.INT64(query * self.line), column), value)
            for query, values in enumerate(sums)
            for column, value in enumerate(values)
        ]
        with builder.if_else(cgutils.is_null(builder, operands.start)) as (first_chunk, later):
            with first_chunk:
                for pointer, value in cells:
                    builder.store(value, pointer, align=1)
            with later:
                for pointer, value in cells:
                    builder.store(
                        self._join(builder.load(pointer, align=1), value), pointer, align=1
                    )

    def _query_address(self, operands: Operands, place: int) -> Any:
        builder = self.builder
        slot = builder.load(ir.pointer_at(builder, operands.slots, 4 * place, ir.INT32))
        offset = builder.mul(operands.query_stride, builder.zext(slot, ir.INT64))
        return builder.add(operands.queries, offset)

    def _vector_at(self, base: Any, offset: Any, column: int) -> Any:
        offset = self.builder.add(offset, ir.INT64(column * self.target.vector_bytes))
        return ir.pointer_at(self.builder, base, offset, self.vector)

    def _broadcast(self, base: Any, offset: Any) -> Any:
        word = self.builder.load(ir.pointer_at(self.builder, base, offset, self.vector.element))
        return ir.splat(self.builder, word, self.vector.count)

    def _join(self, left: Any, right: Any) -> Any:
        if holds_codes(self.word):
            return self.builder.add(left, right)
        if self.operation == LARGEST_GAP:
            return ir.larger(self.builder, left, right)
        return self.builder.fadd(left, right)


def emit_tiles(builder: Any, target: Target, number: Any, count: Any, operands: Operands) -> None:
    """Emit every variant, each for `count` queries: in whole tiles first, then in smaller ones."""
    done = builder.append_basic_block()
    switch = builder.switch(number, done)
    for variant in _variants(target):
        block = builder.append_basic_block()
        switch.add_case(ir.INT64(_number(variant)), block)
        builder.position_at_end(block)
        tile = TileBuilder(builder, target, variant)
        stop = ir.INT64(0)
        for step in sorted({target.tile_queries, 2, 1}, reverse=True):
            start, stop = (
                stop,
                builder.sub(count, builder.urem(builder.sub(count, stop), ir.INT64(step))),
            )
            with cgutils.for_range_slice(builder, start, stop, ir.INT64(step)) as (first, _):
                slots = builder.add(operands.slots, builder.mul(first, ir.INT64(4)))
                sums = builder.add(operands.sums, builder.mul(first, ir.INT64(tile.line)))
                tile.emit(operands._replace(slots=slots, sums=sums), step)
        builder.branch(done)
    builder.position_at_end(done)


@intrinsic
def _tiles(_: Any, number: Any, count: Any, operands: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        addresses = Operands(*cgutils.unpack_tuple(builder, values[2]))
        emit_tiles(builder, TARGET, values[0], values[1], addresses)

    return types.none(types.int64, types.int64, operands), build


class Strip(NamedTuple):
    """At most STRIP queries."""

    words: int  # The address of query 0.
    stride: int
    slots: int  # The address of an int32 list of the queries to take.
    size: int


@inline
def first_queries(words: int, stride: int, size: int) -> Strip:
    return Strip(words, stride, address_in(_WHOLE_STRIP), size)


@kernel
def run_tile_across(tile: Tile, vectors: int, strip: Strip, panel: int, sums: int) -> None:
    """Fill the first few vectors of each row of sums. Only float32 products may leave some out."""
    number, (words, stride, slots, size) = (
        _number(Variant(tile.word, tile.operation, vectors)),
        strip,
    )
    start, seed = 0, first_seed(tile)
    while start < tile.depth:
        stop = min(start + tile.chunk, tile.depth)
        _tiles(number, size, (words, stride, slots, panel, start, stop, seed, sums))
        start, seed = stop, seed + 1


@inline
def run_tile(tile: Tile, strip: Strip, panel: int, sums: int) -> None:
    """Fill a row of PANEL sums for each query of a strip. `panel` and `sums` are addresses."""
    run_tile_across(tile, TILE_VECTORS, strip, panel, sums)
