"""Bounds on the squared distance from a streamed row s to a packed query p. See docs/guarantees.md.

The centre c is subtracted from p, which leaves p', but the tile may read s as it is:

    |s - p|^2  =  |s - c|^2  +  (|p'|^2 + 2 p'.c)  -  2 p'.s

The first term belongs to the row, the second to the query, and the last to the tile. A row that has
to be converted is centred on the way, and then the formula holds with c = 0.

That is a pair's key. For an inner product nothing is centred, and the key is the last term alone.
"""

import math

import numpy as np

from numbaknn._metrics.metric import KernelMetric, stretch_for, to_length
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._search.screen.bounds import CEILING
from numbaknn._search.stream.state import MINIMA_PER_NEIGHBOR, Batch, Packed, StreamForm
from numbaknn._simd.contract import PRODUCT
from numbaknn._simd.masked import load_padded
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import Tile, relative_error
from numbaknn._simd.vectors import (
    Vector,
    below_or,
    convert,
    first_bits,
    if_below,
    larger,
    load,
    multiply_add,
    smaller,
    splat,
    square_root,
    store,
    total,
)
from numbaknn._simd.widen import LANES

_FLOOR = 2.0**-100  # More than float32 can lose to underflow.
_BISECTIONS = 11
_SPAN = 16  # Lanes whose sums in float64 fit the registers.


@formula
def form_for(metric: KernelMetric, tile: Tile) -> StreamForm:
    slack = 2.0**-18 + 4 * relative_error(tile) + tile.depth * 2.0**-27
    return StreamForm(slack, 0.0 if metric.traits.operation == PRODUCT else 1.0)


@kernel
def set_query_terms(packed: Packed, panel: int, form: StreamForm) -> None:
    """A query that is too large to be bounded gets NaN."""
    words, centre, offset = packed.panels[panel], packed.row_centre, 0.0
    for column in range(len(words)):
        offset += np.float64(centre[column]) ** 2
    for lane in range(0, PANEL, _SPAN):
        squares = products = splat(0.0, _SPAN)
        for column in range(len(words)):
            values = convert(load(words, (column, lane), _SPAN), np.float64)
            squares = multiply_add(values, values, squares)
            products = multiply_add(values, centre[column], products)
        squares = below_or(squares, CEILING - offset, math.nan)
        doubt = (squares + square_root(squares * offset) * 2) * form.slack + _FLOOR
        own = (squares + products * 2) * form.weight
        store(packed.lower, panel * PANEL + lane, own - doubt)
        store(packed.upper, panel * PANEL + lane, own + doubt)


@inline
def _tail(values: Array) -> Vector:
    """What is left of a float32 row after its whole vectors, and then zeros."""
    return convert(load_padded(values, values.size & -LANES, LANES), np.float32)


@inline
def row_term(values: Array, centre: Array) -> np.float32:
    """|s - c|^2, or NaN for a row that is too large to be bounded or holds a bad value."""
    squares, whole = splat(np.float32(0), LANES), values.size & -LANES
    for column in range(0, whole, LANES):
        gap = load(values, column, LANES) - load(centre, column, LANES)
        squares = multiply_add(gap, gap, squares)
    if whole < values.size:
        gap = _tail(values) - load(centre, whole, LANES)
        squares = multiply_add(gap, gap, squares)
    square = total(squares)
    return square if square < CEILING else np.float32(math.nan)


@inline
def row_product(values: Array, query: Array) -> np.float32:
    """What the tile would sum for one row and one padded query."""
    sums, whole = splat(np.float32(0), LANES), values.size & -LANES
    for column in range(0, whole, LANES):
        sums = multiply_add(load(values, column, LANES), load(query, column, LANES), sums)
    if whole < values.size:
        sums = multiply_add(_tail(values), load(query, whole, LANES), sums)
    return total(sums)


@inline
def reach_of(metric: KernelMetric, width: int, distance: float, form: StreamForm) -> float:
    """No row whose key is above this is within `distance`."""
    length = to_length(metric, distance, 1.0) * stretch_for(metric, width)
    return length * length * (1 + form.slack) if form.weight else 2 * length


@inline
def _bound_on(values: Array, wanted: int) -> Vector:
    """For each lane, a value that `wanted` of its values are below, and few more. Else infinity."""
    bound = low = splat(np.float32(math.inf), PANEL)
    high = low * -1
    for row in range(len(values)):
        lanes = load(values, (row, 0), PANEL)
        low, high = smaller(lanes, low), larger(below_or(lanes, math.inf, high), high)
    if wanted == 1:
        return low
    high = multiply_add(high - low, 1 / 64, high)
    for _ in range(_BISECTIONS):
        middle, count = (low + high) * 0.5, splat(np.float32(0), PANEL)
        for row in range(len(values)):
            count += if_below(load(values, (row, 0), PANEL), middle, 1, 0)
        low, high = if_below(count, wanted, middle, low), if_below(count, wanted, high, middle)
        bound = if_below(count, wanted, bound, middle)
    return bound


@kernel
def reach_for_nearest(
    packed: Packed, batch: Batch, panel: int, rows: int, wanted: int, form: StreamForm
) -> None:
    """Lower each lane's reach to a bound that `wanted` of the batch's rows are within.

    It is found among the least upper bounds of some groups of rows.
    """
    sums, squares, growth = batch.sums, batch.squares, np.float32(form.weight + form.slack)
    minima = batch.minima[: min(rows, MINIMA_PER_NEIGHBOR * wanted)]
    for group in range(len(minima)):
        least, row = splat(np.float32(math.inf), PANEL), group
        while row < rows:
            upper = multiply_add(load(sums, (row, 0), PANEL), -2, squares[np.uint64(row)] * growth)
            least, row = smaller(upper, least), row + len(minima)
        store(minima, (group, 0), least)
    first = panel * PANEL
    bound = _bound_on(minima, wanted) + load(packed.upper, first, PANEL)
    store(packed.reach, first, smaller(bound, load(packed.reach, first, PANEL)))


@inline
def note_hits(packed: Packed, batch: Batch, lanes: range, strip: range, form: StreamForm) -> int:
    """Note the rows that some lane of a panel cannot rule out, and count them."""
    sums, squares, hits, count = batch.sums, batch.squares, batch.hits, 0
    own, reach = load(packed.lower, lanes.start, PANEL), load(packed.reach, lanes.start, PANEL)
    present, shrinkage = first_bits(len(lanes)), np.float32(form.weight - form.slack)
    for row in strip:
        lower = multiply_add(load(sums, (row, 0), PANEL), -2, squares[np.uint64(row)] * shrinkage)
        passed = ~(lower + own > reach) & present
        hits[0, np.uint64(count)], hits[1, np.uint64(count)] = row, passed
        count += passed != 0
    return count
