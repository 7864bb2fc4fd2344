"""Put pairs in order of (distance, index).

Comparison sorts spend their time on branches that cannot be predicted. Here pairs are spread into
buckets by distance, and each then counts the pairs before it, a vector at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, view
from numbaknn._simd.network import chosen_or_infinity, sorted_with_lanes
from numbaknn._simd.vectors import absolute, convert, count_bits, first_bits, load, splat, store
from numbaknn._simd.widen import LANES

_MOST_WITHOUT_NETWORK, _MOST_WITHOUT_BUCKETS = 4, 2 * LANES
_LARGEST_BUCKET = 512  # Counting is quadratic in a bucket's size.


class Pairs(NamedTuple):
    """Distances and their indices."""

    distances: Array
    indices: Array


class Sorter(NamedTuple):
    """Scratch memory for `sort_pairs`."""

    spread: Pairs
    edges: Array


@formula
def carve_pairs(cursor: Cursor, size: int) -> Pairs:
    return Pairs(carve(cursor, (size,), np.float64), carve(cursor, (size,), np.int64))


@formula
def carve_sorter(cursor: Cursor, size: int) -> Sorter:
    return Sorter(carve_pairs(cursor, size + LANES), carve(cursor, (size + 3,), np.int64))


@inline
def slice_pairs(pairs: Pairs, start: int, size: int) -> Pairs:
    return Pairs(
        view(address_in(pairs.distances) + 8 * start, (size,), np.float64),
        view(address_in(pairs.indices) + 8 * start, (size,), np.int64),
    )


@inline
def copy_pairs(source: Pairs, target: Pairs) -> None:
    """Copy to the start of `target`."""
    for cell in range(source.indices.size):
        target.distances[cell], target.indices[cell] = source.distances[cell], source.indices[cell]


@inline
def precedes(distance: float, index: int, other_distance: float, other_index: int) -> bool:
    """For vectors too, as one bit a lane."""
    return (distance < other_distance) | ((distance == other_distance) & (index < other_index))


@inline
def _sink(heap: Pairs, size: int, hole: int, distance: float, index: int) -> None:
    distances, indices = heap
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        other = min(child + 1, size - 1)
        child += precedes(distances[child], indices[child], distances[other], indices[other])
        if not precedes(distance, index, distances[child], indices[child]):
            break
        distances[hole], indices[hole] = distances[child], indices[child]
        hole = child
    distances[hole], indices[hole] = distance, index


@kernel
def _heapsort(pairs: Pairs) -> None:
    distances, indices = pairs
    for hole in range(distances.size // 2 - 1, -1, -1):
        _sink(pairs, distances.size, hole, distances[hole], indices[hole])
    for last in range(distances.size - 1, 0, -1):
        distance, index = distances[last], indices[last]
        distances[last], indices[last] = distances[0], indices[0]
        _sink(pairs, last, 0, distance, index)


@inline
def _spread(pairs: Pairs, low: float, scale: float, sorter: Sorter) -> int:
    """Bucket b is then spread[edges[b]:edges[b + 1]]. Returns the size of the largest."""
    (distances, indices), edges, largest = pairs, sorter.edges, 0
    for bucket in range(distances.size + 3):
        edges[bucket] = 0
    for cell in range(distances.size):
        edges[int((distances[cell] - low) * scale) + 2] += 1
    for bucket in range(2, distances.size + 3):
        largest = max(largest, edges[bucket])
        edges[bucket] += edges[bucket - 1]
    for cell in range(distances.size):
        bucket = int((distances[cell] - low) * scale) + 1
        place = edges[bucket]
        sorter.spread.distances[place], sorter.spread.indices[place] = (
            distances[cell],
            indices[cell],
        )
        edges[bucket] = place + 1
    return largest


@inline
def _place(sorter: Sorter, cell: int, start: int, stop: int, pairs: Pairs) -> None:
    """Move one pair to its rank. No pair past its bucket precedes it, so vectors may overrun."""
    distances, indices = sorter.spread.distances, sorter.spread.indices
    distance, index, rank = distances[cell], indices[cell], start
    while start < stop:
        others = load(distances, start, LANES), load(indices, start, LANES)
        rank += count_bits(precedes(others[0], others[1], distance, index))
        start += LANES
    pairs.distances[rank], pairs.indices[rank] = distance, index


@inline
def _place_vector(sorter: Sorter, pairs: Pairs) -> bool:
    """Move up to a vector of pairs to their ranks. False if float32 cannot tell their order."""
    (distances, indices), lanes = pairs, load(sorter.spread.distances, 0, LANES)
    rounded = chosen_or_infinity(absolute(convert(lanes, np.float32)), first_bits(indices.size))
    keys = view(address_in(sorter.edges), (LANES,), np.int32)
    store(keys, 0, sorted_with_lanes(rounded))
    last, is_clear = -1, not lanes < 0.0
    for rank in range(indices.size):
        key, cell = keys[rank] // LANES, np.uint64(keys[rank] & LANES - 1)
        distances[rank], indices[rank] = sorter.spread.distances[cell], sorter.spread.indices[cell]
        last, is_clear = key, is_clear & (key != last)
    return is_clear


@kernel
def sort_pairs(pairs: Pairs, sorter: Sorter) -> None:
    """Sort pairs with distinct indices, in place. Any number will do, if slowly."""
    distances, size = pairs.distances, pairs.distances.size
    if size + 3 > sorter.edges.size:
        return _heapsort(pairs)
    store(sorter.spread.distances, size, splat(math.nan, LANES))
    if size <= _MOST_WITHOUT_BUCKETS:
        copy_pairs(pairs, sorter.spread)
        if _MOST_WITHOUT_NETWORK < size <= LANES and _place_vector(sorter, pairs):
            return None
        for cell in range(size):
            _place(sorter, cell, 0, size, pairs)
        return None
    low = high = distances[0]
    for cell in range(size):
        low, high = min(low, distances[cell]), max(high, distances[cell])
    scale = size / (high - low)
    if not 0 < scale < math.inf or _spread(pairs, low, scale, sorter) > _LARGEST_BUCKET:
        return _heapsort(pairs)
    for cell in range(size):
        bucket = int((sorter.spread.distances[cell] - low) * scale)
        _place(sorter, cell, sorter.edges[bucket], sorter.edges[bucket + 1], pairs)
    return None


@inline
def rank_by_index(source: Pairs, target: Pairs) -> None:
    """Copy a few pairs in order of their distinct indices. `source` has a vector to spare."""
    (distances, indices), size = source, source.indices.size
    last = size - 1 & -LANES
    tail, present = load(indices, max(last, 0), LANES), first_bits(size - last)
    for cell in range(size):
        index, first = indices[cell], 0
        rank = count_bits((tail < index) & present)
        while first < last:
            rank, first = rank + count_bits(load(indices, first, LANES) < index), first + LANES
        target.distances[np.uint64(rank)], target.indices[np.uint64(rank)] = distances[cell], index


@inline
def sort_by_index(pairs: Pairs, sorter: Sorter) -> None:
    """Sort pairs by their distinct indices, which stand in for the distances meanwhile."""
    indices, shape = pairs.indices, pairs.indices.shape
    keys = view(address_in(indices), shape, np.float64)
    for cell in range(indices.size):
        keys[cell] = indices[cell]
    sort_pairs(Pairs(keys, view(address_in(pairs.distances), shape, np.int64)), sorter)
    for cell in range(indices.size):
        indices[cell] = keys[cell]


@inline
def merge_into(best: Pairs, found: Pairs) -> int:
    """Keep in `best` the first pairs of both sorted lists, and count those taken from `found`."""
    size = best.indices.size
    taken, most = 0, min(size, found.indices.size)
    while taken < most:
        new = (taken + most) // 2
        old = size - 1 - new
        is_in = precedes(
            found.distances[new], found.indices[new], best.distances[old], best.indices[old]
        )
        taken, most = (new + 1, most) if is_in else (taken, new)
    old, new = size - taken - 1, taken - 1
    while new >= 0 and old >= 0:
        left, right = (
            (best.distances[old], best.indices[old]),
            (found.distances[new], found.indices[new]),
        )
        is_new = precedes(left[0], left[1], right[0], right[1])
        best.distances[old + new + 1], best.indices[old + new + 1] = right if is_new else left
        old, new = old - 1 + is_new, new - is_new
    copy_pairs(slice_pairs(found, 0, new + 1), best)
    return taken
