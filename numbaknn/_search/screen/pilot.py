"""Choose how wide a projection to use, by trying every width on a few pairs that it has not seen.

A wider projection costs more for each pair, and passes fewer pairs on to a dearer test.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import LEADING, Encoding, tile_for
from numbaknn._matrix.product import negated_product
from numbaknn._rows.rows import Rows
from numbaknn._runtime.jit import driver, entry_kernel, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array
from numbaknn._search.screen.basis import LARGE_SAMPLE, WIDTH_STEP, projection_cycles, unit_sample
from numbaknn._simd.contract import BYTES, PRODUCT
from numbaknn._simd.costs import look_cycles, pair_cycles
from numbaknn._simd.vectors import load, multiply_add, splat, total
from numbaknn._simd.widen import LANES

_QUERIES, _ROWS = 48, 1536
_CODE_ERROR = 0.012  # Of a projected row, as a share of its norm.
_LAG = 5.0  # Over a search, a threshold takes in about this many times the rows that are kept.
_THINNING = 1.5  # Between what images and sentence embeddings show.
_BOX_LOOSENESS = 1.5  # A query meets a panel's box at about this many times its threshold.


class Wanted(NamedTuple):
    """What the queries will look for."""

    queries: Rows
    served: int  # How many of them will be served.
    share: float  # Of the rows that each query keeps, or 0 if that is not known.
    length: float  # No query wants rows beyond this, in the encoding's units.


class Forecast(NamedTuple):
    """What the pilot expects of the best projection."""

    columns: int
    cycles: float  # For each pair.
    tested: float  # The share of the pairs that the boxes leave for the tile.


class _Trial(NamedTuple):
    """The first _QUERIES rows are the queries. All are at unit length, with their norms apart."""

    norms: Array
    negated_cosines: Array
    coordinates: Array  # Padded with a zero.
    left: Array  # For each width, the share of each row's norm that it leaves out.
    rank: int  # Of the row at each query's threshold,
    limit: float  # unless that is farther than this.
    counts: Array  # For each query, the pairs that pass at each width, and those that meet a box.


@inline
def _length(trial: _Trial, query: int, row: int, cosine: float) -> float:
    x, y = trial.norms[query], trial.norms[row]
    return math.sqrt(max(x * x + y * y - 2 * x * y * cosine, 0.0))


@inline
def _step_product(x: Array, y: Array, step: int) -> float:
    sums = splat(np.float32(0), LANES)
    for column in range(step * WIDTH_STEP, (step + 1) * WIDTH_STEP, LANES):
        sums = multiply_add(load(x, column, LANES), load(y, column, LANES), sums)
    return total(sums)


@inline
def _threshold(trial: _Trial, query: int, rank: int) -> float:
    """The length to the query's `rank`-th nearest distinct row, a copy of itself aside."""
    threshold = 1e-3 * trial.norms[query]
    for _ in range(rank):
        below, threshold = threshold, math.inf
        for row in range(_QUERIES, trial.norms.size):
            length = _length(trial, query, row, -trial.negated_cosines[query, row])
            threshold = min(threshold, length) if length > below else threshold
    return threshold


@inline
def _leading_length(trial: _Trial, query: int, row: int) -> float:
    squares, coordinates, norms = 0.0, trial.coordinates, trial.norms
    for column in range(LEADING):
        squares += (
            coordinates[query, column] * norms[query] - coordinates[row, column] * norms[row]
        ) ** 2
    return math.sqrt(squares)


@entry_kernel
def _fill_left(coordinates: Array, left: Array) -> None:
    for row in range(len(coordinates)):
        kept = 0.0
        for step in range(left.shape[1]):
            kept += _step_product(coordinates[row], coordinates[row], step)
            left[row, step] = math.sqrt(max(1 - kept, 0.0))


@kernel
def _count_passes(trial: _Trial, query: int, worker: int) -> int:
    coordinates, counts = trial.coordinates, trial.counts[query]
    threshold = min(_threshold(trial, query, trial.rank), trial.limit)
    for row in range(_QUERIES, len(coordinates)):
        counts[-1] += _leading_length(trial, query, row) < _BOX_LOOSENESS * threshold
        reach, kept = threshold + _CODE_ERROR * (trial.norms[query] + trial.norms[row]), 0.0
        for step in range(counts.size - 1):
            kept += _step_product(coordinates[query], coordinates[row], step)
            cosine = kept + trial.left[query, step] * trial.left[row, step]
            if _length(trial, query, row, cosine) > reach:
                break
            counts[step] += 1
    return 0


@driver
def _try(
    plain: Encoding, rows: Rows, directions: Array, goal: Wanted, rank: int, room: int
) -> Array:
    """The share of pairs that pass at each width, and last the share that would meet a box."""
    sample, norms = unit_sample(plain, rows, LARGE_SAMPLE, _QUERIES + _ROWS)
    sample[:_QUERIES], norms[:_QUERIES] = unit_sample(plain, goal.queries, LARGE_SAMPLE, _QUERIES)
    padded = np.concatenate((directions, np.zeros((1, directions.shape[1]), np.float32)))
    cosines, steps = negated_product(sample[:_QUERIES], sample, room), len(padded) // WIDTH_STEP
    coordinates, left = negated_product(sample, padded, room), np.empty((len(sample), steps))
    _fill_left(coordinates, left)
    counts, cycles = np.zeros((_QUERIES, steps + 1), np.int64), 100.0 * _QUERIES * _ROWS
    trial = _Trial(norms, cosines, coordinates, left, rank, goal.length, counts)
    run(_count_passes, trial, Work(_QUERIES, threads_for(cycles), cycles, 0), None)
    return counts.sum(0) / (_QUERIES * _ROWS)


@driver
def forecast(plain: Encoding, rows: Rows, directions: Array, goal: Wanted, room: int) -> Forecast:
    """Choose the number of columns to project to."""
    share = _LAG * goal.share
    rank = max(1, min(int(share * _ROWS), 64)) if share else 64
    # The real threshold may lie further out in the tail than the trial's, which thins every share.
    depth = math.log(min(share, 0.5)) / math.log(rank / _ROWS) if share else 1.0
    power = depth**_THINNING if depth > 1 else depth
    passes = _try(plain, rows, directions, goal, rank, room) ** power
    best = Forecast(0, math.inf, 0.05 + passes[-1])
    for step in range(passes.size - 1):
        columns = (step + 1) * WIDTH_STEP
        cycles = best.tested * pair_cycles(tile_for(BYTES, PRODUCT, columns))
        cycles += passes[step] * look_cycles(plain.width)
        cycles += projection_cycles(plain.width, columns) * (1 / goal.served + 1 / rows.size)
        if cycles < best.cycles:
            best = Forecast(columns, cycles, best.tested)
    return best
