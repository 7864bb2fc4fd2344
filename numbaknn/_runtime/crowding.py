"""Notice when other programs hold the cores, so that short jobs can keep to one thread.

A launch ends only when every thread of the pool has had a turn on a core. On a busy machine that
can take ten times as long as a short job. So a launch that loses to one thread sends short jobs to
one thread for a while, and the next launch then tries again.
"""

import ctypes
import time
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._runtime.jit import inline
from numbaknn._runtime.pointers import INT64, peek, poke, shared_cell

SHORT_SECONDS = 0.01  # A job that takes longer outlasts the wait for a core.
_SHORT = int(SHORT_SECONDS * 1e9)
_LEAST_LOSS = 500_000  # Nanoseconds. Waking a thread on an idle machine takes less.
_PAUSE_PER_LOSS = 32  # So trying again costs about 3% of the time.
_LONGEST_PAUSE = 10**9

# Windows has no fine clock of a thread's CPU time. There both read 0, and nothing is noticed.
_HAS_CLOCKS = hasattr(time, "CLOCK_THREAD_CPUTIME_ID")
WALL, THREAD = (time.CLOCK_MONOTONIC, time.CLOCK_THREAD_CPUTIME_ID) if _HAS_CLOCKS else (0, 0)

_crowded_until = ctypes.c_int64(0)
_crowded_until_at = shared_cell("crowded_until", _crowded_until)


@intrinsic
def nanoseconds(_: Any, clock: Any) -> Any:
    """Read the clock WALL, or THREAD for the CPU time of this thread."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not _HAS_CLOCKS:
            return INT64(0)
        reading = cgutils.alloca_once(builder, ir.ArrayType(INT64, 2))
        prototype = ir.FunctionType(cgutils.int32_t, [cgutils.int32_t, reading.type])
        function = cgutils.get_or_insert_function(builder.module, prototype, "clock_gettime")
        builder.call(function, [values[0], reading])
        seconds, fraction = cgutils.unpack_tuple(builder, builder.load(reading))
        return builder.add(builder.mul(seconds, INT64(10**9)), fraction)

    return types.int64(types.int32), build


@inline
def note_launch(began: int, worked: int) -> None:
    """Judge a launch that has just ended, given the CPU time that its threads spent on items."""
    now = nanoseconds(WALL)
    loss = now - began - worked
    if loss > _LEAST_LOSS and worked < 2 * _SHORT:
        poke(_crowded_until_at(), now + min(_PAUSE_PER_LOSS * loss, _LONGEST_PAUSE))


@inline
def is_crowded() -> bool:
    return nanoseconds(WALL) < peek(_crowded_until_at(), np.int64)
