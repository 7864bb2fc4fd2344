"""Plan a direct pass: each worker holds a block of queries, and reads every row past them."""

from typing import NamedTuple

from numbaknn._metrics.metric import KernelMetric, reference_cycles
from numbaknn._rows.rows import Rows, padded
from numbaknn._runtime.grid import Grid, plan_grid
from numbaknn._runtime.jit import driver, formula
from numbaknn._runtime.launch import Work, threads_for
from numbaknn._runtime.memory import ceil_div, check_budget

MOST_QUERIES = 64  # In one block.
STACK_CELLS = 8192  # The arena of a pass that does not allocate, in cells of 8 bytes.
_BLOCK_BYTES = 1 << 15  # Queries that stay in the nearest cache while the rows go by.


class DirectPlan(NamedTuple):
    """The items of a direct pass. The caller measures the arena for `grid.block` queries."""

    grid: Grid
    work: Work


@formula
def direct_cycles(metric: KernelMetric, queries: int, train: Rows) -> float:
    return (queries + 3.0) * train.size * reference_cycles(metric, train.width)


@formula
def block_on_stack(queries: int, sizes: tuple[int, int]) -> int:
    """The queries in each of a few equal blocks, or 0. The caller checks that it fits."""
    most = min((8 * STACK_CELLS - sizes[0]) // (sizes[1] - sizes[0]) + 1, MOST_QUERIES)
    return ceil_div(queries, ceil_div(queries, most)) if most > 0 else 0


@driver
def plan_direct(
    metric: KernelMetric, queries: int, train: Rows, sizes: tuple[int, int], budget: int
) -> DirectPlan:
    """`sizes` are those of the arenas for one query and for two, to estimate what fits."""
    least, step, cycles = sizes[0], sizes[1] - sizes[0], direct_cycles(metric, queries, train)
    check_budget(budget, least)
    workers = min(threads_for(cycles), budget // least)
    cached = max(8, _BLOCK_BYTES // (8 * padded(train.width)))
    most = min(cached, MOST_QUERIES, (budget // workers - least) // step + 1)
    # A user's metric may be far slower than any guess, and Ctrl-C waits for a whole item.
    grid = plan_grid(queries, most, 1, cycles * (100 if metric.function else 1), workers)
    work = Work(grid.items, workers, cycles, queries * train.size)
    return DirectPlan(grid, work)
