"""Add up bit planes, so that each of a tile's 512 rows has a count, held in binary across lines.

Level l of a counter is the line with bit l of every row's count. Planes are added with carry-save
adders, as in the Harley-Seal popcount. The adders take bits in twos, as (x, x ^ y), which makes two
of them cost 8 operations rather than 10 (Demenkov, Kojevnikov, Kulikov and Yaroslavtsev, 2010).
"""

from typing import NamedTuple

import numpy as np

from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import formula, inline
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, peek
from numbaknn._simd.bitwise import LINE, bit_length, line_at, popcounts, sum_of_words
from numbaknn._simd.vectors import Vector, load, splat, store

GROUP = 16  # Planes that are added in registers.
_GROUP_LEVELS, _MOST_LEVELS = 4, 18

Two = tuple[Vector, Vector]


class Counter(NamedTuple):
    """Scratch memory for one tile and one query."""

    levels: Array
    carries: Array


class Goal(NamedTuple):
    """What to count in some planes, and how much is enough."""

    planes: int  # Without those of zeros that fill the last group.
    needed: int  # No more than `planes`.
    counts_zeros: bool


@formula
def carve_counter(cursor: Cursor, planes: int) -> Counter:
    return Counter(
        carve(cursor, (_MOST_LEVELS, LINE), np.int64),
        carve(cursor, (planes // GROUP + 2, LINE), np.int64),
    )


@inline
def _plane(tile: int, offsets: int) -> Vector:
    return line_at(tile + peek(offsets, np.uint32))


@inline
def _two_planes(tile: int, offsets: int) -> Two:
    first = _plane(tile, offsets)
    return first, first ^ _plane(tile, offsets + 4)


@inline
def _add_two(sums: Vector, two: Two) -> Two:
    """The new sums, and where the carries differ from them."""
    return sums ^ two[1], two[1] | (two[0] ^ sums)


@inline
def _add_two_more(half: Two, two: Two) -> tuple[Vector, Two]:
    """After `_add_two`: the new sums, and both carries."""
    sums, first_differs = half
    second_differs = (two[1] ^ -1) & (two[0] ^ sums)
    return sums ^ two[1], (first_differs ^ sums, first_differs ^ second_differs)


@inline
def _add_four_planes(ones: Vector, tile: int, offsets: int) -> tuple[Vector, Two]:
    half = _add_two(ones, _two_planes(tile, offsets))
    return _add_two_more(half, _two_planes(tile, offsets + 8))


@inline
def _add_eight_planes(
    ones: Vector, twos: Vector, tile: int, offsets: int
) -> tuple[Vector, Vector, Two]:
    ones, carries = _add_four_planes(ones, tile, offsets)
    half = _add_two(twos, carries)
    ones, carries = _add_four_planes(ones, tile, offsets + 16)
    twos, carries = _add_two_more(half, carries)
    return ones, twos, carries


@inline
def _bit_in_all(number: int, bit: int) -> Vector:
    return splat(-(number >> bit & 1), LINE)


@inline
def _add_groups(counter: Counter, tile: int, offsets: Array, seed: int) -> None:
    """Fill the lowest four levels, and leave each group's carry."""
    ones, twos = _bit_in_all(seed, 0), _bit_in_all(seed, 1)
    fours, eights = _bit_in_all(seed, 2), _bit_in_all(seed, 3)
    levels, out = counter.levels, counter.carries
    for group in range(offsets.size // GROUP):
        start = address_in(offsets) + 4 * GROUP * group
        ones, twos, carries = _add_eight_planes(ones, twos, tile, start)
        half = _add_two(fours, carries)
        ones, twos, carries = _add_eight_planes(ones, twos, tile, start + 2 * GROUP)
        fours, carries = _add_two_more(half, carries)
        eights, differs = _add_two(eights, carries)
        store(out, (group, 0), eights ^ differs)
    store(levels, (0, 0), ones)
    store(levels, (1, 0), twos)
    store(levels, (2, 0), fours)
    store(levels, (3, 0), eights)


@inline
def _top_level(planes: int) -> int:
    """The least level, from the fourth on, whose bit is worth at least this many planes."""
    return bit_length(max(planes, GROUP) - 1)


@inline
def _add_planes(counter: Counter, tile: int, offsets: Array, seed: int) -> Vector:
    """Count ones from `seed`, which is below the worth of the top level, and return that level."""
    _add_groups(counter, tile, offsets, seed)
    carries, count, level = counter.carries, offsets.size // GROUP, _GROUP_LEVELS
    while count > 1:
        store(carries, (count, 0), splat(0, LINE))
        sums, count = _bit_in_all(seed, level), (count + 1) >> 1
        for place in range(count):
            first = load(carries, (2 * place, 0), LINE)
            sums, differs = _add_two(sums, (first, first ^ load(carries, (2 * place + 1, 0), LINE)))
            store(carries, (place, 0), sums ^ differs)
        store(counter.levels, (level, 0), sums)
        level += 1
    top = load(carries, (0, 0), LINE)
    store(counter.levels, (level, 0), top)
    return top


@inline
def _seed_for(goal: Goal) -> int:
    """A start from which the top level flips between the lanes that reach a goal and the rest."""
    ones = goal.planes - goal.needed + 1 if goal.counts_zeros else goal.needed
    return (1 << _top_level(goal.planes)) - ones if goal.needed else 0


@inline
def mark_lanes(counter: Counter, tile: int, offsets: Array, goal: Goal) -> Vector:
    """The lanes that reach a goal. `offsets` are the planes', in one or more whole groups."""
    top = _add_planes(counter, tile, offsets, _seed_for(goal))
    return (top ^ -np.int64(goal.counts_zeros)) | -np.int64(goal.needed == 0)


@inline
def finish_counts(counter: Counter, goal: Goal) -> int:
    """After `mark_lanes`, make each lane hold its count plus a base, and return the base."""
    if not goal.counts_zeros:
        return _seed_for(goal)
    levels = _top_level(goal.planes) + 1
    for level in range(levels):
        store(counter.levels, (level, 0), load(counter.levels, (level, 0), LINE) ^ -1)
    return (1 << levels) - 1 - goal.planes - _seed_for(goal)


@inline
def count_in_lane(counter: Counter, planes: int, lane: int) -> int:
    words, count = address_in(counter.levels) + 8 * (lane >> 6), 0
    for level in range(_top_level(planes) + 1):
        count |= (peek(words + 8 * LINE * level, np.int64) >> (lane & 63) & 1) << level
    return count


@inline
def lanes_in(lanes: Vector) -> int:
    return sum_of_words(popcounts(lanes))


@inline
def highest_lanes(counter: Counter, planes: int, lanes: Vector, wanted: int) -> tuple[Vector, int]:
    """The `wanted` highest of some lanes with their ties, and a count that the rest are below."""
    above, tied, least = splat(0, LINE), lanes, 0
    for level in range(_top_level(planes), -1, -1):
        higher = tied & load(counter.levels, (level, 0), LINE)
        if lanes_in(above | higher) >= wanted:
            tied, least = higher, least | 1 << level
        else:
            above, tied = above | higher, tied ^ higher
    return above | tied, least
