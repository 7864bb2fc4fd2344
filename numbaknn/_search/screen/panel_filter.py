"""One panel against a strip of queries: the tile, the test, and the listing of what passes.

Few rows pass, at places that no branch predictor can guess. So the test only notes its hits, with
no branch, and a second loop works through the notes.
"""

import numpy as np
from numba import int64

from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, view
from numbaknn._search.collect.collector import first_wanted, wants_later_rows
from numbaknn._search.collect.filters import may_match
from numbaknn._search.screen.bounds import bracket, row_offsets, ruled_out
from numbaknn._search.screen.candidates import append
from numbaknn._search.screen.chunk import Chunk
from numbaknn._search.screen.details import multiply_details
from numbaknn._search.screen.state import (
    SCREENED,
    Level,
    QueryBlock,
    Screen,
    finest_level,
    panel_level,
)
from numbaknn._search.screen.verify import tighten
from numbaknn._simd.contract import BYTES, SINGLES
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import Strip, holds_codes, run_tile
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
def scaled_sums(word: int, sums: Array, bias: int, cell: tuple[int, int], scale: Vector) -> Vector:
    """As many of the tile's sums as `scale` has lanes."""
    address, shape = address_in(sums), (len(sums), PANEL)
    if holds_codes(word):
        products = load_like(view(address, shape, np.int32), cell, scale) - bias
        return convert(products, np.float32) * scale
    if word == SINGLES:
        return load_like(view(address, shape, np.float32), cell, scale)
    return convert(load_like(sums, cell, scale), np.float32)


@inline
def row_parts(level: Level, panel: int) -> tuple[Vector, Vector, Vector]:
    """A panel's scales, and its offsets and margins for `ruled_out`."""
    terms, first = level.rows, panel * PANEL
    scale, margin = load(terms.scale, first, PANEL), load(terms.margin, first, PANEL)
    return scale, row_offsets(level.form, load(terms.square, first, PANEL), margin), margin


@inline
def _note_hits(job: Screen, block: QueryBlock, panel: int, strip: range, word: int) -> int:
    level, products, hits = panel_level(job, block), block.sums, block.hits
    (scale, offsets, margin), terms = row_parts(level, panel), level.queries
    slots, eligible, hit_places = block.slots[strip.start :], job.eligible[panel], 0
    for place in range(len(strip)):
        slot = int64(np.uint32(slots[place]))
        sums = scaled_sums(word, products, terms.bias[slot], (place, 0), scale)
        hits[place] = lanes = ~ruled_out(terms, slot, sums, offsets, margin) & eligible
        hit_places |= (lanes != 0) << place
    return hit_places


@inline
def multiply_panel(job: Screen, block: QueryBlock, panel: int, strip: range) -> None:
    """Fill `block.sums` for up to a STRIP of `block.slots`."""
    chunk, words, slots = job.chunk, block.codes.words, address_in(block.slots) + 4 * strip.start
    queries = Strip(address_in(words), words.strides[0], slots, len(strip))
    run_tile(chunk.encoding.tile, queries, address_in(chunk.panels[panel]), address_in(block.sums))
    block.pair_counts[SCREENED] += PANEL * len(strip)


@kernel
def confirm_hits(job: Screen, block: QueryBlock, panel: int, first: int, unseen: int) -> int:
    """Keep the hits that pass on the finest level. Return a bit for each query that needs care."""
    level, hits, hit_places = finest_level(job, block), block.hits, 0
    (scale, offsets, margin), terms = row_parts(level, panel), level.queries
    while unseen:
        place, unseen = lowest_bit(unseen), without_lowest_bit(unseen)
        slot = int64(np.uint32(block.slots[first + place]))
        sums = scaled_sums(BYTES, block.sums, terms.bias[slot], (place, 0), scale)
        hits[place] &= ~ruled_out(terms, slot, sums, offsets, margin)
        hit_places |= ((hits[place] != 0) | (block.patience[slot] < 0)) << place
    return hit_places


@inline
def of_other_groups(job: Screen, query: int, lane: int, bits: int) -> int:
    """Keep the bits of the rows that the query may match, in the vector that starts at `lane`."""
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
def is_wanted(job: Screen, panel: int, earliest: int) -> bool:
    """Whether a panel holds an eligible row that is not before the chunk's row `earliest`."""
    return job.eligible[panel] & ~(load(job.chunk.order, panel * PANEL, PANEL) < earliest) != 0


@inline
def _list_lanes(
    job: Screen, block: QueryBlock, slot: int, cell: tuple[int, int], lane: int, bits: int
) -> None:
    """List the rows of one vector whose bit is set, unless a filter excludes them."""
    chunk, filters = job.chunk, job.problem.filters
    form, terms, queries = finest_level(job, block)
    rows, query = load(chunk.order, lane, LANES), block.codes.rows[slot]
    own_row = max(-1, min(filters.own_row + query - chunk.first, 2**31 - 1))  # As an int32.
    bits &= ~(rows == own_row) & block.live[slot]
    if wants_later_rows(job.problem.collector):
        bits &= ~(rows < place_in(chunk, first_wanted(job.problem.collector, query)))
    if filters.groups.address:
        bits = of_other_groups(job, query, lane, bits)
    scale = load(terms.scale, lane, LANES)
    sums = scaled_sums(chunk.encoding.tile.word, block.sums, queries.bias[slot], cell, scale)
    square, margin = load(terms.square, lane, LANES), load(terms.margin, lane, LANES)
    lower, upper = bracket(form, queries, slot, sums, square, margin)
    append(block.lists, slot, bits, rows, lower, upper if form.has_upper else larger(lower, 0))


@kernel
def list_hits(job: Screen, block: QueryBlock, panel: int, first: int, hit_places: int) -> None:
    """List the hits, whose sums must be those of the finest level."""
    due = 0
    while hit_places:  # Each pass takes one vector of rows for each query.
        unseen, hit_places = hit_places, 0
        while unseen:
            place, unseen = lowest_bit(unseen), without_lowest_bit(unseen)
            slot, lanes = int64(block.slots[first + place]), block.hits[place]
            start = lowest_bit(lanes) & PANEL - LANES
            block.hits[place] = rest = lanes & ~(_GROUP_BITS << start)
            hit_places |= (rest != 0) << place
            bits = lanes >> start & _GROUP_BITS
            _list_lanes(job, block, slot, (place, start), panel * PANEL + start, bits)
            is_due = block.lists.counts[slot] >= block.due[slot]
            due |= (is_due | (block.patience[slot] < 0)) << place
    while due:
        tighten(job, block, int64(block.slots[first + lowest_bit(due)]))
        due = without_lowest_bit(due)


@kernel
def filter_panel(job: Screen, block: QueryBlock, panel: int, strip: range) -> None:
    """List the rows of one panel that cannot be ruled out, for up to a STRIP of `block.slots`."""
    multiply_panel(job, block, panel, strip)
    word = job.chunk.encoding.tile.word
    if holds_codes(word):  # A copy of the loop for the case that matters most.
        hit_places = _note_hits(job, block, panel, strip, BYTES)
    else:
        hit_places = _note_hits(job, block, panel, strip, word)
    if hit_places and job.chunk.strategy.projects:
        multiply_details(job, block, panel, strip.start, hit_places)
        hit_places = confirm_hits(job, block, panel, strip.start, hit_places)
    if hit_places:
        list_hits(job, block, panel, strip.start, hit_places)
