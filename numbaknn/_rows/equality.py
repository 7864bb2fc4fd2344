"""Hash rows and compare them bit for bit, in a time that follows what they store."""

import numpy as np

from numbaknn._rows.rows import DENSE, SPARSE, Rows, column_of, first_entry, read_entries, read_row
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, peek, view


@inline
def mixed(word: int) -> int:
    """63 bits that each depend on the whole word, by SplitMix64's mixing function."""
    bits = np.uint64(word) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((bits ^ bits >> np.uint64(31)) >> np.uint64(1)))


@inline
def _read_stored(rows: Rows, row: int, buffer: Array) -> int:
    """Read the values that a row stores, with 0.0 for -0.0, and count them."""
    count = rows.width
    if rows.storage == SPARSE:
        count = first_entry(rows, row + 1) - first_entry(rows, row)
        read_entries(rows, first_entry(rows, row), count, buffer)
    else:
        read_row(rows, row, buffer)
    for place in range(count):
        buffer[place] += 0.0
    return count


@inline
def _column_at(rows: Rows, row: int, place: int) -> int:
    return column_of(rows, first_entry(rows, row) + place) if rows.storage == SPARSE else place


@kernel
def hash_row(rows: Rows, row: int, buffer: Array) -> int:
    """A hash that is not negative. `buffer` has room for a padded row."""
    words, digest = view(address_in(buffer), (_read_stored(rows, row, buffer),), np.int64), 0
    for place in range(words.size):
        salt = _column_at(rows, row, place) * 0x632BE59BD9B4E019
        digest += mixed((words[place] ^ words[place] >> 32) + salt)
    return mixed(digest)


@inline
def _have_same_bytes(rows: Rows, row: int, other: int) -> bool:
    """A quick proof for contiguous rows. False tells nothing."""
    size, gap = rows.width * rows.itemsize, (other - row) * rows.row_stride
    if rows.storage != DENSE or rows.column_stride != rows.itemsize or size < 8:
        return False
    address = rows.address + row * rows.row_stride
    last = address + size - 8
    while address < last and peek(address, np.int64) == peek(address + gap, np.int64):
        address += 8
    return address >= last and peek(last, np.int64) == peek(last + gap, np.int64)


@kernel
def are_copies(rows: Rows, row: int, other: int, buffers: Array) -> bool:
    """Whether two rows store the same values. `buffers` has room for two padded rows."""
    if _have_same_bytes(rows, row, other):
        return True
    counts = _read_stored(rows, row, buffers[0]), _read_stored(rows, other, buffers[1])
    words, differences = view(address_in(buffers), buffers.shape, np.int64), counts[0] ^ counts[1]
    for place in range(min(counts)):
        differences |= words[0, place] ^ words[1, place]
        differences |= _column_at(rows, row, place) ^ _column_at(rows, other, place)
    return differences == 0
