"""Search bit planes, a tile at a time.

A query lists the columns of its rarer answer, yes or no, and a row shares those of them where it
gives the same answer. For a tile there is a least number that a wanted row can share. If no row of
the tile can share that many, the tile is skipped. Otherwise the counter marks the rows that do, and
only they get a distance.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._encoding.bits import (
    PADDING,
    BitPanels,
    carve_bit_panels,
    column_bits,
    read_run,
    word_of,
    words_in,
)
from numbaknn._metrics.yes_or_no import Counts, counts_from, distance_from
from numbaknn._runtime.arenas import Cursor, carve, cursor_at, position
from numbaknn._runtime.grid import Grid, locate, lock_for
from numbaknn._runtime.jit import formula, inline, kernel, remembered_formula
from numbaknn._runtime.memory import Array, round_up
from numbaknn._runtime.pointers import address_in, atomic_add, prefetch, refer
from numbaknn._search.bits.counter import (
    GROUP,
    Counter,
    Goal,
    carve_counter,
    count_in_lane,
    finish_counts,
    highest_lanes,
    lanes_in,
    mark_lanes,
)
from numbaknn._search.bits.planes import TILE, Planes, plane_offset, zero_plane
from numbaknn._search.bits.waiting import (
    Waiting,
    carve_waiting,
    is_wanted,
    keep,
    offer_waiting,
    open_slot,
)
from numbaknn._search.collect.collector import NO_ROW, first_wanted, keeps_nearest
from numbaknn._search.collect.filters import passes_mask
from numbaknn._search.problem import Problem
from numbaknn._simd.bitwise import LINE, union_of_words
from numbaknn._simd.vectors import (
    Vector,
    first_bits,
    load,
    lowest_bit,
    splat,
    store,
    without_lowest_bit,
)

_SCREENED, _MEASURED, _MASKED_TILE = range(3)  # The cells of a block's `state`.
_NO_CASE = -1
_PREFETCHING_QUERIES = 3  # Later ones of a block find most of their planes in the cache.


class TileSearch(NamedTuple):
    """The job of one search of planes."""

    problem: Problem
    planes: Planes
    pending: Array  # The queries to serve, best in order of their counts.
    room: int
    grid: Grid
    locks: Array
    pair_counts: Array  # The pairs that went through the counter, and those that got a distance.
    arenas: Array


class _Scratch(NamedTuple):
    reader: BitPanels
    counts: Array  # Each query's yeses.
    starts: Array  # Where each query's offsets start.
    offsets: Array  # Of the planes that the queries list.
    needed: Array  # Each query's last `_least_shared`.
    cases: Array  # What `needed` is for, or _NO_CASE if the query's cutoff may have fallen since.
    counter: Counter
    eligible: Array
    lanes: Array
    state: Array
    waiting: Waiting


@formula
def _carve_block(cursor: Cursor, queries: int, width: int, room: int) -> _Scratch:
    return _Scratch(
        carve_bit_panels(cursor, 1, width),
        carve(cursor, (queries,), np.int64),
        carve(cursor, (queries + LINE,), np.int64),
        carve(cursor, (queries * (width // 2 + GROUP),), np.int32),
        carve(cursor, (queries,), np.int64),
        carve(cursor, (queries,), np.int64),
        carve_counter(cursor, width // 2),
        carve(cursor, (LINE,), np.int64),
        carve(cursor, (LINE,), np.int64),
        carve(cursor, (3,), np.int64),
        carve_waiting(cursor, queries, room),
    )


@remembered_formula
def tiles_arena(queries: int, width: int, room: int) -> int:
    cursor = cursor_at(0)
    _carve_block(cursor, queries, width, room)
    return position(cursor)


@inline
def _lists_noes(block: _Scratch, slot: int) -> bool:
    return 2 * block.counts[slot] > block.reader.width


@inline
def _like_listed(block: _Scratch, slot: int, yeses: int) -> int:
    """How often a row with this many yeses gives the answer that a query lists."""
    return block.reader.width - yeses if _lists_noes(block, slot) else yeses


@inline
def _listed(block: _Scratch, slot: int) -> int:
    return _like_listed(block, slot, block.counts[slot])


@inline
def _range_in(planes: Planes, tile: int, block: _Scratch, slot: int) -> tuple[int, int]:
    """The least and the greatest `_like_listed` in a tile."""
    first = _like_listed(block, slot, planes.counts[tile * TILE])
    last = _like_listed(block, slot, planes.counts[tile * TILE + TILE - 1])
    return min(first, last), max(first, last)


@kernel
def _read_query(job: TileSearch, block: _Scratch, slot: int, query: int) -> bool:
    """List a query's planes, and fill their last group with the plane of zeros."""
    width, offsets, start = block.reader.width, block.offsets, block.starts[slot]
    good, cell = read_run(job.problem.queries, query, 1, block.reader), start
    block.counts[slot], block.cases[slot] = block.reader.counts[0], _NO_CASE
    for place in range(words_in(width)):
        word = word_of(block.reader, 0, place)
        if _lists_noes(block, slot):
            word ^= column_bits(min(64, width - 64 * place))
        while word:
            offsets[cell] = plane_offset(place, lowest_bit(word))
            cell, word = cell + 1, without_lowest_bit(word)
    block.needed[slot] = cell - start
    block.starts[slot + 1] = start + round_up(max(cell - start, 1), GROUP)
    for padding in range(cell, block.starts[slot + 1]):
        offsets[padding] = zero_plane(width)
    open_slot(job.problem, block.waiting, slot, query, lock_for(job.grid, job.locks, query))
    return good


@inline
def _distance(job: TileSearch, block: _Scratch, slot: int, shared: int, in_row: int) -> float:
    """To a row that gives the listed answer `in_row` times. A count below 0 is taken as 0."""
    both, only_x, only_y, rest = counts_from(
        float(shared), _listed(block, slot), in_row, block.reader.width
    )
    counts = Counts(both, only_x, only_y, max(rest, 0.0))
    if _lists_noes(block, slot):
        counts = Counts(counts.neither, only_y, only_x, both)
    return distance_from(job.problem.metric, counts)


@inline
def _may_want(job: TileSearch, block: _Scratch, tile: int, slot: int, shared: int) -> bool:
    """Whether a query would want the best row that shares this much and fits in a tile."""
    planes, fewest = job.planes, _range_in(job.planes, tile, block, slot)[0]
    distance = _distance(job, block, slot, shared, max(fewest, shared))
    return is_wanted(block.waiting, slot, distance, planes.first + planes.least_rows[tile])


@kernel
def _least_shared(job: TileSearch, block: _Scratch, tile: int, slot: int) -> int:
    """The least that a wanted row of a tile can share with a query, or more than it lists."""
    guess = low = high = block.needed[slot]
    step, beyond = 1, _listed(block, slot) + 1
    while low > 0 and _may_want(job, block, tile, slot, low - 1):
        low, high, step = max(0, low - step), low - 1, 2 * step
    while guess <= high < beyond and not _may_want(job, block, tile, slot, high):
        low, high, step = high + 1, min(beyond, high + step), 2 * step
    while low < high:
        middle = (low + high) >> 1
        is_enough = _may_want(job, block, tile, slot, middle)
        low, high = (low, middle) if is_enough else (middle + 1, high)
    return low


@inline
def _eligible_lanes(job: TileSearch, block: _Scratch, tile: int) -> Vector:
    """A tile's lanes that hold a row which passes the mask. Most tiles are never asked."""
    planes, mask = job.planes, job.problem.filters.mask
    if mask.address == 0 and tile < len(planes.tiles) - 1:
        return splat(-1, LINE)
    if block.state[_MASKED_TILE] != tile:
        block.state[_MASKED_TILE] = tile
        for place in range(LINE):
            word = 0
            for bit in range(64):
                row = planes.order[tile * TILE + 64 * place + bit]
                word |= int(row != PADDING and passes_mask(mask, planes.first + row)) << bit
            block.eligible[place] = word
    return load(block.eligible, 0, LINE)


@kernel
def _measure_lanes(job: TileSearch, block: _Scratch, tile: int, slot: int, base: int) -> None:
    """Give `block.lanes` their distances."""
    planes, listed = job.planes, _listed(block, slot)
    places = (load(block.lanes, 0, LINE) == 0) ^ first_bits(LINE)
    while places:
        place, places = lowest_bit(places), without_lowest_bit(places)
        word = block.lanes[place]
        while word:
            lane, word = 64 * place + lowest_bit(word), without_lowest_bit(word)
            shared, cell = count_in_lane(block.counter, listed, lane) - base, tile * TILE + lane
            in_row = _like_listed(block, slot, planes.counts[cell])
            distance = _distance(job, block, slot, shared, in_row)
            keep(job.problem, block.waiting, slot, distance, planes.first + planes.order[cell])
            block.state[_MEASURED] += 1


@kernel
def _take_marked(job: TileSearch, block: _Scratch, tile: int, slot: int, base: int) -> None:
    """Measure the marked rows. Of many, the k that share most go first, to rule out the rest."""
    collector = job.problem.collector
    lanes = load(block.lanes, 0, LINE) & _eligible_lanes(job, block, tile)
    while keeps_nearest(collector) and lanes_in(lanes) > 2 * collector.k + LINE:
        best, least = highest_lanes(block.counter, _listed(block, slot), lanes, collector.k)
        store(block.lanes, 0, best)
        _measure_lanes(job, block, tile, slot, base)
        offer_waiting(job.problem, block.waiting, slot)
        if least <= base or not _may_want(job, block, tile, slot, least - base - 1):
            return
        lanes = lanes ^ best
    store(block.lanes, 0, lanes)
    _measure_lanes(job, block, tile, slot, base)


@inline
def _last_row(planes: Planes, tile: int) -> int:
    """No row of a tile comes after this one. Rows of one count are in order."""
    first, last = tile * TILE, tile * TILE + TILE - 1
    is_in_order = planes.counts[first] == planes.counts[last] and planes.order[last] != PADDING
    return planes.first + planes.order[last] if is_in_order else NO_ROW


@inline
def _search_tile(job: TileSearch, block: _Scratch, tile: int) -> None:
    planes, needs, cases, lasts = job.planes, block.needed, block.cases, block.waiting.last.indices
    address, least_row = address_in(planes.tiles[tile]), planes.first + planes.least_rows[tile]
    last_row = _last_row(planes, tile)
    for slot in range(needs.size):
        if last_row < first_wanted(job.problem.collector, block.waiting.queries[slot]):
            continue
        (fewest, most), listed = _range_in(planes, tile, block, slot), _listed(block, slot)
        case = 2 * fewest + (least_row < lasts[slot])  # The second term is for ties.
        if cases[slot] != case:
            needs[slot], cases[slot] = _least_shared(job, block, tile, slot), case
        if needs[slot] > min(listed, most):
            continue
        offsets = block.offsets[block.starts[slot] : block.starts[slot + 1]]
        if slot < _PREFETCHING_QUERIES:
            for offset in offsets:
                prefetch(address + planes.tiles.strides[0] + offset)
        goal = Goal(listed, needs[slot], _lists_noes(block, slot))
        marked = mark_lanes(block.counter, address, offsets, goal)
        block.state[_SCREENED] += TILE
        if union_of_words(marked):
            store(block.lanes, 0, marked)
            last = lasts[slot]
            _take_marked(job, block, tile, slot, finish_counts(block.counter, goal))
            cases[slot] = case if lasts[slot] == last else _NO_CASE


@inline
def _first_tile(planes: Planes, tiles: range, count: int) -> int:
    """The first that reaches a count. The nearest rows tend to have about the query's own."""
    low, high = tiles.start, tiles.stop
    while low < high:
        middle = (low + high) >> 1
        is_below = planes.counts[middle * TILE + TILE - 1] < count
        low, high = (middle + 1, high) if is_below else (low, middle)
    return low


@kernel
def search_tiles(job: TileSearch, item: int, worker: int) -> int:
    places, tiles = locate(job.grid, item, job.pending.size, len(job.planes.tiles))
    cursor, slots = cursor_at(address_in(job.arenas[worker])), len(places)
    block = refer(_carve_block(cursor, slots, job.problem.train.width, job.room))
    block.starts[0] = block.state[_SCREENED] = block.state[_MEASURED] = 0
    block.state[_MASKED_TILE] = -1
    for slot in range(slots):
        if not _read_query(job, block, slot, job.pending[places.start + slot]):
            return 1
    start = _first_tile(job.planes, tiles, block.counts[slots // 2])
    for step in range(start, start + len(tiles)):
        _search_tile(job, block, step if step < tiles.stop else step - len(tiles))
    for slot in range(slots):
        offer_waiting(job.problem, block.waiting, slot)
    for cell in (_SCREENED, _MEASURED):
        atomic_add(address_in(job.pair_counts) + 8 * cell, block.state[cell])
    return 0
