"""Rows of any kind as bits, and their distances by popcount.

A panel holds LINE rows word by word, so that one load takes the same word of them all. A word is
eight bytes as `np.packbits` gives them, and the bits past the last column are 0.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import KernelMetric
from numbaknn._metrics.yes_or_no import HAMMING, as_fraction, counts_from
from numbaknn._rows.rows import DENSE, PACKED, SPARSE, Rows, holds_bytes, padded, read_row
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import driver, entry_kernel, formula, inline, kernel
from numbaknn._runtime.memory import Array, allocate, ceil_div, round_up
from numbaknn._runtime.pointers import address_in, peek, poke, refer, view
from numbaknn._simd.bitwise import LINE, as_floats, popcounts, reverse_each_byte
from numbaknn._simd.vectors import count_bits, first_bits, larger, load, splat, store
from numbaknn._simd.widen import LANES

PADDING = -1  # The row in a slot that holds none. Its bits are all 0.

_BOOL = 0  # The kind of value of bool arrays and of packed bits.
_WIDEST = 1 << 30
_WIDEST_SPARSE = 1 << 13  # Wider sparse rows are faster as they are.
_VALUES_PER_CHECK = 1 << 26


class BitPanels(NamedTuple):
    """Some rows as bits. Slot s is lane s % LINE of panel s // LINE."""

    words: Array
    counts: Array  # The yeses in each slot, as float64.
    rows: Array  # The row in each slot.
    buffer: Array
    width: int


@formula
def words_in(width: int) -> int:
    return (width + 63) >> 6


@formula
def carve_bit_panels(cursor: Cursor, slots: int, width: int) -> BitPanels:
    return BitPanels(
        carve(cursor, (ceil_div(slots, LINE), words_in(width), LINE), np.int64),
        carve(cursor, (round_up(slots, LINE),), np.float64),
        carve(cursor, (round_up(slots, LINE),), np.int64),
        carve(cursor, (padded(width),), np.float64),
        width,
    )


@formula
def reading_cycles(rows: Rows) -> float:
    per_word = 2 if rows.storage == PACKED else 8 if holds_bytes(rows) else 50
    return 10.0 + per_word * words_in(rows.width)


@entry_kernel
def are_zeros_and_ones(rows: Rows, start: int, stop: int, buffer: Array) -> bool:
    table = refer(rows)
    for row in range(start, stop):
        read_row(table, row, buffer)
        for column in range(0, buffer.size, LANES):
            values = load(buffer, column, LANES)
            if (values == 0) | (values == 1) != first_bits(LANES):
                return False
    return True


@formula
def compares_values(metric: KernelMetric, rows: Rows) -> bool:
    """Whether a yes-or-no metric could tell two yeses of these rows apart."""
    return metric.traits.fraction == HAMMING and rows.kind != _BOOL


@driver
def reads_as_bits(metric: KernelMetric, rows: Rows) -> bool:
    """Whether the rows' bits hold all that the metric looks at."""
    widest = _WIDEST_SPARSE if rows.storage == SPARSE else _WIDEST
    if not metric.traits.fraction or rows.width > widest:
        return False
    if not compares_values(metric, rows):
        return True
    buffer = allocate((padded(rows.width),), np.float64)
    step = ceil_div(_VALUES_PER_CHECK, rows.width)
    for start in range(0, rows.size, step):
        if not are_zeros_and_ones(rows, start, min(start + step, rows.size), buffer):
            return False
    return True


@inline
def column_bits(count: int) -> int:
    """The bits of a word's first columns, from 1 to 64."""
    return reverse_each_byte(first_bits(count))


@inline
def _lane_of(words: Array, slot: int) -> int:
    return address_in(words) + (slot >> 3) * words.strides[0] + 8 * (slot & LINE - 1)


@inline
def _put(lane: int, place: int, word: int) -> int:
    """Write a word into the lane at an address, and count its bits."""
    poke(lane + 8 * LINE * place, word)
    return count_bits(word)


@inline
def _copy_packed(source: int, width: int, lane: int) -> int:
    whole, rest, count = width >> 6, width & 63, 0
    for place in range(whole):
        count += _put(lane, place, peek(source + 8 * place, np.int64))
    if rest:
        word = 0
        for byte in range((rest + 7) >> 3):
            word |= int(np.int64(peek(source + 8 * whole + byte, np.uint8))) << 8 * byte
        count += _put(lane, whole, word & column_bits(rest))
    return count


@inline
def _pack_bytes(source: int, width: int, lane: int) -> int:
    """For at least 64 columns: the last load overlaps the one before it."""
    values, count = view(source, (width,), np.uint8), 0
    for place in range(words_in(width)):
        overlap = max(0, 64 * place + 64 - width)
        noes = load(values, 64 * place - overlap, 64) == 0
        count += _put(lane, place, reverse_each_byte(~noes >> overlap & first_bits(64 - overlap)))
    return count


@inline
def _pack_floats(values: Array, lane: int) -> int:
    count = 0
    for place in range(words_in(values.size)):
        word = 0
        for bit in range(0, min(64, values.size - 64 * place), LANES):
            word |= ((load(values, 64 * place + bit, LANES) == 0) ^ first_bits(LANES)) << bit
        count += _put(lane, place, reverse_each_byte(word))
    return count


@kernel
def read_named_rows(rows: Rows, panels: BitPanels, slots: int) -> bool:
    """Fill the first slots with the rows that `panels.rows` names. False for a bad value."""
    # Fields are read once, since the compiler cannot tell that the writes leave them alone.
    width, start, stride, words = rows.width, rows.address, rows.row_stride, panels.words
    names, counts, good = address_in(panels.rows), address_in(panels.counts), True
    are_packed = rows.column_stride == 1 and rows.storage == PACKED
    are_bytes = rows.column_stride == 1 and rows.storage == DENSE and holds_bytes(rows)
    for slot in range(slots):
        row, lane, count = peek(names + 8 * slot, np.int64), _lane_of(words, slot), 0
        if row == PADDING:
            for place in range(words_in(width)):
                _put(lane, place, 0)
        elif are_packed:
            count = _copy_packed(start + row * stride, width, lane)
        elif are_bytes and width >= 64:
            count = _pack_bytes(start + row * stride, width, lane)
        else:
            good &= read_row(rows, row, panels.buffer)
            count = _pack_floats(panels.buffer, lane)
        poke(counts + 8 * slot, float(count))
    return good


@inline
def read_run(rows: Rows, first: int, count: int, panels: BitPanels) -> bool:
    """Fill the first slots with consecutive rows. False for a bad value."""
    slots, names = round_up(count, LINE), panels.rows
    for slot in range(slots):
        names[slot] = first + slot if slot < count else PADDING
    return read_named_rows(rows, panels, slots)


@inline
def word_of(panels: BitPanels, slot: int, place: int) -> int:
    return peek(_lane_of(panels.words, slot) + 8 * LINE * place, np.int64)


@kernel
def popcount_distances(
    metric: KernelMetric, queries: BitPanels, slot: int, train: BitPanels, count: int, out: Array
) -> None:
    """The reference distances from one query to the first `count` rows, in whole panels."""
    for panel in range(ceil_div(count, LINE)):
        both = splat(0, LINE)
        for place in range(train.words.shape[1]):
            shared = load(train.words, (panel, place, 0), LINE) & word_of(queries, slot, place)
            both += popcounts(shared)
        in_rows = load(train.counts, panel * LINE, LINE)
        counts = counts_from(as_floats(both), queries.counts[slot], in_rows, train.width)
        numerator, denominator = as_fraction(metric, counts)
        store(out, panel * LINE, numerator / larger(denominator, 1.0))
