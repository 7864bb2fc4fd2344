"""Take projected queries through their rows, the nearest boxes first.

Until a query's threshold is nearly final, a projection passes several times too many rows. So a
block goes over the boxes a few times, and each query takes those in its next shell of distance.
"""

import math

import numpy as np

from numbaknn._runtime.jit import inline, kernel
from numbaknn._search.collect.collector import keeps_nearest
from numbaknn._search.screen.chunk import panels_of
from numbaknn._search.screen.details import prefetch_details
from numbaknn._search.screen.extents import append_slots, out_of_reach, squared_gaps
from numbaknn._search.screen.panel_filter import filter_panel, is_wanted
from numbaknn._search.screen.state import SHELLS, QueryBlock, Screen
from numbaknn._search.screen.verify import check_likeliest
from numbaknn._simd.tile import STRIP
from numbaknn._simd.vectors import load, multiply_add, smaller, splat, store
from numbaknn._simd.widen import LANES

# How far each shell but the last extends past the nearest box, over the mean squared gap.
_DEPTHS = 0.0, 1 / 64, 1 / 16, 1 / 5
_SETTLED = 2  # After this shell few rows are displaced, so thresholds repay reference distances.
assert len(_DEPTHS) == SHELLS - 1


@kernel
def _bound_shells(job: Screen, block: QueryBlock, count: int, runs: range) -> None:
    for first in range(0, count, LANES):
        least, mean = splat(np.float32(math.inf), LANES), splat(np.float32(0), LANES)
        for run in runs:
            gaps = squared_gaps(job.chunk.extents[run], block.codes, first)
            least, mean = smaller(gaps, least), multiply_add(gaps, 1 / len(runs), mean)
        for shell in range(SHELLS - 1):
            store(block.shells, (shell + 1, first), multiply_add(mean, _DEPTHS[shell], least))


@inline
def _list_shell(job: Screen, block: QueryBlock, count: int, run: int, shell: int) -> int:
    """List the queries that have a run in this shell and may want its rows, and count them."""
    extent, shells, listed = job.chunk.extents[run], block.shells, 0
    for first in range(0, count, LANES):
        gaps = squared_gaps(extent, block.codes, first)
        is_past = gaps > load(shells, (shell, first), LANES)
        is_later = gaps > load(shells, (shell + 1, first), LANES)
        chosen = is_past & ~is_later & ~out_of_reach(extent, block.terms, first, gaps, 0.0)
        listed = append_slots(block.slots, listed, range(first, count), chosen)
    return listed


@kernel
def screen_by_shells(job: Screen, block: QueryBlock, count: int, runs: range, row: int) -> None:
    """Screen some runs for the first `count` slots, none of which wants a row before `row`."""
    is_ordered = keeps_nearest(job.problem.collector)  # A radius does not fall.
    if is_ordered:
        _bound_shells(job, block, count, runs)
    first_shell = 0 if is_ordered else SHELLS - 1
    for slot in range(count):
        block.shells[first_shell, slot], block.shells[SHELLS, slot] = -1, math.inf
    for shell in range(first_shell, SHELLS):
        for run in runs:
            listed = _list_shell(job, block, count, run, shell)
            for panel in panels_of(job.chunk, run):
                for first in range(0, listed if is_wanted(job, panel, row) else 0, STRIP):
                    prefetch_details(job.chunk, panel + 1, first // STRIP)
                    filter_panel(job, block, panel, range(first, min(first + STRIP, listed)))
        for slot in range(count if is_ordered and shell == _SETTLED else 0):
            check_likeliest(job, block, slot, job.problem.collector.k)
