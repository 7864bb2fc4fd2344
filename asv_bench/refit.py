"""Measure this machine's row of the table in numbaknn/_simd/costs.py. Run it on an idle machine."""

import numba
import numpy as np

import numbaknn
from numbaknn._search.strategies import restricted_to
from numbaknn._simd.costs import COSTS, DIFFERENCE_FACTOR, Costs
from numbaknn._simd.targets import PANEL, TARGET

from .benchmarks.harness.data import gaussian
from .benchmarks.harness.stopwatch import best_of

CYCLES_PER_SECOND = 3e9
NARROW, WIDE = 64, 512
# In the order of the types of word: the strategy, the rows' type, and the columns in a word.
WORDS = [("bytes", "f4", 4), ("shorts", "f4", 2), ("floats", "f4", 1), ("floats", "f8", 1)]


def cycles(strategy, queries, rows, width, dtype="f4"):
    X, X_train = gaussian(queries, rows, width).astype(dtype).rows
    with restricted_to(strategy):
        numbaknn.knn(X, X_train, 1)
        return CYCLES_PER_SECOND * best_of(lambda: numbaknn.knn(X, X_train, 1))


def line_through(narrow, wide):
    """The cost at width 0, and for each column."""
    slope = (wide - narrow) / (WIDE - NARROW)
    return narrow - slope * NARROW, slope


def panel_cycles(strategy, dtype, width):
    """For one query and one panel. Taking differences leaves out the encoding of either side."""
    (a, b), (c, d) = (
        [cycles(strategy, queries, rows, width, dtype) for rows in (1000, 9000)]
        for queries in (48, 1008)
    )
    return (d - c - b + a) / (960 * 8000 / PANEL)


def refit():
    panels, words = [], []
    for strategy, dtype, columns in WORDS:
        panel, column = line_through(*(panel_cycles(strategy, dtype, w) for w in (NARROW, WIDE)))
        panels.append(panel)
        words.append(column * columns / (DIFFERENCE_FACTOR if strategy == "floats" else 1))
    setup = cycles("bytes", 1, PANEL, NARROW)
    row, column = line_through(
        *((cycles("bytes", 1, 50_000, width) - setup) / 50_000 for width in (NARROW, WIDE))
    )
    query = (cycles("bytes", 50_000, PANEL, NARROW) - setup) / 50_000 - row - column * NARROW
    words = tuple(np.round(words, 2).tolist())
    return Costs(
        words, round(panels[0]), round(row), round(column, 1), round(query), round(setup, -4)
    )


if __name__ == "__main__":
    numba.set_num_threads(1)
    print(f"{TARGET.name}\n  in use:   {COSTS}\n  measured: {refit()}")
