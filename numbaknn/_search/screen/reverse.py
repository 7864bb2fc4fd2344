"""Use a tile's sums a second time, with the panel's rows as queries and the queries as rows.

This is for a graph, in which slot i of the block and lane i of the chunk are the same row.
"""

import numpy as np
from numba import int64

from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.pointers import stack_buffer, view
from numbaknn._search.collect.filters import may_match
from numbaknn._search.screen.bounds import bracket, reverse_terms, ruled_out_in_reverse
from numbaknn._search.screen.candidates import append_one
from numbaknn._search.screen.panel_filter import scaled_sums
from numbaknn._search.screen.state import QueryBlock, Screen
from numbaknn._search.screen.verify import tighten
from numbaknn._simd.contract import BYTES
from numbaknn._simd.targets import PANEL
from numbaknn._simd.vectors import load, lowest_bit, store, without_lowest_bit


@inline
def _list_for_lanes(job: Screen, block: QueryBlock, first: int, place: int, slot: int) -> None:
    """Make the row in `slot` a candidate of each lane that `block.hits[place]` names."""
    terms, row, lanes = job.chunk.terms, block.codes.rows[slot], block.hits[place]
    sums = scaled_sums(BYTES, block, slot, (place, 0), load(terms.scale, first, PANEL))
    square, margin = load(terms.square, first, PANEL), load(terms.margin, first, PANEL)
    lower, upper = bracket(job.chunk.form, block.terms, slot, sums, square, margin)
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
def filter_in_reverse(job: Screen, block: QueryBlock, panel: int, strip: range) -> None:
    """Call this right after `filter_panel` on the same panel and strip of integer codes."""
    form, terms, first, hit_places = job.chunk.form, job.chunk.terms, panel * PANEL, 0
    scale, thresholds = load(terms.scale, first, PANEL), load(block.terms.threshold, first, PANEL)
    square, margin = load(terms.square, first, PANEL), load(terms.margin, first, PANEL)
    offsets, reach = reverse_terms(form, thresholds, square, margin)
    first_slot, present = int64(block.slots[strip.start]), job.eligible[panel]
    for place in range(len(strip)):
        slot = first_slot + place
        sums = scaled_sums(BYTES, block, slot, (place, 0), scale)
        lanes = ~ruled_out_in_reverse(form, block.terms, slot, sums, offsets, reach) & present
        block.hits[place] = lanes
        hit_places |= (lanes != 0) << place
    while hit_places:
        place, hit_places = lowest_bit(hit_places), without_lowest_bit(hit_places)
        _list_for_lanes(job, block, first, place, first_slot + place)
