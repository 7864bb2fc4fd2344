"""One panel against a strip of queries: the tile, the test, and the listing of what passes.

Few rows pass, at places that no branch predictor can guess. So the test only notes its hits, with
no branch, and a second loop works through the notes.
"""

import numpy as np

from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.pointers import address_in, view
from numbaknn._search.block import Block, Screen, tighten
from numbaknn._search.bounds import bracket, row_offsets, ruled_out
from numbaknn._search.candidates import append
from numbaknn._search.filters import may_match
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import BYTES, SINGLES, run_tile
from numbaknn._simd.vectors import (
    Vector,
    convert,
    larger,
    load,
    lowest_bit,
    store,
    without_lowest_bit,
)
from numbaknn._simd.widen import LANES

_GROUP_BITS = (1 << LANES) - 1


@inline
def _read_sums(word: int, block: Block, slot: int, place: int) -> Vector:
    address, shape = address_in(block.sums), (len(block.sums), PANEL)
    if word == BYTES:
        sums = load(view(address, shape, np.int32), (place, 0), PANEL)
        return convert(sums - block.codes.bias[slot], np.float32)
    if word == SINGLES:
        return load(view(address, shape, np.float32), (place, 0), PANEL)
    return convert(load(block.sums, (place, 0), PANEL), np.float32)


@inline
def _note_hits(job: Screen, block: Block, panel: int, slots: range, word: int) -> int:
    """Note (place, lanes) for each query with rows that pass. Leave the scaled sums as float32."""
    terms, hits, live, count = job.chunk.terms, block.hits, block.live, 0
    scale, margin = (
        load(terms.scale, panel * PANEL, PANEL),
        load(terms.margin, panel * PANEL, PANEL),
    )
    offsets = row_offsets(job.chunk.form, load(terms.square, panel * PANEL, PANEL), margin)
    scaled = view(address_in(block.sums), (len(slots), PANEL), np.float32)
    offered = job.offered[panel]
    for slot in slots:
        place = slot - slots.start
        sums = _read_sums(word, block, slot, place) * scale
        store(scaled, (place, 0), sums)
        lanes = ~ruled_out(block.terms, slot, sums, offsets, margin) & offered & live[slot]
        hits[count, 0], hits[count, 1] = place, lanes
        count += lanes != 0
    return count


@inline
def _of_other_groups(job: Screen, query: int, lane: int, bits: int) -> int:
    unseen = bits
    while unseen:
        bit, unseen = lowest_bit(unseen), without_lowest_bit(unseen)
        row = job.chunk.first + job.chunk.order[lane + bit]
        bits ^= (not may_match(job.problem.filters, query, row)) << bit
    return bits


@kernel
def _list_hits(job: Screen, block: Block, panel: int, first_slot: int, count: int) -> None:
    chunk, filters, hits, noted = job.chunk, job.problem.filters, block.hits, count
    scaled = view(address_in(block.sums), (len(block.sums), PANEL), np.float32)
    head = 0
    while head < count:  # One vector of rows at a time. A note with more goes to the back.
        place, lanes = hits[head, 0], hits[head, 1]
        start = lowest_bit(lanes) & -LANES
        hits[count, 0], hits[count, 1] = place, lanes & ~(_GROUP_BITS << start)
        head, count = head + 1, count + (hits[count, 1] != 0)
        slot, lane, bits = first_slot + place, panel * PANEL + start, lanes >> start & _GROUP_BITS
        rows, query = load(chunk.order, lane, LANES), block.codes.rows[slot]
        bits &= ~(rows == max(-1, min(filters.own_row + query - chunk.first, 2**31 - 1)))
        if filters.groups:
            bits = _of_other_groups(job, query, lane, bits)
        square, margin = (
            load(chunk.terms.square, lane, LANES),
            load(chunk.terms.margin, lane, LANES),
        )
        sums = load(scaled, (place, start), LANES)
        lower, upper = bracket(chunk.form, block.terms, slot, sums, square, margin)
        append(
            block.lists,
            slot,
            bits,
            rows,
            lower,
            upper if chunk.form.has_upper else larger(lower, 0),
        )
    for head in range(noted):
        slot = first_slot + hits[head, 0]
        if block.lists.count[slot] >= block.due[slot]:
            tighten(job, block, slot)


@kernel
def sift(job: Screen, block: Block, panel: int, slots: range) -> None:
    """List the rows of one panel that cannot be ruled out, for at most STRIP queries."""
    tile, words = job.chunk.encoding.tile, block.codes.words
    queries, rows = address_in(words[slots.start]), address_in(job.chunk.panels[panel])
    run_tile(tile, queries, words.strides[0], len(slots), rows, address_in(block.sums))
    if tile.word == BYTES:  # A copy of the loop for the case that matters most.
        count = _note_hits(job, block, panel, slots, BYTES)
    else:
        count = _note_hits(job, block, panel, slots, tile.word)
    if count:
        _list_hits(job, block, panel, slots.start, count)
