"""How rows are encoded, and where their codes lie in memory."""

from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import KernelMetric
from numbaknn._rows.rows import Rows, padded
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import driver, formula
from numbaknn._runtime.memory import CACHE_LINE, Array, ceil_div, round_up
from numbaknn._simd.contract import BYTES, PRODUCT, SHORTS, SINGLES
from numbaknn._simd.targets import NARROW_CHUNK, PANEL
from numbaknn._simd.tile import Tile, first_seed, word_size
from numbaknn._simd.transpose import GROUP
from numbaknn._simd.widen import INT8, LANES

MOST_BYTES = 131_000  # Wider rows could overflow an int32 sum of products.
FULL_RANGE = 128  # Codes of training rows lie in [-128, 128).
_CHUNK = 64  # Words: a panel's slice then fits the nearest cache.
LEAST_SCALE = 2.0**-60
LEADING = 8  # The directions by which projected rows are ordered and boxed.


class Scaling(NamedTuple):
    """The sizes that an encoding gives to centred rows."""

    unit: float  # The power of two that they are multiplied by.
    least_scale: float  # The only scale, for absolute differences. 1 makes 8-bit data exact.
    ceiling: float  # A row whose squared norm reaches this is unbounded.


class Encoding(NamedTuple):
    """How rows become words."""

    metric: KernelMetric
    tile: Tile
    width: int  # The coordinates in a row, before any projection.
    centre: Array
    scaling: Scaling
    rotates: bool  # Whether whole rows are rotated before they are rounded. Projections always are.
    basis: Array  # Panels of directions to project on, or none.
    leading: Array  # The first few of those directions, as rows.
    basis_error: float  # The error of a projected row, as a share of the row's norm.


class Codes(NamedTuple):
    """Encoded rows. Row i stands for scale[i] * words[i]."""

    rows: Array  # Which rows these are.
    words: Array
    scale: Array
    square: Array  # The squared norm of what the words stand for.
    error: Array
    bias: Array  # What the panels' bias adds to each of this row's 8-bit products.
    details: Array  # If the rows are projected, the 8-bit codes of all their columns,
    detail_terms: Array  # the `Rounded` of those,
    leading: Array  # and their first coordinates, with one direction a row.


class Workspace(NamedTuple):
    """Scratch memory for `encode`."""

    point: Array
    singles: Array  # A group of rows on their way to be projected.
    projected: Array


@formula
def tile_for(word: int, operation: int, width: int) -> Tile:
    depth = ceil_div(width, 4 if word == BYTES else 2 if word == SHORTS else 1)
    if word == BYTES and NARROW_CHUNK:
        return Tile(word, operation, depth, NARROW_CHUNK)
    return Tile(word, operation, depth, _CHUNK if depth <= 2 * _CHUNK**2 else 2 * _CHUNK)


@driver
def plain_encoding(
    metric: KernelMetric,
    tile: Tile,
    width: int,
    centre: Array,
    scaling: Scaling,
    rotates: bool = False,
) -> Encoding:
    """An encoding that does not project."""
    no_basis, no_leading = np.empty((0, 0), np.uint8), np.empty((0, 0))
    return Encoding(metric, tile, width, centre, scaling, rotates, no_basis, no_leading, 0.0)


@driver
def native_encoding(metric: KernelMetric, tile: Tile, rows: Rows, ceiling: float) -> Encoding:
    """The encoding under which 8-bit rows are their own codes."""
    centre = np.zeros(padded(rows.width))
    centre[: rows.width].fill(0 if rows.kind == INT8 else FULL_RANGE)
    return plain_encoding(metric, tile, rows.width, centre, Scaling(1.0, 1.0, ceiling))


@formula
def projects(encoding: Encoding) -> bool:
    return len(encoding.basis) > 0


@formula
def row_size(tile: Tile) -> int:
    """The bytes of one row's words. An odd number of cache lines spreads rows over the cache."""
    words = round_up(tile.depth, LANES)
    if tile.word == BYTES and NARROW_CHUNK:
        words = first_seed(tile) + ceil_div(tile.depth, tile.chunk)
    size = words * word_size(tile.word)
    return round_up(size, CACHE_LINE) | CACHE_LINE


@formula
def panel_size(tile: Tile) -> int:
    return tile.depth * PANEL * word_size(tile.word)


@formula
def detail_size(encoding: Encoding) -> int:
    return round_up(encoding.centre.size, CACHE_LINE) if projects(encoding) else 0


@formula
def carve_codes(cursor: Cursor, encoding: Encoding, count: int) -> Codes:
    return Codes(
        carve(cursor, (count,), np.int64),
        carve(cursor, (count, row_size(encoding.tile)), np.uint8),
        carve(cursor, (count,), np.float32),
        carve(cursor, (count,), np.float64),
        carve(cursor, (count,), np.float64),
        carve(cursor, (count,), np.int32),
        carve(cursor, (count, detail_size(encoding)), np.uint8),
        carve(cursor, (count if projects(encoding) else 0, 4), np.float64),
        carve(cursor, (len(encoding.leading), round_up(count, LANES)), np.float32),
    )


@formula
def carve_workspace(cursor: Cursor, encoding: Encoding) -> Workspace:
    width, panels = encoding.centre.size, len(encoding.basis)
    return Workspace(
        carve(cursor, (width,), np.float64),
        carve(cursor, (GROUP if panels else 0, width), np.float32),
        carve(cursor, (panels, GROUP, PANEL), np.float32),
    )


@formula
def projection_tile(width: int) -> Tile:
    return tile_for(SINGLES, PRODUCT, width)
