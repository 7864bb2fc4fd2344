"""A second look at the pairs that a projection passes, on the 8-bit codes of all their columns.

It is taken at once, so that a block of queries shares one fetch of a panel's details.
"""

import numpy as np
from numba import int64

from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import CACHE_LINE, prefetch_span
from numbaknn._runtime.pointers import address_in, poke, stack_buffer, view
from numbaknn._search.screen.chunk import Chunk
from numbaknn._search.screen.state import QueryBlock, Screen
from numbaknn._simd.byte_product import byte_product
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import STRIP
from numbaknn._simd.vectors import lowest_bit, without_lowest_bit

_LOOKS_PER_CHECK = 5  # What a reference distance costs, in second looks.
_BYTES_AHEAD = 24 * CACHE_LINE  # About what a core can have on its way from memory.


@inline
def prefetch_details(chunk: Chunk, panel: int, part: int) -> None:
    """Start to fetch one part of a panel's details, if they have that many."""
    codes, start = chunk.details.codes, part * _BYTES_AHEAD
    size = PANEL * codes.shape[1]
    prefetch_span(address_in(codes) + panel * size + start, min(size - start, _BYTES_AHEAD))


@kernel
def multiply_details(
    job: Screen, block: QueryBlock, panel: int, first: int, hit_places: int
) -> None:
    """Replace the tile's sum of each hit by that of the two details."""
    size, slots, patience = block.codes.details.shape[1], block.slots[first:], block.patience
    queries, rows = address_in(block.codes.details), address_in(job.chunk.details.codes)
    rows, sums = rows + panel * PANEL * size, address_in(block.sums)
    masks, left = block.hits, view(stack_buffer(STRIP), (STRIP,), np.int64)
    while hit_places:  # Each pass takes one lane for each query.
        unseen, hit_places = hit_places, 0
        while unseen:
            place, unseen = np.uint64(lowest_bit(unseen)), without_lowest_bit(unseen)
            slot, lanes = np.uint32(slots[place]), masks[place]
            lane, left[place] = lowest_bit(lanes), without_lowest_bit(lanes)
            hit_places |= (left[place] != 0) << int64(place)
            product = byte_product(queries + int64(slot) * size, rows + lane * size, size)
            poke(sums + 4 * (int64(place) * PANEL + lane), product)
            patience[slot] -= 1 / _LOOKS_PER_CHECK
        masks = left
