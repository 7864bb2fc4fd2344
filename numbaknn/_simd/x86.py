"""Micro-kernels for x86-64, whose byte instructions take one side unsigned."""

from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils

from numbaknn._simd import ir
from numbaknn._simd.contract import BYTES, GAP, PRODUCT, BytePacking, MicroKernel, Target
from numbaknn._simd.portable import micro_kernels, smaller_bytes

_BIAS = 128
_WORDS = 8  # In an AVX2 vector.
# By the number of 32-bit lanes.
_PMADDWD = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}
_PMADDUBSW = {8: "llvm.x86.avx2.pmadd.ub.sw", 16: "llvm.x86.avx512.pmaddubs.w.512"}


def _short_products(builder: Any, words: Any, left: Any, right: Any) -> Any:
    left, right = (ir.as_lanes(builder, vector, ir.INT16) for vector in (left, right))
    return ir.call(builder, _PMADDWD[words.count], words, left, right)


def _short_step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
    """With VNNI, LLVM makes one instruction of the two where that is faster."""
    return builder.add(sums, _short_products(builder, sums.type, panel, query))


def _vnni_step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
    # Newer releases of LLVM declare these operands as bytes, and convert this older form.
    panel, query = (ir.as_lanes(builder, vector, ir.INT32) for vector in (panel, query))
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}"
    return ir.call(builder, name, sums.type, sums, panel, query)


def _narrow_step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
    """Two 16-bit sums a lane. A pair of products saturates past 32,767; 2 x 255 x 64 fits."""
    panel, query = (ir.as_lanes(builder, vector, ir.INT8) for vector in (panel, query))
    halves = llvm.VectorType(ir.INT16, 2 * sums.type.count)
    pairs = ir.call(builder, _PMADDUBSW[sums.type.count], halves, panel, query)
    return builder.bitcast(builder.add(builder.bitcast(sums, halves), pairs), sums.type)


def _add_halves(builder: Any, sums: Any) -> Any:
    return _short_products(builder, sums.type, sums, ir.constant(sums.type, 0x10001))


def _widening_step(builder: Any, sums: Any, panel: Any, query: Any) -> Any:
    pairs = _narrow_step(builder, sums.type(None), panel, query)
    return builder.add(sums, _add_halves(builder, pairs))


def _compressing_orders(module: Any, lanes: int) -> Any:
    """For each choice among `lanes` lanes, the order of words that puts the chosen ones first."""
    name, words = f"compress_orders_{lanes}", _WORDS // lanes
    orders = bytearray(
        word
        for bits in range(1 << lanes)
        for word in sorted(range(_WORDS), key=lambda word: ~bits >> word // words & 1)
    )
    return module.globals.get(name) or cgutils.global_constant(
        module, name, cgutils.make_bytearray(orders)
    )


def _compress_256(builder: Any, address: Any, vector: Any, bits: Any) -> None:
    """AVX2 cannot compress, but it can permute by an order from a table."""
    size = vector.type.element.width // 8
    lanes, words = 4 * _WORDS // size, llvm.VectorType(ir.INT32, _WORDS)
    orders = builder.ptrtoint(_compressing_orders(builder.module, lanes), ir.INT64)
    for first in range(0, vector.type.count, lanes):
        chosen = builder.and_(builder.lshr(bits, ir.INT64(first)), ir.INT64((1 << lanes) - 1))
        at = builder.mul(chosen, ir.INT64(_WORDS))
        order = builder.load(
            ir.pointer_at(builder, orders, at, llvm.VectorType(ir.INT8, _WORDS)), align=1
        )
        part = builder.bitcast(ir.pick(builder, vector, range(first, first + lanes)), words)
        moved = ir.call(builder, "llvm.x86.avx2.permd", words, part, builder.zext(order, words))
        builder.store(moved, ir.pointer_at(builder, address, 0, words), align=1)
        address = builder.add(address, builder.mul(builder.ctpop(chosen), ir.INT64(size)))


def _compress_512(builder: Any, address: Any, vector: Any, bits: Any) -> None:
    lanes = vector.type
    flags = llvm.VectorType(llvm.IntType(1), lanes.count)
    chosen = builder.bitcast(builder.trunc(bits, llvm.IntType(lanes.count)), flags)
    name = f"llvm.x86.avx512.mask.compress.{ir.suffix(lanes)}"
    moved = ir.call(builder, name, lanes, vector, vector, chosen)
    builder.store(moved, ir.pointer_at(builder, address, 0, lanes), align=1)


_COMPRESS = {32: _compress_256, 64: _compress_512}


def _with_vnni(name: str, features: set[str], vector_bytes: int, vectors: int) -> Target:
    kernels, packing = micro_kernels(_vnni_step, _BIAS, _short_step), BytePacking(_BIAS)
    return Target(
        name,
        frozenset(features),
        vector_bytes,
        vectors,
        6,
        kernels,
        _vnni_step,
        _COMPRESS[vector_bytes],
        packing,
    )


def _without_vnni(name: str, features: set[str], vector_bytes: int, vectors: int) -> Target:
    """Widening once a chunk rather than once a word halves the multiplications."""
    kernels = micro_kernels(_widening_step, _BIAS, _short_step) | {
        (BYTES, PRODUCT): MicroKernel(_narrow_step, _add_halves, is_seeded=True),
        (BYTES, GAP): MicroKernel(smaller_bytes(_narrow_step, _BIAS), _add_halves),
    }
    shape, packing = (vector_bytes, vectors, 6), BytePacking(_BIAS, query_range=64, narrow_chunk=16)
    return Target(
        name, frozenset(features), *shape, kernels, _widening_step, _COMPRESS[vector_bytes], packing
    )


AVX512_VNNI = _with_vnni("avx512-vnni", {"avx512vnni", "avx512bw"}, 64, 4)
AVX512 = _without_vnni("avx512", {"avx512bw"}, 64, 4)
AVX_VNNI = _with_vnni("avx-vnni", {"avxvnni", "avx2"}, 32, 2)
AVX2 = _without_vnni("avx2", {"avx2"}, 32, 2)
