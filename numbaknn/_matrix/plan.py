"""Choose how a matrix is computed, and when a cell can be trusted. See docs/guarantees.md.

A plan depends on the inputs alone, so threads and memory never change the bits.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import (
    LEAST_SCALE,
    Encoding,
    Scaling,
    native_encoding,
    plain_encoding,
    tile_for,
)
from numbaknn._encoding.sample import sample_stats
from numbaknn._matrix.direct_plan import direct_cycles
from numbaknn._metrics.metric import BOTH_BOUNDS, KernelMetric, keeps_values, reference_cycles
from numbaknn._rows.rows import Rows, fits_float32, holds_bytes, padded
from numbaknn._runtime.jit import driver, formula, inline
from numbaknn._runtime.memory import Array
from numbaknn._simd.contract import BYTES, DOUBLES, PRODUCT, SHORTS, SINGLES, SQUARED_GAP
from numbaknn._simd.costs import MATRIX_COLUMN, MATRIX_SETUP, MATRIX_SPARE_ROWS, encoding_cycles
from numbaknn._simd.targets import QUERY_RANGE
from numbaknn._simd.tile import Tile, multiplies, relative_error
from numbaknn._simd.widen import FLOAT16, FLOAT32, INT8

_WIDEST = 1 << 15
_MOST_REFERENCE_ERROR = 5e-13  # More would leave too little of the float64 tolerance.
_NARROWEST_IDENTITY = 48
_CLOSE = 0.05  # Rows whose `SampleStats.closest` is less are spoiled by rounding to float32.
_FOR_SUMS, _FOR_ROWS = 0.85, 0.1  # Shares of the tolerance: the tile's rounding, and the rows'.


class Trust(NamedTuple):
    """A sum is trusted if it is above floor(x) + floor(y). A row's floor weighs these four."""

    square: float
    error: float
    squared_error: float
    constant: float


_ALWAYS = Trust(0.0, 0.0, 0.0, -1.0)


class Plan(NamedTuple):
    """How the tile computes one matrix."""

    encoding: Encoding
    expands: bool  # Whether a squared length is |x|^2 - 2 x.y + |y|^2, rather than the sum itself.
    has_unit_squares: bool  # Whether |x|^2 and |y|^2 are then taken to be exactly 1.
    trust: Trust


@inline
def floor_for(plan: Plan, square: float, error: float) -> float:
    trust = plan.trust
    if error == math.inf:
        return math.inf
    if plan.encoding.metric.traits.operation == PRODUCT:  # Only underflow can spoil a product.
        return -math.inf if square > trust.constant else math.inf
    for_error = (trust.error + trust.squared_error * error) * error
    return trust.square * square + for_error + trust.constant


@formula
def can_tile(metric: KernelMetric, queries: Rows, train: Rows) -> bool:
    """Whether the tile's length gives the distance itself, within the tolerance."""
    is_single = FLOAT16 <= min(queries.kind, train.kind) <= max(queries.kind, train.kind) <= FLOAT32
    has_tolerance = is_single or _reference_error(metric, train.width) < _MOST_REFERENCE_ERROR
    is_narrow = has_tolerance and train.width <= _WIDEST
    traits = metric.traits
    is_length = traits.is_length or (traits.embeds_linearly and traits.bound == BOTH_BOUNDS)
    return is_length and is_narrow and min(queries.size, train.size) > 0


@formula
def tiles_pay(metric: KernelMetric, queries: Rows, train: Rows) -> bool:
    width, embeds = train.width, metric.traits.embeds_linearly
    per_row = encoding_cycles(width) + (reference_cycles(metric, width) if embeds else 0.0)
    tiled = MATRIX_SETUP + (queries.size + train.size) * per_row
    tiled += queries.size * (train.size + MATRIX_SPARE_ROWS) * width * MATRIX_COLUMN
    return can_tile(metric, queries, train) and tiled < direct_cycles(metric, queries.size, train)


@formula
def _sum_error(width: int) -> float:
    return (width / 16 + 8) * 2.0**-53


@formula
def _reference_error(metric: KernelMetric, width: int) -> float:
    if metric.traits.embeds_linearly:  # A weight and its root round too.
        return _sum_error(width) + 4 * 2.0**-53
    # 1 - x.y, which may be as small as 1/2, also inherits the errors of the points' norms.
    return _sum_error(width) * (5 if metric.traits.has_unit_points else 1)


@formula
def takes_root(metric: KernelMetric) -> bool:
    """Whether the distance is the square root of the tile's sum."""
    return metric.traits.operation == SQUARED_GAP and metric.traits.square_factor == 0


@formula
def _tolerance(metric: KernelMetric, width: int, is_single: bool) -> float:
    """On a sum, against the true value. A square root halves a relative error."""
    tolerance = (1e-5 if is_single else 1e-12) - _reference_error(metric, width)
    return 2 * tolerance if takes_root(metric) else tolerance


@formula
def _trust(metric: KernelMetric, tile: Tile, expands: bool, tolerance: float) -> Trust:
    embeds, is_double = metric.traits.embeds_linearly, tile.word == DOUBLES
    if not (embeds or multiplies(tile.operation)):  # Differences of exact rows cannot underflow.
        return _ALWAYS
    # In float64 an embedding's error is far above the tile's, so it gets the larger share.
    for_sums, for_rows = (_FOR_ROWS, _FOR_SUMS) if embeds and is_double else (_FOR_SUMS, _FOR_ROWS)
    roundoff, floor = (2.0**-53, 2.0**-900) if is_double else (2.0**-24, 2.0**-100)
    if not multiplies(tile.operation):
        return Trust(0.0, 1.05 / (for_rows * tolerance), 0.0, floor)
    error = relative_error(tile) + 8 * roundoff + _sum_error(tile.depth)
    square = error / (for_sums * tolerance) if expands else 0.0
    return Trust(square, 0.0, 2 * (2.1 / (for_rows * tolerance)) ** 2, floor)


@driver
def _plan(metric: KernelMetric, tile: Tile, centre: Array, tolerance: float) -> Plan:
    expands = tile.operation == PRODUCT and metric.traits.operation == SQUARED_GAP
    has_unit_squares = expands and metric.traits.has_unit_points and not centre.any()
    scaling = Scaling(1.0, LEAST_SCALE, 2.0**1000 if tile.word == DOUBLES else 2.0**110)
    encoding = plain_encoding(metric, tile, tile.depth, centre, scaling)
    return Plan(encoding, expands, has_unit_squares, _trust(metric, tile, expands, tolerance))


@formula
def _are_own_codes(metric: KernelMetric, queries: Rows, train: Rows) -> bool:
    are_alike = (
        holds_bytes(queries)
        and holds_bytes(train)
        and (queries.kind == INT8) == (train.kind == INT8)
    )
    is_squared_gap = metric.traits.operation == SQUARED_GAP and keeps_values(metric)
    return are_alike and is_squared_gap


@formula
def _float_word(metric: KernelMetric, queries: Rows, train: Rows, tolerance: float) -> int:
    operation = metric.traits.operation
    are_bytes = holds_bytes(queries) and holds_bytes(train) and keeps_values(metric)
    if are_bytes and not multiplies(operation):
        return SINGLES  # Sums of byte differences fit its 24 bits.
    is_provable = relative_error(tile_for(SINGLES, operation, train.width)) <= _FOR_SUMS * tolerance
    return SINGLES if is_provable and fits_float32(queries) and fits_float32(train) else DOUBLES


@driver
def _plan_for_unit_points(metric: KernelMetric, train: Rows, word: int, tolerance: float) -> Plan:
    """Uncentred products are exactly 0 for disjoint rows. Other tiles must recompute such cells."""
    width, stats = train.width, sample_stats(metric, train, False)
    for precision in word, DOUBLES if stats.has_orthogonal_pairs else word:
        plan = _plan(metric, tile_for(precision, PRODUCT, width), stats.centre, tolerance)
        if stats.closest > 1.1 * plan.trust.square:
            return plan
    centred = sample_stats(metric, train, True)
    plan = _plan(metric, tile_for(word, PRODUCT, width), centred.centre, tolerance)
    if centred.closest > 1.1 * plan.trust.square:
        return plan
    if centred.closest < _CLOSE or centred.unit * 0.1 > math.sqrt(width):
        word = DOUBLES
    return _plan(metric, tile_for(word, SQUARED_GAP, width), stats.centre, tolerance)


@driver
def plan_matrix(
    metric: KernelMetric, queries: Rows, train: Rows, is_single: bool, by_identity: bool
) -> Plan:
    """The fastest tile that few cells will fail. `by_identity` asks for the expanded square."""
    width, operation = train.width, metric.traits.operation
    if _are_own_codes(metric, queries, train):
        word = BYTES if QUERY_RANGE == 128 else SHORTS
        encoding = native_encoding(metric, tile_for(word, PRODUCT, width), train, math.inf)
        return Plan(encoding, True, False, _ALWAYS)
    tolerance = _tolerance(metric, width, is_single)
    word = _float_word(metric, queries, train, tolerance)
    if metric.traits.has_unit_points:
        return _plan_for_unit_points(metric, train, word, tolerance)
    may_expand = operation == SQUARED_GAP and (by_identity or width >= _NARROWEST_IDENTITY)
    if may_expand or metric.traits.embeds_linearly:
        stats = sample_stats(metric, train, True)
        metric = stats.metric
        word = DOUBLES if metric.traits.embeds_linearly and stats.closest < _CLOSE else word
        identity = _plan(metric, tile_for(word, PRODUCT, width), stats.centre, tolerance)
        if may_expand and (by_identity or stats.closest > 1.1 * identity.trust.square):
            return identity
    return _plan(metric, tile_for(word, operation, width), np.zeros(padded(width)), tolerance)
