"""Plan a sweep: each worker holds a block of queries as float64, and reads every row past them."""

from typing import NamedTuple

from numbaknn._metrics import Metric, cycles_per_pair
from numbaknn._rows import Rows, padded
from numbaknn._runtime.arenas import allocate_arenas
from numbaknn._runtime.grid import Grid, plan_grid
from numbaknn._runtime.jit import driver
from numbaknn._runtime.launch import Work, threads_for
from numbaknn._runtime.memory import Array, check_budget

_BLOCK_BYTES = 1 << 15  # Queries that stay in the nearest cache while the rows go by.


class Sweep(NamedTuple):
    """Each arena holds a block of queries and one more row."""

    grid: Grid
    work: Work
    arenas: Array


@driver
def plan_sweep(metric: Metric, queries: int, train: Rows, budget: int) -> Sweep:
    size = 8 * padded(train.width)
    cycles = (queries + 1.0) * train.size * cycles_per_pair(metric, train.width)
    check_budget(budget, 2 * size)
    workers = min(threads_for(cycles), budget // (2 * size))
    most = min(max(8, _BLOCK_BYTES // size), 64, budget // workers // size - 1)
    grid = plan_grid(queries, most, 1, cycles, workers)
    work = Work(grid.items, workers, cycles, queries * train.size)
    return Sweep(grid, work, allocate_arenas(workers, (grid.block + 1) * size))
