"""One query on prepared rows, on this thread, with no allocation."""

import numpy as np

from numbaknn._metrics.metric import Metric
from numbaknn._rows.domains import read_row_in
from numbaknn._rows.rows import Rows, padded
from numbaknn._runtime.arenas import allocate_arenas
from numbaknn._runtime.grid import Grid
from numbaknn._runtime.jit import driver, entry_kernel, formula
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, refer, view
from numbaknn._search.collect.collector import collect_into, retract
from numbaknn._search.collect.filters import UNFILTERED
from numbaknn._search.collect.sorting import Pairs
from numbaknn._search.prepared import Prepared
from numbaknn._search.problem import Problem
from numbaknn._search.scan import scan_arena, scan_here
from numbaknn._search.screen.state import Screen, capacity_for
from numbaknn._search.screening import arena_size, limits_for, screen_panels, screen_tree
from numbaknn._search.strategies import SCAN

_HEADER = 64  # Bytes before the arena, for the list of one query, its flag and the counts.


@formula
def scratch_size(prepared: Prepared, k: int, width: int) -> int:
    for_screen = arena_size(prepared.chunk.encoding, 1, capacity_for(k, width))
    return _HEADER + max(for_screen, scan_arena(1, width, k))


@driver
def new_scratch(prepared: Prepared, k: int, width: int) -> Array:
    return allocate_arenas(1, scratch_size(prepared, k, width))[0]


@entry_kernel
def search_one(
    metric: Metric,
    train: Rows,
    prepared: Prepared,
    query: Rows,
    out: Pairs,
    scratch: Array,
) -> bool:
    """Fill `out` with the nearest rows. False for a bad query or a failing metric."""
    start, k, grid = address_in(scratch), out[0].size, Grid(1, 1, 1)
    pending, has_left = view(start, (1,), np.int64), view(start + 8, (1,), np.bool_)
    arenas = view(start + _HEADER, (1, scratch.size - _HEADER), np.uint8)
    row = view(start + _HEADER, (padded(query.width),), np.float64)
    if not read_row_in(metric.traits.domain, refer(query), 0, row):
        return False
    collector = collect_into(out, k)
    problem = Problem(metric, query, train, UNFILTERED, collector)
    pending[0], has_left[0] = 0, prepared.chunk.strategy == SCAN
    if not has_left[0]:
        chunk, eligible = prepared.chunk, prepared.eligible
        limits = limits_for(chunk, k, train.width, 1)
        no_locks, pair_counts = pending[:0], view(start + 16, (2,), np.int64)
        job = Screen(
            problem,
            chunk,
            eligible,
            view(0, (0, 1), np.int64),
            pending,
            has_left,
            limits,
            grid,
            no_locks,
            pair_counts,
            arenas,
        )
        if chunk.strategy.walks_tree:
            screen_tree(refer(job), 0, 0)
        else:
            screen_panels(refer(job), 0, 0)
    if not has_left[0]:
        return True
    retract(refer(collector), 0, train.size)
    return scan_here(problem, pending, arenas)
