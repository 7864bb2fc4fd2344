"""Each vector path gives the oracle's bits where this CPU can run it, and compiles where not.

The widest path is emulated if need be, since its panels and codes differ most from the others'.
"""

import hashlib
import platform

import naive
import pytest
from engine.checks import SCREENED_METRICS, assert_matrices_accurate, assert_same, forced
from engine.samples import KINDS, sample
from llvmlite import binding, ir
from process.running import run

import numbaknn as nk
from numbaknn._simd.targets import TARGET, TARGETS
from numbaknn._simd.tile import Operands, emit_tiles

AVX2 = "+avx,+avx2,+fma"
X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
# For each path: an architecture, the features that select it, and the instruction it is there for.
PATHS = {
    "avx512-vnni": (X86, f"{AVX2},+avx512f,+avx512bw,+avx512vl,+avx512vnni", "vpdpbusd"),
    "avx512": (X86, f"{AVX2},+avx512f,+avx512bw,+avx512vl", "vpmaddubsw"),
    "avx-vnni": (X86, f"{AVX2},+avxvnni", "vpdpbusd"),
    "avx2": (X86, AVX2, "vpmaddubsw"),
    "neon": (ARM, "+neon,+dotprod", "sdot"),
    "portable": (X86, "+sse2", "pmaddwd"),
}
every_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)


def searches():
    for number, kind in enumerate(KINDS):
        for dtype in "f4", "f8", "u1", "i1":
            metric = (
                SCREENED_METRICS[number % len(SCREENED_METRICS)] if dtype == "f8" else "euclidean"
            )
            yield *sample(kind, 13, 333, 3 + 9 * number, dtype), metric
    for dtype in "u1", "i1", "f4":
        for metric in "euclidean", "inner_product", "manhattan":
            yield *sample("extreme_bytes", 7, 150, 700, dtype), metric


def check_this_path():
    """Compare with the oracle, and return a digest of all the bits that a search returned."""
    bits = hashlib.sha256()
    for X, X_train, metric in searches():
        expected = naive.knn(X, X_train, 6, metric)
        for strategy in "bytes", "shorts", "floats", "projection":
            with forced(strategy):
                found = nk.knn(X, X_train, 6, metric)
            assert_same(found, expected, f"{strategy}, {metric}, {X.dtype}, width {X.shape[1]}")
            bits.update(found.distances.tobytes() + found.indices.tobytes())
        assert_matrices_accurate(X, X_train, metric)
    return bits.hexdigest()


def report():
    print(nk.runtime_info().vector_path, check_this_path())


@pytest.fixture(scope="module")
def own_bits():
    return check_this_path()


@every_target
def test_a_path_that_this_cpu_can_run_gives_the_same_bits(target, own_bits):
    if target is TARGET:
        assert nk.runtime_info().vector_path == target.name
        return
    features = PATHS[target.name][1]
    if target.name == "portable" and platform.machine().lower() in ("arm64", "aarch64"):
        features = "+neon"
    host = binding.get_host_cpu_features()
    if all(host.get(feature[1:]) for feature in features.split(",")):
        printed = run(report, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=features)
    elif target is TARGETS[0] and host.get("avx2"):
        printed = run(report, emulated=target.name)
    else:
        pytest.skip("this CPU lacks the instructions")
    assert printed.split() == [target.name, own_bits]


def print_assembly(name):
    triple, features, _ = PATHS[name]
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 10), "tiles")
    builder = ir.IRBuilder(function.append_basic_block())
    (target,) = (target for target in TARGETS if target.name == name)
    emit_tiles(builder, target, *function.args[:2], Operands(*function.args[2:]))
    builder.ret_void()
    parsed = binding.parse_assembly(str(module))
    parsed.verify()
    machine = binding.Target.from_triple(triple).create_target_machine("generic", features)
    print(machine.emit_assembly(parsed))


@every_target
def test_the_tile_compiles_to_the_instruction_of_its_path(target):
    """In another process, since LLVM ends one that asks for an instruction it cannot select."""
    assert PATHS[target.name][2] in run(print_assembly, target.name)
