"""Give small numbers to keys, such as columns, in memory that follows their count."""

from typing import NamedTuple

import numpy as np

from numbaknn._runtime.jit import formula, inline
from numbaknn._runtime.memory import Array

ABSENT = 0  # The number of a key that was never added.

_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio.


class Numbering(NamedTuple):
    """A hash table that starts as zeros. If it has no slots, key n simply has the number n + 1."""

    slots: Array  # int32 numbers, as many as `slots_for` says.
    keys: Array  # The int64 key of each number. In place of ABSENT's stands the count of keys.


@formula
def slots_for(keys: int) -> int:
    slots = 2
    while 2 * slots < 3 * keys + 2:
        slots *= 2
    return slots


@inline
def scramble(word: int) -> int:
    """Bits that each depend on most of the word's."""
    mixed = np.uint64(word) * _SPREAD
    return int(np.int64(mixed ^ mixed >> np.uint64(32)))


@inline
def _slot_of(numbering: Numbering, key: int) -> int:
    slots, slot = numbering.slots, scramble(key) & numbering.slots.size - 1
    # One branch for both an empty slot and a match, since which of them comes cannot be foreseen.
    while min(np.uint64(slots[slot]), np.uint64(numbering.keys[np.uint64(slots[slot])] ^ key)):
        slot = slot + 1 & slots.size - 1
    return slot


@inline
def number_of(numbering: Numbering, key: int) -> int:
    if numbering.slots.size == 0:
        return key + 1
    return int(np.int64(numbering.slots[_slot_of(numbering, key)]))


@inline
def add_key(numbering: Numbering, key: int) -> int:
    """The key's number, which is the next one if the key is new."""
    if numbering.slots.size == 0:
        return key + 1
    slot = _slot_of(numbering, key)
    if numbering.slots[slot] == ABSENT:
        numbering.keys[ABSENT] += 1
        numbering.slots[slot] = number = numbering.keys[ABSENT]
        numbering.keys[number] = key
    return int(np.int64(numbering.slots[slot]))
