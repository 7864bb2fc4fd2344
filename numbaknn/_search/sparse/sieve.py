"""Bound one query's score against a sparse row as it is stored, with no index.

The query's weights lie in a small table, by the low bits of their keys. Keys that share a cell get
the largest of their weights, and terms of opposite signs are left out, so the sum can only be high.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import KernelMetric
from numbaknn._rows.nonzeros import Nonzeros
from numbaknn._rows.rows import Rows, column_of, first_entry, read_entries
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._search.sparse.scores import (
    MOST_CODE,
    MOST_TERMS,
    ScoreScale,
    as_scored,
    encode,
    key_of,
    scores_angles,
    size_weight,
    sum_error,
    takes_minima,
    unit_of_row,
)
from numbaknn._simd.vectors import splat, store
from numbaknn._simd.widen import LANES

CELLS = 8192
LONGEST_QUERY = CELLS // 16  # With more keys, so many share a cell that few rows are ruled out.
_LEAST_CODE = 2.0**-400  # So that neither a term nor a square underflows in float64.


class Sieve(NamedTuple):
    """One query."""

    scale: ScoreScale
    weights: Array  # CELLS of float32.


@kernel
def open_sieve(
    metric: KernelMetric, keys: Nonzeros, count: int, width: int, weights: Array
) -> Sieve:
    """`keys` holds the query's nonzeros, and is overwritten."""
    count = as_scored(metric, keys, count, width)
    unit = 1.0 if scores_angles(metric) else unit_of_row(keys.values[:count])
    size, error = encode(metric, keys, count, unit).size, sum_error(count)
    for cell in range(0, CELLS, LANES):
        store(weights, cell, splat(np.float32(0), LANES))
    for place in range(count):
        cell = keys.columns[place] & CELLS - 1
        weights[cell] = max(weights[cell], keys.values[place] * (1 + error))
    return Sieve(ScoreScale(size, unit, unit, error, math.inf, False), weights)


@inline
def highest_score(metric: KernelMetric, sieve: Sieve, rows: Rows, row: int, values: Array) -> float:
    """A computed score for `floor_for`, or NaN if there is none. `values` is scratch."""
    first, weights, unit = first_entry(rows, row), sieve.weights, sieve.scale.unit
    count, is_gap, size, score = first_entry(rows, row + 1) - first, takes_minima(metric), 0.0, 0.0
    if count == 0 and scores_angles(metric):  # See `as_scored`.
        return float(np.float64(weights[key_of(rows.width, 1.0) & CELLS - 1]))
    read_entries(rows, first, count, values)
    for place in range(count):
        value = values[np.uint64(place)]
        value = np.float64(value != 0) if metric.traits.fraction else value
        code = max(abs(value) * unit, _LEAST_CODE)
        weight = weights[np.uint64(key_of(column_of(rows, first + place), value) & CELLS - 1)]
        size += code if is_gap else code * code
        score += min(weight, code) if is_gap else weight * code
    if count > MOST_TERMS:
        return math.nan
    if scores_angles(metric):
        return score / math.sqrt(size) if _LEAST_CODE < size < 1 / _LEAST_CODE else math.nan
    return float(score - size_weight(metric) * size) if size <= MOST_CODE**2 else math.nan
