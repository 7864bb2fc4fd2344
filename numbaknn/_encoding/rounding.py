"""Round a float64 row to words, and measure what that loses."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import FULL_RANGE, Codes, Encoding
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, view
from numbaknn._simd.targets import PANEL_BIAS
from numbaknn._simd.tile import BYTES, GAP, SINGLES
from numbaknn._simd.vectors import (
    absolute,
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
from numbaknn._simd.widen import LANES


class Rounded(NamedTuple):
    """One row's entries in `Codes`."""

    scale: float
    square: float
    error: float
    bias: float


@kernel
def round_to_bytes(point: Array, least_scale: float, top: int, address: int) -> Rounded:
    """Write codes in [-top, top) at `address`. The error is at right angles to them."""
    high = low = errors = overlaps = squares = sums = splat(0.0, LANES)
    for column in range(0, point.size, LANES):
        values = load(point, column, LANES)
        high, low = larger(values, high), smaller(values, low)
    needed = largest(larger(high * (1 / (top - 1)), low * (-1 / top)))
    scale = np.float64(np.float32(max(needed, least_scale)))
    words, inverse = view(address, (point.size,), np.int8), 1 / scale
    for column in range(0, point.size, LANES):
        values = load(point, column, LANES)
        rounded = nearest_integer(values * inverse)
        store(words, column, rounded)
        lost = multiply_add(rounded, -scale, values)
        errors, squares = multiply_add(lost, lost, errors), multiply_add(rounded, rounded, squares)
        overlaps, sums = multiply_add(lost, rounded, overlaps), sums + rounded
    square = total(squares)
    scale = np.float64(np.float32(scale + total(overlaps) / max(square, 1.0)))  # Least squares.
    return Rounded(
        scale, square * scale * scale, math.sqrt(total(errors)), total(sums) * PANEL_BIAS
    )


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
    tile, address = encoding.tile, address_in(codes.words[slot])
    if tile.word == BYTES and tile.operation == GAP:
        rounded = _round_to_shared_scale(point, encoding.least_scale, 4 * tile.depth, address)
    elif tile.word == BYTES:
        rounded = round_to_bytes(point, encoding.least_scale, top, address)
    elif tile.word == SINGLES:
        rounded = _round_to_floats(point, np.float32, address)
    else:
        rounded = _round_to_floats(point, np.float64, address)
    scale, square, error, bias = rounded
    if tile.word != BYTES and tile.operation == GAP:
        error *= math.sqrt(point.size)  # Its norm is at most this many times the Euclidean one.
    if square + error < encoding.ceiling:
        codes.scale[slot], codes.square[slot] = scale, square
        codes.error[slot], codes.bias[slot] = error, bias
    else:
        mark_unbounded(codes, slot)
