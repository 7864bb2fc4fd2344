"""A rotation that spreads a few large columns over all the others.

One scale serves all of a row's codes, so a huge column would leave the rest with no bits. A
rotation keeps distances and products. This one flips signs without pattern and then applies
Hadamard butterflies, at a cost of d log d.
"""

import math

import numpy as np

from numbaknn._runtime.jit import kernel
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import exchange, load, multiply_add, store
from numbaknn._simd.widen import LANES

_PERIOD = 1024
# The signs of a chirp. The quarter makes up for the four butterflies within a vector.
_SIGNS = np.where(np.arange(_PERIOD) ** 2 * 40503 % 65521 % 2, 0.25, -0.25)
_BUTTERFLIES = np.where(np.arange(LANES) & np.array([[1], [2], [4], [8]]), -1.0, 1.0)
_HALF_ROOT = math.sqrt(0.5)


@kernel
def rotate(point: Array) -> None:
    """Rotate in place. The padding takes part, so it does not stay zero."""
    for column in range(0, point.size, LANES):
        values = load(point, column, LANES) * load(_SIGNS, column & _PERIOD - 1, LANES)
        values = multiply_add(values, load(_BUTTERFLIES, (0, 0), LANES), exchange(values, 1))
        values = multiply_add(values, load(_BUTTERFLIES, (1, 0), LANES), exchange(values, 2))
        values = multiply_add(values, load(_BUTTERFLIES, (2, 0), LANES), exchange(values, 4))
        values = multiply_add(values, load(_BUTTERFLIES, (3, 0), LANES), exchange(values, 8))
        store(point, column, values)
    step = LANES
    while step < point.size:
        for start in range(0, point.size - step, 2 * step):
            for column in range(start, min(start + step, point.size - step), LANES):
                left, right = (
                    load(point, column, LANES) * _HALF_ROOT,
                    load(point, column + step, LANES),
                )
                store(point, column, multiply_add(right, _HALF_ROOT, left))
                store(point, column + step, multiply_add(right, -_HALF_ROOT, left))
        step *= 2
