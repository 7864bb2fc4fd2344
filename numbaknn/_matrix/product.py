"""A matrix product for the package's own use, since `np.dot` in `@njit` needs SciPy."""

import numpy as np

from numbaknn._matrix.cells import Matrix
from numbaknn._matrix.plan import plan_matrix
from numbaknn._matrix.tiled import fill_by_tiles
from numbaknn._metrics.metric import INNER_PRODUCT, Metric
from numbaknn._rows.dense import describe
from numbaknn._runtime.jit import driver
from numbaknn._runtime.memory import Array, allocate, keep_alive

_METRIC = Metric(INNER_PRODUCT, 2.0, 0)


@driver
def negated_product(left: Array, right: Array, budget: int) -> Array:
    """-left @ right.T, for float32 arrays."""
    out = allocate((len(left), len(right)), np.float32)
    matrix = Matrix(_METRIC, describe(left), describe(right), describe(out))
    fill_by_tiles(
        matrix, plan_matrix(_METRIC, matrix.queries, matrix.train, True, False), budget, None
    )
    keep_alive(left, right)
    return out
