"""From the tile's sums to bounds on distances. docs/guarantees.md derives all that is here.

A screen works with lengths: norms of differences between scaled rows, or negated products. The
tile gives the length between two encoded rows, up to rounding, and the true length is within the
rows' errors of that. Thresholds and brackets hold keys, which are lengths, squared if Euclidean.
Arithmetic is float32, and `slack` covers its rounding. An infinity or a NaN always keeps the row.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import Encoding
from numbaknn._encoding.rounding import Rounded
from numbaknn._metrics.metric import BOTH_BOUNDS, stretch_for
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import formula, inline
from numbaknn._runtime.memory import Array
from numbaknn._simd.contract import BYTES, PRODUCT, SHORTS
from numbaknn._simd.tile import holds_codes, multiplies, relative_error
from numbaknn._simd.vectors import Vector, absolute, multiply_add, smaller, square_root

CEILING = 2.0**80  # On a scaled row's squared norm, so that no float32 sum overflows.
_FLOOR = 2.0**-50  # Added to errors, so that underflow cannot matter.
_ROUNDING = 2.0**-19

# What a sum is: a squared length, a length, or a product.
SQUARED, LINEAR, SIGNED = range(3)


class Form(NamedTuple):
    """The constants of one screen's bounds."""

    kind: int
    expands: bool  # Whether to take square(x) - 2 sum + square(y), rather than the sum itself.
    has_upper: bool  # Whether lengths bound distances from above as well as from below.
    slack: float
    has_orthogonal_errors: bool  # Whether each row's error is at right angles to its codes.
    typical_error: float  # Of a row, as a share of its norm. Any value gives a valid bound.
    stretch: float


class RowTerms(NamedTuple):
    """What the bounds need of each training row."""

    scale: Array
    square: Array
    margin: Array


class QueryTerms(NamedTuple):
    """What the bounds need of each query. The last three follow its threshold."""

    bias: Array
    gain: Array
    square: Array
    margin: Array
    threshold: Array  # No row whose key is above this is wanted.
    reach: Array
    limit: Array


@formula
def form_of(encoding: Encoding, is_projected: bool) -> Form:
    metric, tile = encoding.metric, encoding.tile
    signed = metric.traits.operation == PRODUCT
    expands = holds_codes(tile.word) and not signed
    kind = SIGNED if signed else SQUARED if multiplies(tile.operation) else LINEAR
    has_upper = metric.traits.bound == BOTH_BOUNDS and not is_projected
    is_orthogonal = expands and not is_projected and metric.kernels.embedding == 0
    slack, stretch = _ROUNDING + 2 * relative_error(tile), stretch_for(metric, encoding.width)
    typical_error = 2.0**-7 if tile.word == BYTES else 2.0**-12 if tile.word == SHORTS else 2.0**-24
    return Form(kind, expands, has_upper, slack, is_orthogonal, typical_error, stretch)


@formula
def carve_query_terms(cursor: Cursor, count: int) -> QueryTerms:
    return QueryTerms(
        carve(cursor, (count,), np.int32),
        carve(cursor, (count,), np.float32),
        carve(cursor, (count,), np.float32),
        carve(cursor, (count,), np.float32),
        carve(cursor, (count,), np.float32),
        carve(cursor, (count,), np.float32),
        carve(cursor, (count,), np.float32),
    )


@inline
def set_row_terms(form: Form, row: Rounded, terms: RowTerms, lane: int) -> None:
    margin = row.error
    if form.kind == SIGNED:
        margin = max(margin, form.typical_error * math.sqrt(row.square), _FLOOR)
    terms.scale[lane], terms.margin[lane] = row.scale, margin * (1 + form.slack)
    terms.square[lane] = row.square if form.expands else 0.0


@inline
def set_query_terms(form: Form, query: Rounded, terms: QueryTerms, slot: int) -> None:
    margin = query.error + _FLOOR
    gain = 1.0 if not form.expands else -2.0 if form.kind == LINEAR else -2.0 * query.scale
    if form.kind == SIGNED:
        norm, gain = math.sqrt(query.square), -query.scale
        margin += norm + (margin + form.slack * norm) / form.typical_error
    terms.gain[slot], terms.margin[slot] = gain, margin * (1 + form.slack)
    terms.square[slot] = query.square if form.expands else 0.0
    terms.bias[slot], terms.threshold[slot] = int(query.bias), math.inf


@inline
def key_for(form: Form, length: float) -> float:
    length *= form.stretch
    return length * length if form.kind == SQUARED else length


@inline
def lower_threshold(form: Form, terms: QueryTerms, slot: int, key: float) -> None:
    threshold = terms.threshold[slot] = min(np.float32(key), terms.threshold[slot])
    length = math.sqrt(threshold) if form.kind == SQUARED else threshold
    radius = (length + np.float64(terms.margin[slot])) * (1 + form.slack)
    square = terms.square[slot] * (1 - form.slack)
    if form.kind == SQUARED:
        terms.reach[slot], terms.limit[slot] = 2 * radius, radius * radius - square
    elif form.kind == LINEAR:
        terms.reach[slot], terms.limit[slot] = 1, radius - square
    else:
        terms.reach[slot], terms.limit[slot] = terms.margin[slot], threshold


@inline
def row_offsets(form: Form, square: Vector, margin: Vector) -> Vector:
    """The part of `ruled_out` that does not depend on the query."""
    return square * (1 - form.slack) - margin * margin * (1 if form.kind == SQUARED else 0)


@inline
def ruled_out(terms: QueryTerms, slot: int, sums: Vector, offsets: Vector, margin: Vector) -> int:
    """One bit for each row that is proven to be beyond the threshold. `sums` are scaled by row."""
    least = multiply_add(margin * -1, terms.reach[slot], offsets)
    return multiply_add(sums, terms.gain[slot], least) > terms.limit[slot]


@inline
def reverse_terms(
    form: Form, thresholds: Vector, square: Vector, margin: Vector
) -> tuple[Vector, Vector]:
    """The parts of `ruled_out_in_reverse` that do not depend on the slot."""
    radius = (square_root(thresholds) + margin) * (1 + form.slack)
    return square * (1 - form.slack) - radius * radius, 2 * radius


@inline
def ruled_out_in_reverse(
    form: Form, terms: QueryTerms, slot: int, sums: Vector, offsets: Vector, reach: Vector
) -> int:
    """For squared lengths, one bit for each row whose own threshold the query is beyond."""
    margin = terms.margin[slot]
    least = multiply_add(sums, terms.gain[slot], multiply_add(reach * -1, margin, offsets))
    return least > margin * margin - terms.square[slot] * np.float32(1 - form.slack)


@inline
def bracket(
    form: Form, terms: QueryTerms, slot: int, sums: Vector, square: Vector, margin: Vector
) -> tuple[Vector, Vector]:
    """A lower and an upper bound on each row's key."""
    squares, error = square + terms.square[slot], terms.margin[slot]
    estimate = multiply_add(sums, terms.gain[slot], squares)
    if form.kind == SIGNED:
        return estimate - margin * error, estimate + margin * error
    doubt = multiply_add(squares + absolute(estimate), form.slack, _FLOOR**2)
    low, high, spread = estimate - doubt, estimate + doubt, margin + error
    if form.kind == LINEAR:
        return low - spread, high + spread
    # An error moves the key by its product with the difference, or only with the other row.
    length, allowance = square_root(high), _FLOOR if form.has_orthogonal_errors else math.inf
    query_norm = smaller(length, math.sqrt(terms.square[slot]) + allowance)
    row_norm = smaller(length, square_root(square) + allowance)
    cross_term = 2 * multiply_add(query_norm, margin, row_norm * error)
    return low - cross_term, multiply_add(spread, spread, high + cross_term)
