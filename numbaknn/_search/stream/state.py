"""The job of a stream, and one worker's scratch memory."""

from typing import NamedTuple

import numpy as np

from numbaknn._rows.rows import padded
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.grid import Grid
from numbaknn._runtime.jit import formula
from numbaknn._runtime.memory import Array, ceil_div
from numbaknn._search.collect.sorting import Pairs, Sorter, carve_pairs, carve_sorter
from numbaknn._search.problem import Problem
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import Tile
from numbaknn._simd.transpose import GROUP

MINIMA_PER_NEIGHBOR = 4  # The k-th of this many times k minima is about the 1.15 k-th of all.


class Shape(NamedTuple):
    """What a worker's memory depends on, apart from its number of queries."""

    width: int
    k: int
    batch: int  # The training rows that meet a panel together.
    in_place: bool  # Whether the tile can read those rows where they lie.


class StreamForm(NamedTuple):
    """The constants of a stream's bounds."""

    slack: float
    weight: float  # Of the rows' and the queries' own terms: 1, or 0 for inner products.


class Stream(NamedTuple):
    """The job of one stream."""

    problem: Problem
    pending: Array
    has_left: Array
    shape: Shape
    tile: Tile
    form: StreamForm
    grid: Grid
    locks: Array
    rechecked: Array
    arenas: Array


class Packed(NamedTuple):
    """A block of queries, one in each lane of some panels."""

    points: Array
    centre: Array
    row_centre: Array  # What remains to be taken from the tile's rows: the same, or zeros.
    group: Array  # Centred queries on their way into lanes. The last panel's first ones stay.
    panels: Array
    lower: Array  # Each lane's own term, less the rounding that it may cause.
    upper: Array
    reach: Array  # No row whose key is above this is wanted.


class Batch(NamedTuple):
    """Some training rows, and their sums with one panel."""

    points: Array
    has_point: Array  # Rows that the tile reads in place are read again only if they pass.
    singles: Array  # The other rows, centred.
    squares: Array
    sums: Array
    minima: Array
    hits: Array  # The rows that passed, and the lanes for which each did.


class Scratch(NamedTuple):
    """One worker's memory."""

    packed: Packed
    batch: Batch
    counts: Array  # For each lane of a panel, the rows that wait to be offered.
    waiting: Pairs
    sorter: Sorter


@formula
def waiting_room(k: int) -> int:
    return 2 * min(k, 1024) + 16


@formula
def _carve_packed(cursor: Cursor, shape: Shape, panels: int) -> Packed:
    columns, lanes = padded(shape.width), panels * PANEL
    return Packed(
        carve(cursor, (lanes, columns), np.float64),
        carve(cursor, (columns,), np.float64),
        carve(cursor, (columns,), np.float32),
        carve(cursor, (GROUP, columns), np.float32),
        carve(cursor, (panels, shape.width, PANEL), np.float32),
        carve(cursor, (lanes,), np.float32),
        carve(cursor, (lanes,), np.float32),
        carve(cursor, (lanes,), np.float32),
    )


@formula
def _carve_batch(cursor: Cursor, shape: Shape) -> Batch:
    columns, rows = padded(shape.width), shape.batch
    return Batch(
        carve(cursor, (rows, columns), np.float64),
        carve(cursor, (rows,), np.bool_),
        carve(cursor, (0 if shape.in_place else rows, columns), np.float32),
        carve(cursor, (rows,), np.float32),
        carve(cursor, (rows, PANEL), np.float32),
        carve(cursor, (min(rows, MINIMA_PER_NEIGHBOR * (shape.k + 1)), PANEL), np.float32),
        carve(cursor, (2, rows), np.int64),
    )


@formula
def carve_scratch(cursor: Cursor, shape: Shape, queries: int) -> Scratch:
    return Scratch(
        _carve_packed(cursor, shape, ceil_div(queries, PANEL)),
        _carve_batch(cursor, shape),
        carve(cursor, (PANEL,), np.int64),
        carve_pairs(cursor, PANEL * waiting_room(shape.k)),
        carve_sorter(cursor, waiting_room(shape.k)),
    )
