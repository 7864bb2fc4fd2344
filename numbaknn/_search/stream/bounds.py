"""Bounds on the squared distance from a streamed row s to a packed query p. See docs/guarantees.md.

The centre c is subtracted from p, which leaves p', but the tile may read s as it is:

    |s - p|^2  =  |s - c|^2  +  (|p'|^2 + 2 p'.c)  -  2 p'.s

The first term belongs to the row, the second to the query, and the last to the tile. A row that has
to be converted is centred on the way, and then the formula holds with c = 0.
"""

import math

import numpy as np

from numbaknn._metrics.metric import KernelMetric, stretch_for, to_length
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._search.screen.bounds import CEILING
from numbaknn._search.stream.state import MINIMA_PER_NEIGHBOR, Batch, Packed
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import Tile, relative_error
from numbaknn._simd.vectors import (
    below_or,
    convert,
    first_bits,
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
_SPAN = 16  # Lanes whose sums in float64 fit the registers.


@inline
def slack_for(tile: Tile) -> float:
    return 2.0**-18 + 4 * relative_error(tile) + tile.depth * 2.0**-27


@kernel
def set_query_terms(packed: Packed, panel: int, slack: float) -> None:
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
        doubt = (squares + square_root(squares * offset) * 2) * slack + _FLOOR
        store(packed.lower, panel * PANEL + lane, squares + products * 2 - doubt)
        store(packed.upper, panel * PANEL + lane, squares + products * 2 + doubt)


@inline
def row_term(values: Array, centre: Array) -> float:
    """|s - c|^2, or NaN for a row that is too large to be bounded or holds a bad value."""
    squares, whole = splat(np.float32(0), LANES), values.size & -LANES
    for column in range(0, whole, LANES):
        gap = load(values, column, LANES) - load(centre, column, LANES)
        squares = multiply_add(gap, gap, squares)
    square = np.float64(total(squares))
    for column in range(whole, values.size):
        square += (values[column] - centre[column]) ** 2
    return square if square < CEILING else math.nan


@inline
def squared_reach(metric: KernelMetric, width: int, distance: float, slack: float) -> float:
    """No row whose squared length is above this is within `distance`."""
    length = to_length(metric, distance, 1.0) * stretch_for(metric, width)
    return length * length * (1 + slack)


@kernel
def reach_for_nearest(
    packed: Packed, batch: Batch, panel: int, rows: int, wanted: int, slack: float
) -> None:
    """Lower each lane's reach to a bound that `wanted` of the batch's rows are within.

    That is the wanted-th of the least upper bounds in some groups of rows.
    """
    sums, squares, ranked = batch.sums, batch.squares, batch.minima
    own, growth = load(packed.upper, panel * PANEL, PANEL), np.float32(1 + slack)
    groups = min(rows, MINIMA_PER_NEIGHBOR * wanted if wanted > 1 else 1)
    for rank in range(wanted):
        store(ranked, (rank, 0), splat(np.float32(math.inf), PANEL))
    for group in range(groups):
        least, row = splat(np.float32(math.inf), PANEL), group
        while row < rows:
            upper = multiply_add(load(sums, (row, 0), PANEL), -2, squares[np.uint64(row)] * growth)
            least, row = smaller(upper, least), row + groups
        before = splat(np.float32(-math.inf), PANEL)
        for rank in range(wanted):  # An insertion into each lane's sorted list.
            held = load(ranked, (rank, 0), PANEL)
            store(ranked, (rank, 0), larger(smaller(least, held), before))
            before = held
    bound, first = load(ranked, (wanted - 1, 0), PANEL) + own, panel * PANEL
    store(packed.reach, first, smaller(bound, load(packed.reach, first, PANEL)))


@inline
def note_hits(packed: Packed, batch: Batch, lanes: range, strip: range, slack: float) -> int:
    """Note the rows that some lane of a panel cannot rule out, and count them."""
    sums, squares, hits, count = batch.sums, batch.squares, batch.hits, 0
    own, reach = load(packed.lower, lanes.start, PANEL), load(packed.reach, lanes.start, PANEL)
    present, shrinkage = first_bits(len(lanes)), np.float32(1 - slack)
    for row in strip:
        lower = multiply_add(load(sums, (row, 0), PANEL), -2, squares[np.uint64(row)] * shrinkage)
        passed = ~(lower + own > reach) & present
        hits[0, np.uint64(count)], hits[1, np.uint64(count)] = row, passed
        count += passed != 0
    return count
