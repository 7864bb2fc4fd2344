"""The CPU's float32 peak, measured by multiply-adds that never leave the registers."""

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from .environment import cpu_has
from .peers import THREADS
from .stopwatch import best_of

LANES = 16 if cpu_has("avx512f") else 8
VECTORS = 12  # enough independent chains to hide the latency, and too few to spill
STEPS = 10_000_000


@intrinsic
def _multiply_add(typing_context, values, steps):
    """Replace each value x by x * 0.5 + 0.5, `steps` times."""

    def generate(context, builder, signature, arguments):
        vector = ir.VectorType(ir.FloatType(), LANES)
        half = ir.Constant(vector, [0.5] * LANES)
        fmuladd = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{LANES}f32"
        )
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        first = builder.bitcast(array.data, vector.as_pointer())
        homes = [cgutils.gep(builder, first, i) for i in range(VECTORS)]
        chains = [cgutils.alloca_once_value(builder, builder.load(home, align=4)) for home in homes]
        with cgutils.for_range(builder, arguments[1]):
            for chain in chains:
                builder.store(builder.call(fmuladd, [builder.load(chain), half, half]), chain)
        for chain, home in zip(chains, homes, strict=True):
            builder.store(builder.load(chain), home, align=4)

    return numba.void(values, steps), generate


@numba.njit(parallel=True)
def _on_all_threads(values, steps):
    for thread in numba.prange(len(values)):
        _multiply_add(values[thread], steps)


def multiply_adds_per_second():
    values = np.ones((THREADS, VECTORS * LANES), np.float32)
    _on_all_threads(values, 1)
    return values.size * STEPS / best_of(lambda: _on_all_threads(values, STEPS))
