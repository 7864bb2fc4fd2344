"""Training rows as bit planes: a plane is one column of a tile of 512 rows, and fills one line.

Rows are in order of their counts of yeses, and then of their numbers. So the rows of a tile have
nearly one count, and their distances from a query depend on little but the yeses that they share.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._encoding.bits import (
    PADDING,
    BitPanels,
    carve_bit_panels,
    read_named_rows,
    read_run,
    reading_cycles,
    words_in,
)
from numbaknn._rows.rows import Rows, prefetch_row, slice_rows
from numbaknn._rows.values import check_values
from numbaknn._runtime.arenas import allocate_arenas, cursor_at, position
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, entry_kernel, formula, inline, kernel, remembered_formula
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import CACHE_LINE, Array, allocate, ceil_div, round_up
from numbaknn._runtime.pointers import address_in, refer, view
from numbaknn._simd import costs
from numbaknn._simd.bitwise import LINE, line_at
from numbaknn._simd.vectors import Vector, splat, store

TILE = 64 * LINE
WIDEST = 1 << 16


class Planes(NamedTuple):
    """Training rows. Lane i, a bit of each plane of tile i // TILE, is row first + order[i]."""

    first: int
    order: Array
    counts: Array  # The yeses in each lane. Padding repeats the last count.
    least_rows: Array  # The least of `order` in each tile.
    tiles: Array  # Each ends with a plane of zeros.


class _Job(NamedTuple):
    rows: Rows
    planes: Planes
    arenas: Array


@formula
def plane_offset(place: int, bit: int) -> int:
    """Where in a tile the plane of one bit of a row's word is."""
    return (64 * place + bit) * CACHE_LINE


@formula
def zero_plane(width: int) -> int:
    return plane_offset(words_in(width), 0)


@formula
def tile_bytes(width: int) -> int:
    """For one tile of `Planes`, and for making it."""
    return zero_plane(width) + CACHE_LINE + 12 * TILE + 4


@remembered_formula
def making_arena(width: int) -> int:
    cursor = cursor_at(0)
    carve_bit_panels(cursor, TILE, width)
    return position(cursor)


@formula
def making_cycles(rows: Rows) -> float:
    each = costs.PLANES_ROW + costs.PLANES_WORD * words_in(rows.width)
    return rows.size * (2 * reading_cycles(rows) + each)


@inline
def _panels_of(job: _Job, worker: int) -> BitPanels:
    return carve_bit_panels(cursor_at(address_in(job.arenas[worker])), TILE, job.rows.width)


@kernel
def _count_item(job: _Job, item: int, worker: int) -> int:
    panels, first = refer(_panels_of(job, worker)), item * TILE
    count = min(TILE, job.rows.size - first)
    good = read_run(job.rows, first, count, panels)
    for slot in range(count):
        job.planes.counts[first + slot] = panels.counts[slot]
    return int(not good)


@entry_kernel
def _sort_by_count(order: Array, counts: Array, size: int, places: Array) -> None:
    """A counting sort, which is stable. `places` holds a zero for each possible count."""
    for row in range(size):
        places[counts[row]] += 1
    start = 0
    for count in range(places.size):
        start, places[count] = start + places[count], start
    for row in range(size):
        order[places[counts[row]]] = row
        places[counts[row]] += 1
    for lane in range(size, order.size):
        order[lane] = PADDING


@inline
def _swap_bits(low: Vector, high: Vector, distance: int, mask: int) -> tuple[Vector, Vector]:
    unequal = ((low >> distance) ^ high) & mask
    return low ^ (unequal << distance), high ^ unequal


@inline
def _two_rounds(source: int, stride: int, target: Array, step: int, masks: tuple[int, int]) -> None:
    """Swap bits between the lines that are 2 * step apart, and then those that are step apart."""
    for four in range(16):
        low = (four & -step) * 4 + (four & step - 1)
        start, gap = source + low * stride, step * stride
        a, c = _swap_bits(line_at(start), line_at(start + 2 * gap), 2 * step, masks[0])
        b, d = _swap_bits(line_at(start + gap), line_at(start + 3 * gap), 2 * step, masks[0])
        (a, b), (c, d) = _swap_bits(a, b, step, masks[1]), _swap_bits(c, d, step, masks[1])
        store(target, (low, 0), a)
        store(target, (low + step, 0), b)
        store(target, (low + 2 * step, 0), c)
        store(target, (low + 3 * step, 0), d)


@inline
def _transpose(panels: BitPanels, tile: int) -> None:
    """Bit b of a word in panel p becomes bit p of a word in plane b."""
    for place in range(words_in(panels.width)):
        source, target = address_in(panels.words[0, place]), tile + plane_offset(place, 0)
        planes, stride = view(target, (64, LINE), np.int64), panels.words.strides[0]
        _two_rounds(source, stride, planes, 16, (0x00000000FFFFFFFF, 0x0000FFFF0000FFFF))
        _two_rounds(target, CACHE_LINE, planes, 4, (0x00FF00FF00FF00FF, 0x0F0F0F0F0F0F0F0F))
        _two_rounds(target, CACHE_LINE, planes, 1, (0x3333333333333333, 0x5555555555555555))


@inline
def _slot_of(lane: int) -> int:
    return (lane & 63) * LINE + (lane >> 6)


@kernel
def _fill_item(job: _Job, item: int, worker: int) -> int:
    planes, width, panels = job.planes, job.rows.width, refer(_panels_of(job, worker))
    order, least = planes.order[item * TILE :], job.rows.size
    for lane in range(TILE):
        panels.rows[_slot_of(lane)] = order[lane]
        if order[lane] != PADDING:
            least = min(least, order[lane])
            prefetch_row(job.rows, order[lane])
    good, count = read_named_rows(job.rows, panels, TILE), 0
    for lane in range(TILE):
        count = max(count, int(panels.counts[_slot_of(lane)]))
        planes.counts[item * TILE + lane] = count
    planes.least_rows[item], tile = least, address_in(planes.tiles[item])
    _transpose(panels, tile)
    store(view(tile + zero_plane(width), (LINE,), np.int64), 0, splat(0, LINE))
    return int(not good)


@driver
def _new_planes(rows: Rows, first: int, tiles: int) -> Planes:
    lanes = (round_up(rows.size, TILE),)
    return Planes(
        first,
        allocate(lanes, np.int32),
        allocate(lanes, np.int32),
        allocate((tiles,), np.int32),
        allocate_arenas(tiles, zero_plane(rows.width) + CACHE_LINE),
    )


@driver
def no_planes() -> Planes:
    nothing = np.empty(0, np.int32)
    return Planes(0, nothing, nothing, nothing, np.empty((0, 0), np.uint8))


@driver
def _sorted_planes(rows: Rows, first: int, tiles: int, most_workers: int) -> tuple[_Job, Work]:
    cycles = making_cycles(rows) / 2
    work = Work(ceil_div(rows.size, TILE), min(threads_for(cycles), most_workers), cycles, 0)
    planes = _new_planes(rows, first, tiles)
    job = _Job(rows, planes, allocate_arenas(work.workers, making_arena(rows.width)))
    run(_count_item, job, work, None)
    _sort_by_count(planes.order, planes.counts, rows.size, np.zeros(rows.width + 1, np.int32))
    return job, work


@driver
def order_by_count(rows: Rows, most_workers: int) -> Array:
    return _sorted_planes(rows, 0, 0, most_workers)[0].planes.order[: rows.size]


@driver
def make_planes(train: Rows, first: int, size: int, most_workers: int) -> Planes:
    """Of `size` rows from `first` on, which read as bits."""
    rows = slice_rows(train, first, first + size)
    job, work = _sorted_planes(rows, first, ceil_div(rows.size, TILE), most_workers)
    if not run(_fill_item, job, work, None):
        check_values(train, "X_train")
        raise InputError("X_train changed during the search")
    return job.planes
