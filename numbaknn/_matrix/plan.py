"""Choose how a matrix is computed, and when a cell can be trusted. See docs/guarantees.md.

A plan depends on the inputs alone, so threads and memory never change the bits.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import (
    LEAST_SCALE,
    Encoding,
    encoding_cycles,
    native_encoding,
    plain_encoding,
    tile_for,
)
from numbaknn._encoding.sample import sample_stats
from numbaknn._matrix.direct_plan import direct_cycles
from numbaknn._metrics.metric import (
    COSINE,
    EUCLIDEAN,
    INNER_PRODUCT,
    MINKOWSKI,
    SQEUCLIDEAN,
    Metric,
    operation_for,
)
from numbaknn._rows.rows import Rows, fits_float32, holds_bytes, padded
from numbaknn._runtime.jit import driver, formula, inline
from numbaknn._simd.targets import QUERY_RANGE
from numbaknn._simd.tile import BYTES, DOUBLES, PRODUCT, SINGLES, SQUARED_GAP, Tile, relative_error
from numbaknn._simd.widen import INT8

_WIDEST = 1 << 15  # Past this the reference distance's own rounding uses up the float64 tolerance.
_NARROWEST_IDENTITY = 48
_SETUP_CYCLES = 3e5
_FOR_SUMS, _FOR_ROWS = 0.85, 0.1  # Shares of the tolerance: the tile's rounding, and the rows'.


class Trust(NamedTuple):
    """A sum is trusted if it is above bar(x) + bar(y), where `bar` weighs these three."""

    square: float
    squared_error: float
    floor: float


class Plan(NamedTuple):
    """How the tile computes one matrix."""

    encoding: Encoding
    expands: int  # Whether a squared distance is |x|^2 - 2 x.y + |y|^2, rather than the sum itself.
    trust: Trust


@inline
def bar_for(plan: Plan, square: float, error: float) -> float:
    trust = plan.trust
    if error == math.inf:
        return math.inf
    if plan.encoding.metric.kind == INNER_PRODUCT:  # Only underflow can spoil a product.
        return -math.inf if square > trust.floor else math.inf
    return trust.square * square + trust.squared_error * error * error + trust.floor


@formula
def can_tile(metric: Metric, queries: Rows, train: Rows) -> bool:
    return metric.kind < MINKOWSKI and train.width <= _WIDEST and min(queries.size, train.size) > 0


@formula
def tiles_pay(metric: Metric, queries: Rows, train: Rows) -> bool:
    width, rows = train.width, queries.size + train.size
    tiled = (
        _SETUP_CYCLES
        + rows * encoding_cycles(width)
        + queries.size * (train.size + 32) * width / 24
    )
    return can_tile(metric, queries, train) and tiled < direct_cycles(metric, queries.size, train)


@formula
def _reference_error(width: int) -> float:
    return (width / 16 + 8) * 2.0**-53


@formula
def _tolerance(metric: Metric, width: int, is_single: bool) -> float:
    """On a sum, against the true value. A square root halves a relative error."""
    tolerance = (1e-5 if is_single else 1e-12) - _reference_error(width)
    return 2 * tolerance if metric.kind == EUCLIDEAN else tolerance


@formula
def _trust(tile: Tile, expands: bool, tolerance: float) -> Trust:
    if tile.operation > SQUARED_GAP:  # Differences of exact rows cannot underflow.
        return Trust(0.0, 0.0, -1.0)
    roundoff, floor = (2.0**-53, 2.0**-900) if tile.word == DOUBLES else (2.0**-24, 2.0**-100)
    error = relative_error(tile) + 8 * roundoff + _reference_error(tile.depth)
    square = error / (_FOR_SUMS * tolerance) if expands else 0.0
    return Trust(square, 2 * (2.1 / (_FOR_ROWS * tolerance)) ** 2, floor)


@driver
def _plan(metric: Metric, tile: Tile, centre: np.ndarray, tolerance: float) -> Plan:
    expands = tile.operation == PRODUCT and metric.kind != INNER_PRODUCT
    ceiling = 2.0**1000 if tile.word == DOUBLES else 2.0**110
    encoding = plain_encoding(metric, tile, centre, 1.0, LEAST_SCALE, ceiling)
    return Plan(encoding, int(expands), _trust(tile, expands, tolerance))


@driver
def plan_matrix(
    metric: Metric, queries: Rows, train: Rows, is_single: bool, by_identity: bool
) -> Plan:
    """The fastest tile that few cells will fail. `by_identity` asks for the expanded square."""
    width, operation = train.width, operation_for(metric)
    are_bytes = holds_bytes(queries) and holds_bytes(train)
    if (
        are_bytes
        and metric.kind <= SQEUCLIDEAN
        and QUERY_RANGE == 128
        and (queries.kind == INT8) == (train.kind == INT8)
    ):
        return Plan(
            native_encoding(metric, tile_for(BYTES, PRODUCT, width), train, math.inf),
            1,
            Trust(0.0, 0.0, -1.0),
        )
    tolerance, origin = _tolerance(metric, width, is_single), np.zeros(padded(width))
    is_provable = relative_error(tile_for(SINGLES, operation, width)) <= _FOR_SUMS * tolerance
    is_exact = are_bytes and operation > SQUARED_GAP  # Sums of byte differences fit 24 bits.
    word = (
        SINGLES
        if is_exact or (is_provable and fits_float32(queries) and fits_float32(train))
        else DOUBLES
    )
    if operation == SQUARED_GAP and (
        by_identity or width >= _NARROWEST_IDENTITY or metric.kind == COSINE
    ):
        stats = sample_stats(metric, train, True)
        identity = _plan(metric, tile_for(word, PRODUCT, width), stats.centre, tolerance)
        if by_identity or stats.closest > 1.1 * identity.trust.square:
            return identity
        if metric.kind == COSINE and (stats.closest < 0.05 or stats.unit * 0.1 > math.sqrt(width)):
            word = DOUBLES  # Unit vectors this close are spoiled by rounding to float32.
    return _plan(metric, tile_for(word, operation, width), origin, tolerance)
