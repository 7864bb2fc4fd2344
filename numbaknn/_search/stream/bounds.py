"""Bounds on the squared distance from a raw row s to a packed row p. See docs/guarantees.md.

Only p has the centre c subtracted, which leaves p'. Then

    |s - p|^2  =  |s - c|^2  +  (|p'|^2 + 2 p'.c)  -  2 p'.s

The first term belongs to the raw row, the second to the packed row, and the last to the tile.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import KernelMetric, stretch_for, to_length
from numbaknn._metrics.sums import sum_of_products
from numbaknn._rows.rows import Rows
from numbaknn._runtime.jit import driver, entry_kernel, inline
from numbaknn._runtime.memory import Array, allocate
from numbaknn._runtime.pointers import address_in, view
from numbaknn._search.screen.bounds import CEILING
from numbaknn._search.screen.chunk import Chunk
from numbaknn._simd.contract import SINGLES
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import STRIP
from numbaknn._simd.vectors import (
    Vector,
    convert,
    load,
    multiply_add,
    splat,
    square_root,
    store,
    total,
)
from numbaknn._simd.widen import LANES

_PANEL_BITS = PANEL.bit_length() - 1
_FLOOR = 2.0**-100  # More than float32 can lose to underflow.


class Packed(NamedTuple):
    """The small side."""

    chunk: Chunk
    centre: Array  # As bytes, in the type of the tile's words.
    lower: Array  # Each lane's own term, less the rounding that it may cause.
    upper: Array
    slack: float


@inline
def _fill_panel_terms(packed: Packed, panel: int, dtype: type) -> None:
    chunk, centre, first = packed.chunk, packed.chunk.encoding.centre, panel * PANEL
    words = view(address_in(chunk.panels[panel]), (chunk.encoding.width, PANEL), dtype)
    squares = products = splat(0.0, PANEL)
    for column in range(len(words)):
        values = convert(load(words, (column, 0), PANEL), np.float64)
        squares = multiply_add(values, values, squares)
        products = multiply_add(values, centre[column], products)
    offset = math.sqrt(sum_of_products(centre, centre, 1.0))
    doubt = (squares + square_root(squares) * 2 * offset) * packed.slack + _FLOOR
    store(packed.lower, first, squares + products * 2 - doubt)
    store(packed.upper, first, squares + products * 2 + doubt)
    for lane in range(first, first + PANEL):
        if chunk.order[lane] < 0 or chunk.terms.margin[lane] == math.inf:
            packed.lower[lane], packed.upper[lane] = -math.inf, math.inf


@entry_kernel
def _fill_terms(packed: Packed) -> None:
    for panel in range(len(packed.chunk.panels)):
        if packed.chunk.encoding.tile.word == SINGLES:
            _fill_panel_terms(packed, panel, np.float32)
        else:
            _fill_panel_terms(packed, panel, np.float64)


@driver
def with_terms(chunk: Chunk) -> Packed:
    """`chunk` holds floats around a centre of float32 values, with a square below CEILING."""
    encoding, lanes = chunk.encoding, chunk.order.shape
    centre = encoding.centre.view(np.uint8)
    if encoding.tile.word == SINGLES:
        centre = encoding.centre.astype(np.float32).view(np.uint8)
    slack = 2 * chunk.form.slack + encoding.width * 2.0**-27
    packed = Packed(chunk, centre, allocate(lanes, np.float32), allocate(lanes, np.float32), slack)
    _fill_terms(packed)
    return packed


@inline
def _square_as(packed: Packed, rows: Rows, row: int, dtype: type) -> float:
    values = view(rows.address + row * rows.row_stride, (rows.width,), dtype)
    centre, whole = view(address_in(packed.centre), (rows.width,), dtype), rows.width & -LANES
    squares = convert(splat(0.0, LANES), dtype)
    for column in range(0, whole, LANES):
        gap = load(values, column, LANES) - load(centre, column, LANES)
        squares = multiply_add(gap, gap, squares)
    square = np.float64(total(squares))
    for column in range(whole, rows.width):
        square += (values[column] - centre[column]) ** 2
    return square if square < CEILING else math.nan


@inline
def raw_square(packed: Packed, rows: Rows, row: int) -> float:
    """|s - c|^2, or NaN for a row that is too large to be bounded or holds a bad value."""
    if packed.chunk.encoding.tile.word == SINGLES:
        return _square_as(packed, rows, row, np.float32)
    return _square_as(packed, rows, row, np.float64)


@inline
def tile_term(word: int, sums: Array, place: int, first: int) -> Vector:
    """-2 p'.s for one raw row of a strip, and the vector of lanes that starts at `first`."""
    cell = first >> _PANEL_BITS, place, first & PANEL - 1
    if word == SINGLES:  # They fill half of each panel's room.
        singles = view(address_in(sums), (len(sums), 2 * STRIP, PANEL), np.float32)
        return load(singles, cell, LANES) * -2
    doubles = view(address_in(sums), (len(sums), STRIP, PANEL), np.float64)
    return convert(load(doubles, cell, LANES), np.float32) * -2


@inline
def squared_reach(packed: Packed, metric: KernelMetric, distance: float) -> float:
    """No row whose squared length is above this is within `distance`."""
    length = to_length(metric, distance, 1.0) * stretch_for(metric, packed.chunk.encoding.width)
    return length * length * (1 + packed.slack)
