"""Take an x86 vector path that this CPU lacks, with each missing instruction spelled out.

LLVM cuts vectors down to what the CPU has, so everything else runs as it would on the real path:
its panels, packing, bounds and plans. It needs AVX2.
"""

import sys

from llvmlite import ir as llvm

from numbaknn._runtime import cpu
from numbaknn._simd import ir

FEATURES = {
    "avx512-vnni": {"avx512bw", "avx512vnni"},
    "avx512": {"avx512bw"},
    "avx-vnni": {"avxvnni"},
}
_call = ir.call


def _sums_of_products(builder, left, right, lanes, is_left_signed):
    """Add neighbouring products of two vectors of narrow integers, into `lanes` int32."""
    count = left.type.count
    wide = llvm.VectorType(ir.INT32, count)
    left = (builder.sext if is_left_signed else builder.zext)(left, wide)
    products, step = builder.mul(left, builder.sext(right, wide)), count // lanes
    sums = ir.pick(builder, products, range(0, count, step))
    for first in range(1, step):
        sums = builder.add(sums, ir.pick(builder, products, range(first, count, step)))
    return sums


def _vpdpbusd(builder, result, sums, *operands):
    left, right = (ir.as_lanes(builder, operand, ir.INT8) for operand in operands)
    return builder.add(sums, _sums_of_products(builder, left, right, result.count, False))


def _vpmaddwd(builder, result, left, right):
    return _sums_of_products(builder, left, right, result.count, True)


def _vpmaddubsw(builder, result, left, right):
    sums = _sums_of_products(builder, left, right, result.count, False)
    sums = ir.lanewise(builder, "smin", sums, ir.constant(sums.type, 32767))
    return builder.trunc(ir.lanewise(builder, "smax", sums, ir.constant(sums.type, -32768)), result)


def _vpcompress(builder, result, vector, rest, chosen):
    place = ir.INT32(0)
    for lane in map(ir.INT32, range(result.count)):
        is_chosen = builder.extract_element(chosen, lane)
        moved = builder.insert_element(rest, builder.extract_element(vector, lane), place)
        rest = builder.select(is_chosen, moved, rest)
        place = builder.add(place, builder.zext(is_chosen, ir.INT32))
    return rest


_SPELLED_OUT = {
    "llvm.x86.avx512.vpdpbusd": _vpdpbusd,
    "llvm.x86.avx512.pmaddw": _vpmaddwd,
    "llvm.x86.avx512.pmaddubs": _vpmaddubsw,
    "llvm.x86.avx512.mask.compress": _vpcompress,
}


def _call_or_spell_out(builder, name, result, *arguments):
    for prefix, spell_out in _SPELLED_OUT.items():
        if name.startswith(prefix):
            return spell_out(builder, result, *arguments)
    return _call(builder, name, result, *arguments)


def emulate(path):
    """Make this process take `path`. The extra feature gives its kernels a cache of their own."""
    assert "numbaknn._runtime.cache" not in sys.modules, "the path has been chosen already"
    cpu.FEATURES = cpu.LEVELS[-1] | FEATURES[path] | {"emulated"}
    ir.call = _call_or_spell_out
