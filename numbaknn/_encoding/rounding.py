"""Round a float64 row to words, and measure what that loses."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import FULL_RANGE, Codes, Encoding
from numbaknn._metrics.sums import sum_of_products
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, poke, view
from numbaknn._simd.contract import BYTES, GAP, SHORTS, SINGLES
from numbaknn._simd.targets import NARROW_CHUNK, PANEL_BIAS, TARGET
from numbaknn._simd.tile import holds_codes
from numbaknn._simd.vectors import (
    Vector,
    absolute,
    convert,
    exchange,
    lane_of,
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
from numbaknn._simd.widen import LANES

_LARGEST_SHORT, _LARGEST_SHORT_NORM = 32_767, 46_340  # The product of two such norms fits int32.
_SPAN = 16 if TARGET.vector_bytes == 64 else 8  # Columns at a time, so four sums fit the registers.
_CHUNK_COLUMNS = 4 * NARROW_CHUNK
_CHUNK_ROUNDING = math.sqrt(_CHUNK_COLUMNS / 2) / 2 + 0.1  # The most that rounding adds to a norm.


class Rounded(NamedTuple):
    """One row's entries in `Codes`."""

    scale: float
    square: float
    error: float
    bias: float


@inline
def rounded_in(codes: Codes, slot: int) -> Rounded:
    scale, bias = np.float64(codes.scale[slot]), np.float64(codes.bias[slot])
    return Rounded(scale, codes.square[slot], codes.error[slot], bias)


@inline
def _scale_for_range(point: Array, top: int) -> float:
    """The least scale that puts every code in [-top, top)."""
    high = low = splat(0.0, LANES)
    for column in range(0, point.size, LANES):
        values = load(point, column, LANES)
        high, low = larger(values, high), smaller(values, low)
    return largest(larger(high * (1 / (top - 1)), low * (-1 / top)))


@inline
def _round_to_codes(point: Array, needed: float, dtype: type, address: int) -> Rounded:
    """Write codes of about the scale `needed`, and refit that so the error is at right angles."""
    errors = overlaps = squares = sums = splat(0.0, _SPAN)
    scale = np.float64(np.float32(needed))
    words, inverse = view(address, (point.size,), dtype), 1 / scale
    for column in range(0, point.size, _SPAN):
        values = load(point, column, _SPAN)
        rounded = nearest_integer(values * inverse)
        store(words, column, rounded)
        lost = multiply_add(rounded, -scale, values)
        errors, squares = multiply_add(lost, lost, errors), multiply_add(rounded, rounded, squares)
        overlaps, sums = multiply_add(lost, rounded, overlaps), sums + rounded
    square = total(squares)
    scale = np.float64(np.float32(scale + total(overlaps) / max(square, 1.0)))  # Least squares.
    error = math.sqrt(total(errors))
    return Rounded(scale, square * scale * scale, error, total(sums) * PANEL_BIAS)


@kernel
def round_to_bytes(point: Array, least_scale: float, top: int, address: int) -> Rounded:
    """Write codes in [-top, top) at `address`."""
    return _round_to_codes(point, max(_scale_for_range(point, top), least_scale), np.int8, address)


@kernel
def _round_to_shorts(point: Array, least_scale: float, address: int) -> Rounded:
    room = _LARGEST_SHORT_NORM - 1 - math.sqrt(point.size) / 2  # Rounding may lengthen a row.
    for_norm = math.sqrt(sum_of_products(point, point, 1.0)) / room
    needed = max(_scale_for_range(point, _LARGEST_SHORT), for_norm, least_scale)
    scale, square, error, _ = _round_to_codes(point, needed, np.int16, address)
    return Rounded(scale, square, error, 0.0)


@inline
def _sum_by_halves(lanes: Vector) -> Vector:
    """Lane 0 gets the sum of the columns in words' low halves, and lane 2 that of the others."""
    lanes += exchange(lanes, 8)
    lanes += exchange(lanes, 4)
    return lanes + exchange(lanes, 1)


@kernel
def _round_for_narrow_sums(point: Array, least_scale: float, top: int, address: int) -> Rounded:
    """Write bytes whose products can be summed in 16 bits, and their seeds. See `BytePacking`."""
    largest_square, codes = 0.0, view(address, (point.size,), np.int8)
    for start in range(0, point.size, _CHUNK_COLUMNS):
        sums = splat(0.0, LANES)
        for column in range(start, min(start + _CHUNK_COLUMNS, point.size), LANES):
            sums = multiply_add(load(point, column, LANES), load(point, column, LANES), sums)
        sums = _sum_by_halves(sums)
        largest_square = max(largest_square, lane_of(sums, 0), lane_of(sums, 2))
    needed = max(math.sqrt(largest_square) / (2 * top - _CHUNK_ROUNDING), least_scale)
    scale, square, error, _ = round_to_bytes(point, needed, top, address)
    for start in range(0, point.size if top < FULL_RANGE else 0, _CHUNK_COLUMNS):  # Only queries.
        counts = splat(np.float32(0), LANES)
        for column in range(start, min(start + _CHUNK_COLUMNS, point.size), LANES):
            counts += convert(load(codes, column, LANES), np.float32)
        seeds = _sum_by_halves(counts) * -PANEL_BIAS
        halves = np.int16(int(lane_of(seeds, 0))), np.int16(int(lane_of(seeds, 2)))
        poke(address + point.size + start // NARROW_CHUNK, halves)
    return Rounded(scale, square, error, 0.0)


@kernel
def _round_to_shared_scale(point: Array, scale: float, columns: int, address: int) -> Rounded:
    """Codes for absolute differences. Their `square` is the sum of codes counted from the least."""
    words, inverse = view(address, (point.size,), np.int8), 1 / scale
    errors = sums = splat(0.0, LANES)
    for column in range(0, point.size, LANES):
        values = load(point, column, LANES)
        rounded = nearest_integer(larger(smaller(values * inverse, FULL_RANGE - 1), -FULL_RANGE))
        store(words, column, rounded)
        errors += absolute(multiply_add(rounded, -scale, values))
        sums += rounded
    square = (total(sums) + FULL_RANGE * columns) * scale
    return Rounded(scale, square, total(errors), float((PANEL_BIAS - FULL_RANGE) * columns))


@inline
def _round_to_floats(point: Array, dtype: type, address: int) -> Rounded:
    words = view(address, (point.size,), dtype)
    errors = squares = splat(0.0, LANES)
    for column in range(0, point.size, LANES):
        values = load(point, column, LANES)
        store(words, column, values)
        rounded = convert(convert(values, dtype), np.float64)
        lost = values - rounded
        errors, squares = multiply_add(lost, lost, errors), multiply_add(rounded, rounded, squares)
    return Rounded(1.0, total(squares), math.sqrt(total(errors)), 0.0)


@kernel
def mark_unbounded(codes: Codes, slot: int) -> None:
    codes.scale[slot], codes.square[slot], codes.error[slot], codes.bias[slot] = 0, 0, math.inf, 0
    for column in range(codes.words.shape[1]):
        codes.words[slot, column] = 0


@inline
def round_into(encoding: Encoding, point: Array, top: int, codes: Codes, slot: int) -> None:
    """Fill a slot, whose error is so far that of the point itself."""
    tile, address = encoding.tile, address_in(codes.words[slot])
    if tile.word == BYTES and tile.operation == GAP:
        rounded = _round_to_shared_scale(
            point, encoding.scaling.least_scale, 4 * tile.depth, address
        )
    elif NARROW_CHUNK and tile.word == BYTES:
        rounded = _round_for_narrow_sums(point, encoding.scaling.least_scale, top, address)
    elif tile.word == SHORTS:
        rounded = _round_to_shorts(point, encoding.scaling.least_scale, address)
    elif tile.word == BYTES:
        rounded = round_to_bytes(point, encoding.scaling.least_scale, top, address)
    elif tile.word == SINGLES:
        rounded = _round_to_floats(point, np.float32, address)
    else:
        rounded = _round_to_floats(point, np.float64, address)
    scale, square, error, bias = rounded
    if not holds_codes(tile.word) and tile.operation == GAP:
        error *= math.sqrt(point.size)  # Its norm is at most this many times the Euclidean one.
    error += codes.error[slot]
    if square + error < encoding.scaling.ceiling:
        codes.scale[slot], codes.square[slot] = scale, square
        codes.error[slot], codes.bias[slot] = error, bias
    else:
        mark_unbounded(codes, slot)
