"""One panel against a strip of queries: the tile, the test, and the listing of what passes.

Few rows pass, at places that no branch predictor can guess. So the test only notes its hits, with
no branch, and a second loop works through the notes.
"""

import numpy as np
from numba import int64

from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.pointers import address_in, view
from numbaknn._search.collect.collector import first_wanted, wants_later_rows
from numbaknn._search.collect.filters import may_match
from numbaknn._search.screen.bounds import bracket, row_offsets, ruled_out
from numbaknn._search.screen.candidates import append
from numbaknn._search.screen.chunk import Chunk
from numbaknn._search.screen.state import SCREENED, QueryBlock, Screen
from numbaknn._search.screen.verify import tighten
from numbaknn._simd.contract import BYTES, SINGLES
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import holds_codes, run_tile_on
from numbaknn._simd.vectors import (
    Vector,
    convert,
    larger,
    load,
    load_like,
    lowest_bit,
    without_lowest_bit,
)
from numbaknn._simd.widen import LANES

_GROUP_BITS = (1 << LANES) - 1


@inline
def scaled_sums(
    word: int, block: QueryBlock, slot: int, cell: tuple[int, int], scale: Vector
) -> Vector:
    """As many of the tile's sums as `scale` has lanes."""
    address, shape = address_in(block.sums), (len(block.sums), PANEL)
    if holds_codes(word):
        sums = load_like(view(address, shape, np.int32), cell, scale) - block.codes.bias[slot]
        return convert(sums, np.float32) * scale
    if word == SINGLES:
        return load_like(view(address, shape, np.float32), cell, scale)
    return convert(load_like(block.sums, cell, scale), np.float32)


@inline
def _note_hits(job: Screen, block: QueryBlock, panel: int, strip: range, word: int) -> int:
    """Note the lanes that pass for each query. Return one bit for each query that has any."""
    terms, first, eligible, hit_places = job.chunk.terms, panel * PANEL, job.eligible[panel], 0
    scale, margin = load(terms.scale, first, PANEL), load(terms.margin, first, PANEL)
    offsets = row_offsets(job.chunk.form, load(terms.square, first, PANEL), margin)
    slots = block.slots[strip.start :]
    for place in range(len(strip)):
        slot = int64(np.uint32(slots[place]))
        sums = scaled_sums(word, block, slot, (place, 0), scale)
        lanes = ~ruled_out(block.terms, slot, sums, offsets, margin) & eligible
        block.hits[place] = lanes
        hit_places |= (lanes != 0) << place
    return hit_places


@inline
def _of_other_groups(job: Screen, query: int, lane: int, bits: int) -> int:
    unseen = bits
    while unseen:
        bit, unseen = lowest_bit(unseen), without_lowest_bit(unseen)
        row = job.chunk.first + job.chunk.order[lane + bit]
        bits ^= (not may_match(job.problem.filters, query, row)) << bit
    return bits


@inline
def place_in(chunk: Chunk, row: int) -> int:
    """A training row as the chunk numbers it, or the nearer end if it is outside the chunk."""
    return max(0, min(row - chunk.first, chunk.order.size))


@inline
def _list_lanes(
    job: Screen, block: QueryBlock, slot: int, cell: tuple[int, int], lane: int, bits: int
) -> None:
    """List the rows of one vector whose bit is set, unless a filter excludes them."""
    chunk, terms, filters = job.chunk, job.chunk.terms, job.problem.filters
    rows, query = load(chunk.order, lane, LANES), block.codes.rows[slot]
    bits &= (
        ~(rows == max(-1, min(filters.own_row + query - chunk.first, 2**31 - 1))) & block.live[slot]
    )
    if wants_later_rows(job.problem.collector):
        bits &= ~(rows < place_in(chunk, first_wanted(job.problem.collector, query)))
    if filters.groups.address:
        bits = _of_other_groups(job, query, lane, bits)
    sums = scaled_sums(chunk.encoding.tile.word, block, slot, cell, load(terms.scale, lane, LANES))
    square, margin = load(terms.square, lane, LANES), load(terms.margin, lane, LANES)
    lower, upper = bracket(chunk.form, block.terms, slot, sums, square, margin)
    upper = upper if chunk.form.has_upper else larger(lower, 0)
    append(block.lists, slot, bits, rows, lower, upper)


@kernel
def _list_hits(job: Screen, block: QueryBlock, panel: int, first: int, hit_places: int) -> None:
    due = 0
    while hit_places:  # Each pass takes one vector of rows for each query.
        unseen, hit_places = hit_places, 0
        while unseen:
            place, unseen = lowest_bit(unseen), without_lowest_bit(unseen)
            slot, lanes = int64(block.slots[first + place]), block.hits[place]
            start = lowest_bit(lanes) & -LANES
            block.hits[place] = rest = lanes & ~(_GROUP_BITS << start)
            hit_places |= (rest != 0) << place
            _list_lanes(
                job,
                block,
                slot,
                (place, start),
                panel * PANEL + start,
                lanes >> start & _GROUP_BITS,
            )
            due |= (block.lists.counts[slot] >= block.due[slot]) << place
    while due:
        tighten(job, block, int64(block.slots[first + lowest_bit(due)]))
        due = without_lowest_bit(due)


@kernel
def filter_panel(job: Screen, block: QueryBlock, panel: int, strip: range) -> None:
    """List the rows of one panel that cannot be ruled out, for up to a STRIP of `block.slots`."""
    tile, words, rows = job.chunk.encoding.tile, block.codes.words, job.chunk.panels[panel]
    slots, sums = address_in(block.slots) + 4 * strip.start, address_in(block.sums)
    run_tile_on(
        tile, address_in(words), words.strides[0], slots, len(strip), address_in(rows), sums
    )
    block.pair_counts[SCREENED] += PANEL * len(strip)
    if holds_codes(tile.word):  # A copy of the loop for the case that matters most.
        hit_places = _note_hits(job, block, panel, strip, BYTES)
    else:
        hit_places = _note_hits(job, block, panel, strip, tile.word)
    if hit_places:
        _list_hits(job, block, panel, strip.start, hit_places)
