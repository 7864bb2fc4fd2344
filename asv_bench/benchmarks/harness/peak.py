"""The CPU's float32 peak, measured by multiply-adds that never leave the registers."""

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from .environment import cpu_has
from .peers import THREADS
from .stopwatch import best_of

# Floats in flight: enough independent registers to hide the latency, and too few to spill.
LANES = 16 * 24 if cpu_has("avx512f") else 96
STEPS = 5_000_000


@intrinsic
def _multiply_add(typing_context, values, steps):
    """Replace each of the LANES values x by x * 0.5 + 0.5, `steps` times."""

    def generate(context, builder, signature, arguments):
        vector = ir.VectorType(ir.FloatType(), LANES)
        fmuladd = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{LANES}f32"
        )
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        memory = builder.bitcast(array.data, vector.as_pointer())
        state = cgutils.alloca_once_value(builder, builder.load(memory, align=4))
        half = ir.Constant(vector, [0.5] * LANES)
        with cgutils.for_range(builder, arguments[1]):
            builder.store(builder.call(fmuladd, [builder.load(state), half, half]), state)
        builder.store(builder.load(state), memory, align=4)

    return numba.void(values, steps), generate


@numba.njit(parallel=True)
def _on_all_threads(values, steps):
    for thread in numba.prange(len(values)):
        _multiply_add(values[thread], steps)


def multiply_adds_per_second():
    values = np.ones((THREADS, LANES), np.float32)
    _on_all_threads(values, 1)
    return values.size * STEPS / best_of(lambda: _on_all_threads(values, STEPS))
