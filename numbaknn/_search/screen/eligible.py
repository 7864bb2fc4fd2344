"""Which lanes of a chunk a screen may return."""

from typing import NamedTuple

import numpy as np

from numbaknn._rows.rows import slice_rows
from numbaknn._runtime.jit import driver, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, address_of, allocate, ceil_div, keep_alive
from numbaknn._search.collect.collector import keeps_nearest
from numbaknn._search.collect.filters import RowLabels, labels_from, passes_mask
from numbaknn._search.problem import Problem
from numbaknn._search.screen.chunk import PADDING, Chunk
from numbaknn._search.screen.copies import COPIES_BYTES, has_many_copies, needed_rows
from numbaknn._search.strategies import FLOAT_SCREEN
from numbaknn._simd.targets import PANEL
from numbaknn._simd.vectors import load

_PANELS_PER_ITEM = 512


class _Job(NamedTuple):
    order: Array
    mask: RowLabels
    eligible: Array


@kernel
def _set_bits(job: _Job, item: int, worker: int) -> int:
    order, first = job.order, item * _PANELS_PER_ITEM
    for panel in range(first, min(first + _PANELS_PER_ITEM, job.eligible.size)):
        bits = load(order, panel * PANEL, PANEL) > PADDING
        for lane in range(PANEL if job.mask.address else 0):
            row = order[panel * PANEL + lane]
            bits ^= int(row != PADDING and not passes_mask(job.mask, row)) << lane
        job.eligible[panel] = bits
    return 0


@driver
def eligible_lanes(order: Array, mask: RowLabels) -> Array:
    """For each panel, one bit for each lane that holds a row which the mask, if any, allows."""
    eligible = allocate((order.size // PANEL,), np.int64)
    cycles = order.size * (5.0 if mask.address else 0.5)
    work = Work(ceil_div(eligible.size, _PANELS_PER_ITEM), threads_for(cycles), cycles, 0)
    run(_set_bits, _Job(order, mask, eligible), work, None)
    return eligible


@driver
def lanes_for(problem: Problem, chunk: Chunk) -> Array:
    """The lanes that the mask allows, less those sure to lose a tie to k earlier copies."""
    rows = slice_rows(problem.train, chunk.first, chunk.first + chunk.order.size)
    # Queries often reach the float screen because of copies that a sample missed. Beside many
    # queries, a look at every row costs little.
    looks_anyway = chunk.strategy == FLOAT_SCREEN or problem.queries.size > problem.train.size
    expects_copies = keeps_nearest(problem.collector) and (
        looks_anyway or has_many_copies(problem.metric, rows)
    )
    if not expects_copies:
        return eligible_lanes(chunk.order, labels_from(problem.filters.mask, chunk.first))
    kept = needed_rows(problem, chunk.first, rows.size, COPIES_BYTES * rows.size)
    eligible = eligible_lanes(chunk.order, RowLabels(address_of(kept), 1, 1))
    keep_alive(kept)
    return eligible
