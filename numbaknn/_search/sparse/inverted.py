"""An inverted index of some sparse rows: for each key, the rows that have it, and their codes.

A few frequent keys would take most of a search's time. Their codes are stored densely instead, in
panels of LANES rows, and are read only where their norm says that they can matter.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import KernelMetric
from numbaknn._rows.nonzeros import (
    NonzeroLimits,
    Nonzeros,
    carve_nonzeros,
    extent_of,
    read_nonzeros,
)
from numbaknn._rows.numbering import Numbering, add_key, number_of, scramble, slots_for
from numbaknn._rows.rows import Rows, first_entry, padded, read_entries, slice_rows
from numbaknn._runtime.arenas import Cursor, allocate_arenas, cursor_at, position
from numbaknn._runtime.jit import driver, entry_kernel, formula, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div, round_up
from numbaknn._runtime.pointers import address_in, peek, poke, prefetch, refer, stack_buffer, view
from numbaknn._search.sparse.scores import (
    SLACK,
    as_scored,
    encode,
    key_of,
    scores_angles,
    takes_minima,
    unit_for,
)
from numbaknn._simd import costs
from numbaknn._simd.widen import LANES

POSTING = 8  # Bytes, for an int32 row and a float32 code.
AFTER_ALL_ROWS = np.iinfo(np.int32).max  # The row of the posting that ends each list.
MOST_ENTRIES = 1 << 29  # Rows and entries together, so that every place fits an int32.

_FREQUENT_ONE_IN = 12
_PANEL_CELLS_PER_ENTRY = 2
_SAMPLED_ENTRIES = 256
_ENTRIES_PER_ITEM = 1 << 24


class Postings(NamedTuple):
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
    extent: NonzeroLimits
    unit: float
    lists: Postings
    panels: Array  # float32, of shape (panels, frequent keys, LANES).
    summaries: Summaries
    ranges: Ranges


class _Pass(NamedTuple):
    """The job of one pass over the rows, from the last.

    Either each item has a row of `cursors` to itself, or all share one and run in order.
    """

    metric: KernelMetric
    rows: Rows
    step: int
    inverted: Inverted
    cursors: Array  # By a key's number: first a count of rows, and then where the last one went.
    last_seen: Array  # By the hash of its values, the last row that had it, and more of the hash.
    has_tiny: Array  # One flag.
    arenas: Array


@formula
def _numbers_directly(width: int, entries: int) -> bool:
    return width < entries


@formula
def inverted_bytes(width: int, size: int, entries: int) -> int:
    """The most that `invert` takes, beside room for two rows."""
    entries += size  # A zero row may get an entry.
    per_key = POSTING + 12 + (0 if _numbers_directly(width, entries) else 20)
    keys = 2 * width + 3 if _numbers_directly(width, entries) else entries + 1
    return entries * (POSTING + 4 * _PANEL_CELLS_PER_ENTRY + 2) + keys * per_key + 28 * padded(size)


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
    last = job.rows.size - 1 - item * job.step
    return range(last, max(last - job.step, -1), -1)


@kernel
def _count_keys(job: _Pass, item: int, worker: int) -> int:
    cursor = cursor_at(address_in(job.arenas[worker]))
    found = refer(carve_nonzeros(cursor, job.inverted.extent.longest))
    numbering, counts = job.inverted.lists.numbering, job.cursors[item % len(job.cursors)]
    columns, values = found.columns, found.values
    for row in _rows_of(job, item):
        count = read_nonzeros(job.rows, row, found)
        for place in range(as_scored(job.metric, found, count, job.rows.width)):
            counts[add_key(numbering, key_of(columns[place], values[place]))] += 1
    return 0


@entry_kernel
def _add_counts(counts: Array, lengths: Array) -> None:
    for part in range(len(counts)):
        for number in range(lengths.size):
            lengths[number] += counts[part, number]


@entry_kernel
def _count_frequent(lengths: Array, least: int) -> tuple[int, int]:
    """How many keys are frequent, and how many postings the lists of the others take."""
    frequent = postings = 0
    for length in lengths:
        frequent += length >= least
        postings += length + 1 if 0 < length < least else 0
    return frequent, postings


@entry_kernel
def _place_lists(lists: Postings, cursors: Array) -> None:
    """Turn each count into the end of the postings that it stands for, or a place in a panel."""
    frequent = end = 0
    for number, length in enumerate(lists.lengths):
        if length >= lists.least_frequent:
            for part in range(len(cursors)):
                cursors[part, number] = frequent
            frequent += 1
        elif length:
            cursor, end = end + length, end + length + 1
            poke(address_in(lists.postings) + POSTING * cursor, np.int32(AFTER_ALL_ROWS))
            for part in range(len(cursors)):
                cursors[part, number], cursor = cursor, cursor - cursors[part, number]


@inline
def _add_row(job: _Pass, starts: Array, row: int, coded: Nonzeros, count: int) -> float:
    """Store a row's codes, and return the norm of the frequent ones."""
    lists, panels, norm = job.inverted.lists, job.inverted.panels, 0.0
    lengths, postings = lists.lengths, address_in(lists.postings)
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
        # A panel holds no row numbers, so there the code overwrites it. That saves a branch.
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
    both = _carve_rows(cursor_at(address_in(job.arenas[worker])), job.inverted.extent.longest)
    found, other, summaries = refer(both[0]), refer(both[1]), job.inverted.summaries
    cursors = job.cursors[item % len(job.cursors)]
    for row in _rows_of(job, item):
        count = read_nonzeros(job.rows, row, found)
        summaries.originals[row] = _original_of(job, row, found, count, other)
        count = as_scored(job.metric, found, count, job.rows.width)
        coded = encode(job.metric, found, count, job.inverted.unit)
        summaries.sizes[row] = coded.size
        summaries.frequent_norms[row] = _add_row(job, cursors, row, found, count)
        if coded.has_tiny:
            job.has_tiny[0] = True
    return 0


@driver
def _unfilled(first: int, size: int, extent: NonzeroLimits, unit: float, width: int) -> Inverted:
    is_direct = _numbers_directly(width, extent.total + size)
    keys = 2 * width + 3 if is_direct else extent.total + size + 1
    slots = np.zeros(0 if is_direct else slots_for(keys), np.int32)
    numbering = Numbering(slots, np.zeros(0 if is_direct else keys, np.int64))
    lengths, postings = np.zeros(keys, np.int32), np.empty(0, np.int64)
    lists, panels = (
        Postings(numbering, lengths, lengths, 0, postings),
        np.empty((0, 0, 0), np.float32),
    )
    sizes, norms = np.zeros(padded(size), np.float32), np.zeros(padded(size), np.float32)
    summaries = Summaries(sizes, norms, np.empty(size, np.int32))
    return Inverted(first, size, extent, unit, lists, panels, summaries, Ranges(0.0, 0.0, False))


@driver
def no_inverted() -> Inverted:
    return _unfilled(0, 0, NonzeroLimits(0, 0, 0), 1.0, 0)


@driver
def _with_room(index: Inverted, cursors: Array) -> Inverted:
    """Choose the frequent keys, and allocate what the counts call for."""
    first, size, extent, unit, lists, _, summaries, ranges = index
    least, lengths = size // _FREQUENT_ONE_IN + 2, lists.lengths
    _add_counts(cursors, lengths)
    frequent, postings = _count_frequent(lengths, least)
    while frequent * padded(size) > _PANEL_CELLS_PER_ENTRY * extent.total:
        least += least // 4 + 1
        frequent, postings = _count_frequent(lengths, least)
    lists = Postings(lists.numbering, lengths, cursors[-1], least, allocate((postings,), np.int64))
    _place_lists(lists, cursors)
    panels = np.zeros((ceil_div(size, LANES), frequent, LANES), np.float32)
    return Inverted(first, size, extent, unit, lists, panels, summaries, ranges)


@driver
def _plan_passes(index: Inverted, most_workers: int) -> Work:
    """Threads share the work if the keys need no table, and are few enough to count apart."""
    entries, lists = index.extent.total + index.size, index.lists
    cycles, items = costs.INVERT_ENTRY * entries, ceil_div(entries, _ENTRIES_PER_ITEM)
    workers = min(threads_for(cycles), most_workers)
    shared = round_up(items, workers)
    if lists.numbering.slots.size or workers == 1 or 2 * shared * lists.lengths.size > entries:
        return Work(items, 1, cycles, 0)
    return Work(shared, workers, cycles, 0)


@driver
def invert(metric: KernelMetric, train: Rows, first: int, size: int, scratch: int) -> Inverted:
    """Index one or more rows whose values have been checked. `scratch` is the workers' budget."""
    rows, cursor = slice_rows(train, first, first + size), cursor_at(0)
    unit = 1.0 if scores_angles(metric) else unit_for(_typical_exponent(rows))
    index = _unfilled(first, size, extent_of(rows), unit, rows.width)
    _carve_rows(cursor, index.extent.longest)
    work = _plan_passes(index, max(1, scratch // position(cursor)))
    step, has_tiny = ceil_div(size, work.items), np.zeros(1, np.bool_)
    cursors = np.zeros((work.items if work.workers > 1 else 1, index.lists.lengths.size), np.int32)
    last_seen = np.zeros((slots_for(size // 2), 2), np.int32)
    memory = cursors, last_seen, has_tiny, allocate_arenas(work.workers, position(cursor))
    run(_count_keys, _Pass(metric, rows, step, index, *memory), work, None)
    index = _with_room(index, cursors)
    run(_fill_lists, _Pass(metric, rows, step, index, *memory), work, None)
    sizes, norms = index.summaries.sizes[:size], index.summaries.frequent_norms
    ranges = Ranges(np.float64(sizes.min()), np.float64(norms.max()), bool(has_tiny[0]))
    return Inverted(
        first, size, index.extent, unit, index.lists, index.panels, index.summaries, ranges
    )
