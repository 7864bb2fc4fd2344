"""An inverted index of some sparse rows: for each key, the rows that have it, and their codes.

A few frequent keys would take most of a search's time. Their codes are stored densely instead, in
panels of LANES rows, and are read only where their norm says that they can matter.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import Metric
from numbaknn._rows.nonzeros import Extent, Nonzeros, carve_nonzeros, extent_of, read_nonzeros
from numbaknn._rows.numbering import Numbering, add_key, number_of, scramble, slots_for
from numbaknn._rows.rows import Rows, first_entry, padded, read_entries, slice_rows
from numbaknn._runtime.arenas import Cursor, allocate_arenas, cursor_at, position
from numbaknn._runtime.jit import driver, entry_kernel, formula, inline, kernel
from numbaknn._runtime.launch import Work, run
from numbaknn._runtime.memory import Array, allocate, ceil_div
from numbaknn._runtime.pointers import address_in, peek, poke, prefetch, refer, stack_buffer, view
from numbaknn._search.sparse.scores import (
    SLACK,
    encode,
    key_of,
    mark_zero_row,
    takes_minima,
    unit_for,
)
from numbaknn._simd.widen import LANES

POSTING = 8  # Bytes, for an int32 row and a float32 code.
AFTER_ALL_ROWS = np.iinfo(np.int32).max  # The row of the posting that ends each list.
MOST_ENTRIES = 1 << 29  # Rows and entries together, so that every place fits an int32.
CYCLES_PER_ENTRY = 30.0

_FREQUENT_ONE_IN = 12
_PANEL_CELLS_PER_ENTRY = 2
_SAMPLED_ENTRIES = 256
_ENTRIES_PER_ITEM = 1 << 22


class Lists(NamedTuple):
    """Where the rows of each key are, by the key's number."""

    numbering: Numbering
    lengths: Array
    starts: Array  # Its first posting or, for a frequent key, its place in a panel.
    least_frequent: int  # A key is frequent if this many rows have it.
    postings: Array


class Summaries(NamedTuple):
    """One value for each row."""

    sizes: Array
    frequent_norms: Array  # Of the row's codes in the panels.
    originals: Array  # Equal only for rows with the same values.


class Ranges(NamedTuple):
    """What holds for all the rows."""

    least_size: float  # NaN if any size is.
    most_frequent_norm: float
    has_tiny: bool


class Inverted(NamedTuple):
    """An index of `size` training rows from `first` on, which it numbers from 0."""

    first: int
    size: int
    extent: Extent
    unit: float
    lists: Lists
    panels: Array  # float32, of shape (panels, frequent keys, LANES).
    summaries: Summaries
    ranges: Ranges


class _Pass(NamedTuple):
    """The job of one pass over the rows. Its items run in order, on one thread."""

    metric: Metric
    rows: Rows
    step: int
    inverted: Inverted
    last_seen: Array  # By the hash of its values, the last row that had it.
    tiny_rows: Array  # One count.
    arena: Array


@formula
def _numbers_directly(width: int, entries: int) -> bool:
    return width < entries


@formula
def inverted_bytes(width: int, size: int, entries: int) -> int:
    """The most that `invert` takes, beside room for two rows."""
    entries += size  # A zero row may get an entry.
    per_key = POSTING + 8 + (0 if _numbers_directly(width, entries) else 20)
    keys = 2 * width + 3 if _numbers_directly(width, entries) else entries + 1
    return entries * (POSTING + 4 * _PANEL_CELLS_PER_ENTRY) + keys * per_key + 28 * padded(size)


@entry_kernel
def _typical_exponent(rows: Rows) -> int:
    table, value = refer(rows), view(stack_buffer(LANES), (LANES,), np.float64)
    start, stop, total, count = first_entry(table, 0), first_entry(table, rows.size), 0, 0
    for entry in range(start, stop, (stop - start) // _SAMPLED_ENTRIES + 1):
        read_entries(table, entry, 1, value)
        total, count = total + math.frexp(value[0])[1], count + (value[0] != 0)
    return total // max(count, 1)


@formula
def _carve_rows(cursor: Cursor, longest: int) -> tuple[Nonzeros, Nonzeros]:
    return carve_nonzeros(cursor, longest), carve_nonzeros(cursor, longest)


@inline
def _rows_of(job: _Pass, item: int) -> range:
    return range(item * job.step, min((item + 1) * job.step, job.rows.size))


@kernel
def _count_keys(job: _Pass, item: int, worker: int) -> int:
    found = refer(carve_nonzeros(cursor_at(address_in(job.arena)), job.inverted.extent.longest))
    numbering, lengths = job.inverted.lists.numbering, job.inverted.lists.lengths
    columns, values = found.columns, found.values
    for row in _rows_of(job, item):
        count = read_nonzeros(job.rows, row, found)
        for place in range(mark_zero_row(job.metric, found, count, job.rows.width)):
            lengths[add_key(numbering, key_of(columns[place], values[place]))] += 1
    return 0


@entry_kernel
def _count_frequent(lengths: Array, least: int) -> tuple[int, int]:
    """How many keys are frequent, and how many postings the lists of the others take."""
    frequent = postings = 0
    for length in lengths:
        frequent += length >= least
        postings += length + 1 if 0 < length < least else 0
    return frequent, postings


@entry_kernel
def _place_lists(lists: Lists) -> None:
    """Set each list's start to its end. Rows are then added from the last."""
    frequent = end = 0
    for number, length in enumerate(lists.lengths):
        if length >= lists.least_frequent:
            lists.starts[number], frequent = frequent, frequent + 1
        elif length:
            lists.starts[number], end = end + length, end + length + 1
            poke(address_in(lists.postings) + POSTING * (end - 1), np.int32(AFTER_ALL_ROWS))


@inline
def _add_row(job: _Pass, row: int, coded: Nonzeros, count: int) -> float:
    """Store a row's codes, and return the norm of the frequent ones."""
    lists, panels, norm = job.inverted.lists, job.inverted.panels, 0.0
    lengths, starts, postings = lists.lengths, lists.starts, address_in(lists.postings)
    cells = address_in(panels) + row // LANES * panels.strides[0] + 4 * (row % LANES)
    is_gap, least, keys, codes = (
        takes_minima(job.metric),
        lists.least_frequent,
        coded.columns,
        coded.values,
    )
    for place in range(count):
        number, code = np.uint64(number_of(lists.numbering, keys[place])), codes[place]
        is_rare = lengths[number] < least
        starts[number] = start = starts[number] - is_rare
        # Without a branch: the code of a frequent key overwrites the row that is written first.
        cell = postings + POSTING * start if is_rare else cells + 4 * LANES * start
        prefetch(cell)
        poke(cell, np.int32(row))
        poke(cell + 4 * is_rare, np.float32(code))
        norm += (code if is_gap else code * code) * (not is_rare)
    return (norm if is_gap else math.sqrt(norm)) * (1 + SLACK)


@inline
def _are_equal(left: Nonzeros, right: Nonzeros, count: int) -> bool:
    for place in range(count + 1):  # With the END of both.
        if left.columns[place] != right.columns[place] or left.values[place] != right.values[place]:
            return False
    return True


@inline
def _original_of(job: _Pass, row: int, found: Nonzeros, count: int, other: Nonzeros) -> int:
    digest = 0
    for place in range(count):
        digest += scramble(
            found.columns[place] + peek(address_in(found.values) + 8 * place, np.int64)
        )
    slot = scramble(digest) & len(job.last_seen) - 1
    seen, check = job.last_seen[slot, 0], np.int32(digest >> 32 | 1)
    if job.last_seen[slot, 1] == check:
        read_nonzeros(job.rows, seen, other)
        if _are_equal(found, other, count):
            return int(np.int64(seen))
    job.last_seen[slot, 0], job.last_seen[slot, 1] = row, check
    return row


@kernel
def _fill_lists(job: _Pass, item: int, worker: int) -> int:
    both = _carve_rows(cursor_at(address_in(job.arena)), job.inverted.extent.longest)
    found, other, summaries = refer(both[0]), refer(both[1]), job.inverted.summaries
    for turn in _rows_of(job, item):
        row = job.rows.size - 1 - turn
        count = read_nonzeros(job.rows, row, found)
        summaries.originals[row] = _original_of(job, row, found, count, other)
        count = mark_zero_row(job.metric, found, count, job.rows.width)
        coded = encode(job.metric, found, count, job.inverted.unit)
        summaries.sizes[row] = coded.size
        summaries.frequent_norms[row] = _add_row(job, row, found, count)
        job.tiny_rows[0] += coded.has_tiny
    return 0


@driver
def _new_lists(width: int, entries: int) -> Lists:
    is_direct = _numbers_directly(width, entries)
    keys = 2 * width + 3 if is_direct else entries + 1
    slots = np.zeros(0 if is_direct else slots_for(keys), np.int32)
    numbering = Numbering(slots, np.zeros(0 if is_direct else keys, np.int64))
    return Lists(
        numbering, np.zeros(keys, np.int32), np.zeros(keys, np.int32), 0, np.empty(0, np.int64)
    )


@driver
def _with_room(counted: Inverted) -> Inverted:
    """Choose the frequent keys, and allocate what the counts call for."""
    first, size, extent, unit, lists, _, summaries, ranges = counted
    least = size // _FREQUENT_ONE_IN + 2
    frequent, postings = _count_frequent(lists.lengths, least)
    while frequent * padded(size) > _PANEL_CELLS_PER_ENTRY * extent.total:
        least += least // 4 + 1
        frequent, postings = _count_frequent(lists.lengths, least)
    lists = Lists(
        lists.numbering, lists.lengths, lists.starts, least, allocate((postings,), np.int64)
    )
    _place_lists(lists)
    panels = np.zeros((ceil_div(size, LANES), frequent, LANES), np.float32)
    return Inverted(first, size, extent, unit, lists, panels, summaries, ranges)


@driver
def no_inverted() -> Inverted:
    return _unfilled(0, 0, Extent(0, 0, 0), 1.0, 0)


@driver
def _unfilled(first: int, size: int, extent: Extent, unit: float, width: int) -> Inverted:
    lists, panels = _new_lists(width, extent.total + size), np.empty((0, 0, LANES), np.float32)
    sizes, norms = np.zeros(padded(size), np.float32), np.zeros(padded(size), np.float32)
    summaries = Summaries(sizes, norms, np.empty(size, np.int32))
    return Inverted(first, size, extent, unit, lists, panels, summaries, Ranges(0.0, 0.0, False))


@driver
def invert(metric: Metric, train: Rows, first: int, size: int) -> Inverted:
    """Index some rows, at least one, whose values have been checked."""
    rows, cursor = slice_rows(train, first, first + size), cursor_at(0)
    extent = extent_of(rows)
    unit = 1.0 if metric.traits.has_unit_points else unit_for(_typical_exponent(rows))
    _carve_rows(cursor, extent.longest)
    arena, tiny_rows = allocate_arenas(1, position(cursor))[0], np.zeros(1, np.int64)
    step = max(1, size * _ENTRIES_PER_ITEM // (extent.total + size))
    work = Work(ceil_div(size, step), 1, CYCLES_PER_ENTRY * (extent.total + size), 0)
    last_seen = np.zeros((slots_for(size // 2), 2), np.int32)
    index = _unfilled(first, size, extent, unit, rows.width)
    run(_count_keys, _Pass(metric, rows, step, index, last_seen, tiny_rows, arena), work, None)
    index = _with_room(index)
    run(_fill_lists, _Pass(metric, rows, step, index, last_seen, tiny_rows, arena), work, None)
    sizes, norms = index.summaries.sizes[:size], index.summaries.frequent_norms
    ranges = Ranges(float(sizes.min()), float(norms.max()), bool(tiny_rows[0] > 0))
    return Inverted(first, size, extent, unit, index.lists, index.panels, index.summaries, ranges)
