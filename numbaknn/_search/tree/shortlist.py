"""The rows that a walk has not ruled out for its query, until they get the reference distance."""

from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import keeps_values, read_point, reference_distances
from numbaknn._rows.rows import padded, prefetch_row
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.grid import lock_for
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, peek, view
from numbaknn._search.collect.collector import cutoff, offer
from numbaknn._search.collect.sorting import Pairs, Sorter, carve_pairs, carve_sorter, slice_pairs
from numbaknn._search.screen.chunk import Chunk
from numbaknn._search.screen.state import Screen
from numbaknn._simd.contract import SINGLES
from numbaknn._simd.targets import PANEL
from numbaknn._simd.vectors import Vector, count_bits, first_bits, load, store_compressed
from numbaknn._simd.widen import LANES

_LANE_NUMBERS = np.arange(LANES, dtype=np.int32)
_LEAST_NORMAL = 2.0**-126  # Of float32.


class Shortlist(NamedTuple):
    """The rows, and scratch memory to measure them."""

    places: Array  # In the chunk.
    lowers: Array  # A bound on each row's length, apart from the query's own error.
    query: Array  # As the reference distance takes it.
    batch: Array  # Points. Their padding must start as zeros.
    found: Pairs
    sorter: Sorter


@formula
def carve_shortlist(cursor: Cursor, width: int, capacity: int) -> Shortlist:
    """A list below its capacity can take a whole panel, and a vector is written past its end."""
    length = capacity + PANEL + LANES
    return Shortlist(
        carve(cursor, (length,), np.int32),
        carve(cursor, (length,), np.float32),
        carve(cursor, (padded(width),), np.float64),
        carve(cursor, (LANES, padded(width)), np.float64),
        carve_pairs(cursor, length),
        carve_sorter(cursor, length),
    )


@inline
def append(rows: Shortlist, count: int, first: int, lowers: Vector, lanes: int) -> int:
    """Add some lanes of the vector that starts at the place `first`. Return the new count."""
    store_compressed(rows.places, count, load(_LANE_NUMBERS, 0, LANES) + first, lanes)
    store_compressed(rows.lowers, count, lowers, lanes)
    return count + count_bits(lanes)


@inline
def prune(rows: Shortlist, count: int, reach: np.float32) -> int:
    """Keep the places of the rows within reach, and count them. Their bounds are not moved."""
    places, kept = rows.places, 0
    for start in range(0, count, LANES):
        lanes = ~(load(rows.lowers, start, LANES) > reach) & first_bits(min(count - start, LANES))
        store_compressed(places, kept, load(places, start, LANES), lanes)
        kept += count_bits(lanes)
    return kept


@inline
def _restore(chunk: Chunk, place: int, point: Array) -> bool:
    """Read a row's values from its panel, which is in the cache. False if they may not be exact.

    Words are the values times a power of two, unless they have underflowed or the row is
    unbounded. Either leaves a tiny word.
    """
    address, lane = address_in(chunk.panels[np.uint64(place // PANEL)]), place & PANEL - 1
    inverse, is_exact = 1 / chunk.encoding.scaling.unit, True
    for column in range(chunk.encoding.tile.depth):
        cell = column * PANEL + lane
        if chunk.encoding.tile.word == SINGLES:
            word = np.float64(peek(address + 4 * cell, np.float32))
        else:
            word = peek(address + 8 * cell, np.float64)
        point[np.uint64(column)] = word * inverse
        is_exact &= bool(abs(word) > _LEAST_NORMAL)
    return is_exact


@kernel
def settle(job: Screen, rows: Shortlist, query: int, count: int) -> int:
    """Offer the query the first `count` rows. Return how many of them it had no use for."""
    problem, chunk, metric, places = job.problem, job.chunk, job.problem.metric, rows.places
    distances, indices, batch = rows.found.distances, rows.found.indices, rows.batch
    in_panels, farthest, near = keeps_values(metric), cutoff(problem.collector, query), 0
    for cell in range(count):
        indices[cell] = row = chunk.first + chunk.order[np.uint32(places[cell])]
        if not in_panels:
            prefetch_row(problem.train, row)
    for start in range(0, count, LANES):
        size = min(LANES, count - start)
        for slot in range(size):
            if not (in_panels and _restore(chunk, places[start + slot], batch[slot])):
                read_point(metric, problem.train, indices[start + slot], batch[slot])
        points = view(address_in(batch), (size, batch.shape[1]), np.float64)
        reference_distances(metric, rows.query, points, problem.train.width, distances[start:])
    for cell in range(count):
        distance, kept = distances[cell], np.uint64(near)
        distances[kept], indices[kept] = distance, indices[cell]
        near += distance <= farthest
    found, lock = slice_pairs(rows.found, 0, near), lock_for(job.grid, job.locks, query)
    return count - offer(problem.collector, query, found, rows.sorter, lock)
