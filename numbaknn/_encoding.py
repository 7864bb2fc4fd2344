"""Rows as the tile's words, each with a measure of what was lost on the way.

A row is read, centred, scaled by a power of two, perhaps projected, and rounded to words. Its
`error` is then measured, not assumed: it is the distance from the row that the words stand for.
A row that the words cannot stand for is wild: its words are zero and its error is infinite.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics import COSINE, Metric, read_point, sum_of_products
from numbaknn._rows import Rows, padded, prefetch_row
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import driver, formula, inline, kernel
from numbaknn._runtime.memory import CACHE_LINE, Array, ceil_div, round_up
from numbaknn._runtime.pointers import address_in, refer, view
from numbaknn._simd.targets import PANEL, PANEL_BIAS
from numbaknn._simd.tile import BYTES, GAP, PRODUCT, SINGLES, Tile, run_tile, word_size
from numbaknn._simd.transpose import GROUP
from numbaknn._simd.vectors import (
    convert,
    larger,
    largest,
    load,
    multiply_add,
    nearest_integer,
    smaller,
    splat,
    store,
    total,
)
from numbaknn._simd.widen import INT8, LANES

MOST_BYTES = 131_000  # Wider rows could overflow an int32 sum of products.
FULL_RANGE = 128  # Codes of training rows lie in [-128, 128).
_CHUNK = 64  # Words: a panel's slice then fits the nearest cache.
_LEAST_SCALE = 2.0**-60


class Encoding(NamedTuple):
    """How rows become words."""

    metric: Metric
    tile: Tile
    centre: Array
    unit: float
    least_scale: float  # 1 for 8-bit data, which then needs no rounding at all.
    ceiling: float  # A row whose squared norm reaches this is wild.
    basis: Array  # Panels of directions to project on, or none. The last lane is zero.
    basis_error: float  # The error of a projected row, as a share of the row's norm.


class Codes(NamedTuple):
    """Encoded rows. Row i stands for scale[i] * words[i]."""

    rows: Array  # Which rows these are.
    words: Array
    scale: Array
    square: Array  # The squared norm of what the words stand for.
    error: Array
    bias: Array  # What the panels' bias adds to each of this row's 8-bit products.


class Workspace(NamedTuple):
    """Scratch memory for `encode`."""

    point: Array
    singles: Array  # A group of rows on their way to be projected.
    projected: Array


@formula
def tile_for(word: int, operation: int, width: int) -> Tile:
    depth = ceil_div(width, 4) if word == BYTES else width
    return Tile(word, operation, depth, _CHUNK if depth <= 2 * _CHUNK**2 else 2 * _CHUNK)


@driver
def plain_encoding(
    metric: Metric, tile: Tile, centre: Array, unit: float, ceiling: float
) -> Encoding:
    no_basis = np.empty((0, 0), np.uint8)
    return Encoding(metric, tile, centre, unit, _LEAST_SCALE, ceiling, no_basis, 0.0)


@driver
def native_encoding(metric: Metric, rows: Rows, ceiling: float) -> Encoding:
    """The encoding under which 8-bit rows are their own codes."""
    centre = np.zeros(padded(rows.width))
    for column in range(0 if rows.kind == INT8 else rows.width):
        centre[column] = FULL_RANGE
    tile, no_basis = tile_for(BYTES, PRODUCT, rows.width), np.empty((0, 0), np.uint8)
    return Encoding(metric, tile, centre, 1.0, 1.0, ceiling, no_basis, 0.0)


@formula
def row_size(tile: Tile) -> int:
    """The bytes of one row's words. An odd number of cache lines spreads rows over the cache."""
    size = round_up(tile.depth, 1 if tile.word == BYTES else LANES) * word_size(tile.word)
    return round_up(size, CACHE_LINE) | CACHE_LINE


@formula
def panel_size(tile: Tile) -> int:
    return tile.depth * PANEL * word_size(tile.word)


@formula
def carve_codes(cursor: Cursor, tile: Tile, count: int) -> Codes:
    return Codes(
        carve(cursor, (count,), np.int64),
        carve(cursor, (count, row_size(tile)), np.uint8),
        carve(cursor, (count,), np.float32),
        carve(cursor, (count,), np.float64),
        carve(cursor, (count,), np.float64),
        carve(cursor, (count,), np.int32),
    )


@formula
def carve_workspace(cursor: Cursor, encoding: Encoding) -> Workspace:
    width, panels = encoding.centre.size, len(encoding.basis)
    return Workspace(
        carve(cursor, (width,), np.float64),
        carve(cursor, (GROUP if panels else 0, width), np.float32),
        carve(cursor, (panels, GROUP, PANEL), np.float32),
    )


@kernel
def read_scaled(encoding: Encoding, rows: Rows, row: int, point: Array) -> bool:
    """Read a row, centred and scaled. False for a bad value."""
    good, centre, unit = (
        read_point(encoding.metric, rows, row, point),
        encoding.centre,
        encoding.unit,
    )
    for column in range(0, point.size, LANES):
        store(point, column, (load(point, column, LANES) - load(centre, column, LANES)) * unit)
    return good


@inline
def _round_to_bytes(point: Array, least_scale: float, top: int, codes: Codes, slot: int) -> None:
    high = low = errors = squares = sums = splat(0.0, LANES)
    for column in range(0, point.size, LANES):
        values = load(point, column, LANES)
        high, low = larger(values, high), smaller(values, low)
    scale = np.float32(max(largest(larger(high / (top - 1), low / -top)), least_scale))
    words, inverse = view(address_in(codes.words[slot]), (point.size,), np.int8), 1 / scale
    for column in range(0, point.size, LANES):
        values = load(point, column, LANES)
        rounded = nearest_integer(values * inverse)
        store(words, column, rounded)
        lost = multiply_add(rounded, -scale, values)
        errors, squares = multiply_add(lost, lost, errors), multiply_add(rounded, rounded, squares)
        sums += rounded
    codes.scale[slot], codes.square[slot] = scale, total(squares) * scale * scale
    codes.error[slot], codes.bias[slot] = math.sqrt(total(errors)), int(total(sums)) * PANEL_BIAS


@inline
def _round_to_floats(point: Array, dtype: type, codes: Codes, slot: int) -> None:
    words = view(address_in(codes.words[slot]), (point.size,), dtype)
    errors = squares = splat(0.0, LANES)
    for column in range(0, point.size, LANES):
        values = load(point, column, LANES)
        store(words, column, values)
        rounded = convert(convert(values, dtype), np.float64)
        lost = values - rounded
        errors, squares = multiply_add(lost, lost, errors), multiply_add(rounded, rounded, squares)
    codes.scale[slot], codes.square[slot] = 1, total(squares)
    codes.error[slot], codes.bias[slot] = math.sqrt(total(errors)), 0


@kernel
def _round(encoding: Encoding, point: Array, top: int, codes: Codes, slot: int) -> None:
    tile = encoding.tile
    if tile.word == BYTES:
        _round_to_bytes(point, encoding.least_scale, top, codes, slot)
    elif tile.word == SINGLES:
        _round_to_floats(point, np.float32, codes, slot)
    else:
        _round_to_floats(point, np.float64, codes, slot)
    if tile.operation == GAP:  # Its norm is at most this many times the Euclidean one.
        codes.error[slot] *= math.sqrt(point.size)
    if not codes.square[slot] + codes.error[slot] < encoding.ceiling:
        _make_wild(codes, slot)


@kernel
def _make_wild(codes: Codes, slot: int) -> None:
    codes.scale[slot], codes.square[slot], codes.error[slot], codes.bias[slot] = 0, 0, math.inf, 0
    for column in range(codes.words.shape[1]):
        codes.words[slot, column] = 0


@inline
def _is_zero_row(encoding: Encoding, point: Array) -> bool:
    """Under cosine a zero row is not where its distances say. Unit rows have square 1."""
    centre, inverse, squares = encoding.centre, 1 / encoding.unit, splat(0.0, LANES)
    for column in range(0, point.size, LANES):
        values = multiply_add(load(point, column, LANES), inverse, load(centre, column, LANES))
        squares = multiply_add(values, values, squares)
    return total(squares) < 0.5


@kernel
def _project(
    encoding: Encoding, codes: Codes, first: int, count: int, top: int, space: Workspace
) -> None:
    """Encode a group of rows as their coordinates in the basis, and the norm of what is left.

    Distances between such rows are never larger than those between the rows themselves.
    """
    singles, projected, basis = space.singles, space.projected, encoding.basis
    tile = refer(projection_tile(singles.shape[1]))
    for panel in range(len(basis)):
        sums = address_in(projected[panel])
        run_tile(
            tile, address_in(singles), singles.strides[0], count, address_in(basis[panel]), sums
        )
    point = view(address_in(space.point), (len(basis) * PANEL,), np.float64)
    for slot in range(first, first + count):
        for column in range(0, point.size, LANES):
            store(
                point,
                column,
                load(projected, (column // PANEL, slot - first, column % PANEL), LANES),
            )
        square = codes.square[slot]
        point[-1] = math.sqrt(max(square - sum_of_products(point, point, 1.0), 0.0))
        doubt = 3 * encoding.basis_error * square  # In the square of that last coordinate.
        error = encoding.basis_error * math.sqrt(square) + doubt / max(
            point[-1], math.sqrt(doubt), _LEAST_SCALE
        )
        _round(encoding, point, top, codes, slot)
        codes.error[slot] += error
        if not square < encoding.ceiling:
            _make_wild(codes, slot)


@formula
def projection_tile(width: int) -> Tile:
    return tile_for(SINGLES, PRODUCT, width)


@kernel
def encode(
    encoding: Encoding, rows: Rows, codes: Codes, slots: range, top: int, space: Workspace
) -> bool:
    """Encode the rows named in some slots of `codes`, with 8-bit codes in [-top, top).

    False if a row holds a bad value.
    """
    point, projects, good = space.point, len(encoding.basis) > 0, True
    for slot in slots:
        if slot + 2 < slots.stop:
            prefetch_row(rows, codes.rows[slot + 2])
        good &= read_scaled(encoding, rows, codes.rows[slot], point)
        is_wild = encoding.metric.kind == COSINE and _is_zero_row(encoding, point)
        if projects:
            place = (slot - slots.start) % GROUP
            for column in range(0, point.size, LANES):
                store(space.singles, (place, column), load(point, column, LANES))
            codes.square[slot] = math.inf if is_wild else sum_of_products(point, point, 1.0)
            if place == GROUP - 1 or slot == slots.stop - 1:
                _project(encoding, codes, slot - place, place + 1, top, space)
        elif is_wild:
            _make_wild(codes, slot)
        else:
            _round(encoding, point, top, codes, slot)
    return good
