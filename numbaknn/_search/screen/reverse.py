"""Use a tile's sums both ways: also with the panel's rows as queries and the queries as rows.

This is for a graph, in which slot i of the block and lane i of the chunk are the same row.
"""

import numpy as np
from numba import int64

from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.pointers import stack_buffer, view
from numbaknn._search.collect.filters import may_match
from numbaknn._search.screen.bounds import bracket, reverse_terms, ruled_out, ruled_out_in_reverse
from numbaknn._search.screen.candidates import append_one
from numbaknn._search.screen.details import multiply_details
from numbaknn._search.screen.panel_filter import (
    confirm_hits,
    list_hits,
    multiply_panel,
    row_parts,
    scaled_sums,
)
from numbaknn._search.screen.state import Level, QueryBlock, Screen, finest_level, panel_level
from numbaknn._search.screen.verify import tighten
from numbaknn._simd.contract import BYTES
from numbaknn._simd.targets import PANEL
from numbaknn._simd.vectors import Vector, load, lowest_bit, store, without_lowest_bit


@inline
def _reverse_parts(level: Level, panel: int) -> tuple[Vector, Vector]:
    (form, rows, queries), lane = level, panel * PANEL
    square, margin = load(rows.square, lane, PANEL), load(rows.margin, lane, PANEL)
    return reverse_terms(form, load(queries.threshold, lane, PANEL), square, margin)


@inline
def _note_hits_either_way(job: Screen, block: QueryBlock, panel: int, strip: range) -> int:
    level, slots, hit_places = panel_level(job, block), block.slots[strip.start :], 0
    (scale, offsets, margin), terms = row_parts(level, panel), level.queries
    (reverse_offsets, reach), present = _reverse_parts(level, panel), job.eligible[panel]
    products, hits = block.sums, block.hits
    for place in range(len(strip)):
        slot = int64(np.uint32(slots[place]))
        sums = scaled_sums(BYTES, products, terms.bias[slot], (place, 0), scale)
        far = ruled_out(terms, slot, sums, offsets, margin)
        far &= ruled_out_in_reverse(level.form, terms, slot, sums, reverse_offsets, reach)
        hits[place] = lanes = ~far & present
        hit_places |= (lanes != 0) << place
    return hit_places


@inline
def _note_reverse_hits(job: Screen, block: QueryBlock, panel: int, first: int, unseen: int) -> int:
    """Find the hits that pass in reverse on the finest level."""
    level, hit_places = finest_level(job, block), 0
    scale, terms = load(level.rows.scale, panel * PANEL, PANEL), level.queries
    offsets, reach = _reverse_parts(level, panel)
    while unseen:
        place, unseen = lowest_bit(unseen), without_lowest_bit(unseen)
        slot = int64(np.uint32(block.slots[first + place]))
        sums = scaled_sums(BYTES, block.sums, terms.bias[slot], (place, 0), scale)
        far = ruled_out_in_reverse(level.form, terms, slot, sums, offsets, reach)
        block.reverse_hits[place] = lanes = block.hits[place] & ~far
        hit_places |= (lanes != 0) << place
    return hit_places


@inline
def _list_for_lanes(job: Screen, block: QueryBlock, first: int, place: int, slot: int) -> None:
    """Make the row in `slot` a candidate of each lane that its reverse hits name."""
    (form, terms, queries), row = finest_level(job, block), block.codes.rows[slot]
    scale, lanes = load(terms.scale, first, PANEL), block.reverse_hits[place]
    sums = scaled_sums(BYTES, block.sums, queries.bias[slot], (place, 0), scale)
    square, margin = load(terms.square, first, PANEL), load(terms.margin, first, PANEL)
    lower, upper = bracket(form, queries, slot, sums, square, margin)
    bounds = view(stack_buffer(PANEL), (2, PANEL), np.float32)
    store(bounds, (0, 0), lower)
    store(bounds, (1, 0), upper)
    while lanes:
        lane, lanes = lowest_bit(lanes), without_lowest_bit(lanes)
        other = first + lane
        if block.live[other] and may_match(job.problem.filters, block.codes.rows[other], row):
            append_one(block.lists, other, row, bounds[0, lane], bounds[1, lane])
            if block.lists.counts[other] >= block.due[other]:
                tighten(job, block, other)


@kernel
def filter_both_ways(job: Screen, block: QueryBlock, panel: int, strip: range) -> None:
    """As `filter_panel`, for integer codes, and also list the queries for the panel's rows."""
    multiply_panel(job, block, panel, strip)
    either, first = _note_hits_either_way(job, block, panel, strip), strip.start
    if not either:
        return
    if job.chunk.strategy.projects:
        multiply_details(job, block, panel, first, either)
    reverse = _note_reverse_hits(job, block, panel, first, either)
    list_hits(job, block, panel, first, confirm_hits(job, block, panel, first, either))
    while reverse:
        place, reverse = lowest_bit(reverse), without_lowest_bit(reverse)
        _list_for_lanes(job, block, panel * PANEL, place, int64(block.slots[first + place]))
