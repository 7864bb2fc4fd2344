"""A matrix product for the package's own use, since `np.dot` in `@njit` needs SciPy."""

import numpy as np

from numbaknn._matrix.cells import Matrix
from numbaknn._matrix.fill import fill_matrix
from numbaknn._metrics.table import INNER_PRODUCT, metric_for
from numbaknn._rows.dense import describe
from numbaknn._runtime.jit import driver
from numbaknn._runtime.memory import Array, allocate, keep_alive


@driver
def negated_product(left: Array, right: Array, budget: int) -> Array:
    """-left @ right.T, for float32 arrays."""
    out = allocate((len(left), len(right)), np.float32)
    matrix = Matrix(
        metric_for(INNER_PRODUCT, 2.0, 0), describe(left), describe(right), describe(out)
    )
    fill_matrix(matrix, matrix.queries, True, budget, None)
    keep_alive(left, right)
    return out
