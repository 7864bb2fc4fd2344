"""Which lanes of a chunk a screen may return."""

import numpy as np

from numbaknn._rows.rows import slice_rows
from numbaknn._runtime.jit import driver, entry_kernel
from numbaknn._runtime.memory import Array, address_of, allocate, keep_alive
from numbaknn._search.collect.collector import keeps_nearest
from numbaknn._search.collect.filters import RowLabels, labels_from, passes_mask
from numbaknn._search.problem import Problem
from numbaknn._search.screen.chunk import Chunk
from numbaknn._search.screen.copies import COPIES_BYTES, has_many_copies, needed_rows
from numbaknn._search.strategies import FLOAT_SCREEN
from numbaknn._simd.targets import PANEL


@entry_kernel
def _set_bits(order: Array, mask: RowLabels, eligible: Array) -> None:
    for panel in range(eligible.size):
        bits = 0
        for lane in range(PANEL):
            row = order[panel * PANEL + lane]
            bits |= int(row >= 0 and passes_mask(mask, row)) << lane
        eligible[panel] = bits


@driver
def eligible_lanes(order: Array, mask: RowLabels) -> Array:
    """For each panel, one bit for each lane that holds a row which the mask, if any, allows."""
    eligible = allocate((order.size // PANEL,), np.int64)
    _set_bits(order, mask, eligible)
    return eligible


@driver
def lanes_for(problem: Problem, chunk: Chunk) -> Array:
    """The lanes that the mask allows, less those sure to lose a tie to k earlier copies."""
    rows = slice_rows(problem.train, chunk.first, chunk.first + chunk.order.size)
    # Queries often reach the float screen because of copies that a sample missed.
    expects_copies = keeps_nearest(problem.collector) and (
        chunk.strategy == FLOAT_SCREEN or has_many_copies(problem.metric, rows)
    )
    if not expects_copies:
        return eligible_lanes(chunk.order, labels_from(problem.filters.mask, chunk.first))
    kept = needed_rows(problem, chunk.first, rows.size, COPIES_BYTES * rows.size)
    eligible = eligible_lanes(chunk.order, RowLabels(address_of(kept), 1, 1))
    keep_alive(kept)
    return eligible
