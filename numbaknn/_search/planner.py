"""Which strategies are worth trying, and the encoding that each uses. This affects only speed."""

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import (
    FULL_RANGE,
    LEAST_SCALE,
    MOST_BYTES,
    Encoding,
    encoding_cycles,
    native_encoding,
    plain_encoding,
    tile_for,
)
from numbaknn._encoding.sample import SampleStats, sample_stats
from numbaknn._matrix.direct_plan import direct_cycles
from numbaknn._metrics.metric import (
    COSINE,
    INNER_PRODUCT,
    Metric,
    cycles_per_pair,
    has_bounds,
    operation_for,
)
from numbaknn._rows.rows import Rows, fits_float32, holds_bytes
from numbaknn._runtime.jit import driver, formula, twin
from numbaknn._search.screen.basis import projected_width
from numbaknn._search.screen.bounds import CEILING
from numbaknn._search.screening import pair_cycles
from numbaknn._search.tree.order import ordering_cycles
from numbaknn._search.tree.walk import leaf_cycles
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import (
    BYTES,
    DOUBLES,
    GAP,
    LARGEST_GAP,
    PRODUCT,
    SINGLES,
    SQUARED_GAP,
    Tile,
)

NAMES = "tree", "projection", "bytes", "floats"
TREE, PROJECTION, BYTE_SCREEN, FLOAT_SCREEN, SCAN = range(5)  # The ladder, from the top.
PLANNED = -1
WIDEST_TREE = 64
MOST_VARIANCE_LEFT = 0.2  # By a projection that is worth using.

_NARROWEST_BYTES = 7  # Below this, 8 bits are too coarse to separate neighbours.
_HEADROOM = 1.7  # A shared scale clips values beyond this many times a typical row's largest.
_SETUP_CYCLES = 4e5  # Mostly Python's.
_BASIS_CYCLES_PER_COLUMN = 4e4

_restriction = ContextVar("restriction", default=PLANNED)


class Demand(NamedTuple):
    """What a strategy would be asked to do."""

    metric: Metric
    train: Rows
    queries: int
    k: int


@contextlib.contextmanager
def restricted_to(*names: str) -> Iterator[None]:
    """For tests and benchmarks: use these strategies wherever they are valid, and no others."""
    token = _restriction.set(sum(1 << NAMES.index(name) for name in set(names)))
    try:
        yield
    finally:
        _restriction.reset(token)


def restriction() -> int:
    """One bit for each strategy to use, or PLANNED."""
    return _restriction.get()


twin(restriction)(lambda: lambda: PLANNED)


@formula
def is_valid(strategy: int, metric: Metric, width: int) -> bool:
    operation = operation_for(metric)
    if strategy == TREE:
        return operation != PRODUCT and width <= WIDEST_TREE
    if strategy == PROJECTION:
        return operation == SQUARED_GAP and projected_width(width) < width <= MOST_BYTES
    return strategy == FLOAT_SCREEN or (operation != LARGEST_GAP and width <= MOST_BYTES)


@formula
def _tile_of(strategy: int, metric: Metric, train: Rows) -> Tile:
    if strategy == BYTE_SCREEN:
        return tile_for(BYTES, GAP if operation_for(metric) == GAP else PRODUCT, train.width)
    return tile_for(SINGLES if fits_float32(train) else DOUBLES, operation_for(metric), train.width)


@formula
def _keeping_cycles(demand: Demand) -> float:
    """For one query, on the rows that are among its k nearest for a while."""
    return 50 * demand.k * math.log(1 + demand.train.size / max(demand.k, 1))


@driver
def _flat_cycles(demand: Demand) -> float:
    """The cost of the best screen that looks at every row."""
    metric, train, width = demand.metric, demand.train, demand.train.width
    takes_bytes = width >= _NARROWEST_BYTES and is_valid(BYTE_SCREEN, metric, width)
    tile = _tile_of(BYTE_SCREEN if takes_bytes else FLOAT_SCREEN, metric, train)
    checks = (1.5 * demand.k + 1) * (60 + cycles_per_pair(metric, width))
    per_query = (
        train.size * pair_cycles(tile) + checks + 500 + width + 1.4 * _keeping_cycles(demand)
    )
    return _SETUP_CYCLES + train.size * encoding_cycles(width) + demand.queries * per_query


@driver
def screens_pay(demand: Demand) -> bool:
    """Whether to try anything before the direct scan."""
    if not has_bounds(demand.metric) or demand.train.size == 0:
        return False
    if restriction() != PLANNED:
        return restriction() != 0
    scan = direct_cycles(demand.metric, demand.queries, demand.train)
    keeping = demand.queries * (400 + _keeping_cycles(demand))
    return scan > _SETUP_CYCLES and scan + keeping > _flat_cycles(demand)


@driver
def _tree_cycles(demand: Demand, effective_width: float) -> float:
    size, k = demand.train.size, demand.k or 10
    visits = min(size / PANEL, 2 ** (0.8 * effective_width) * (1 + k / 32))
    per_query = visits * leaf_cycles(demand.train.width) + 150 * k + 1500
    return 2 * _SETUP_CYCLES + ordering_cycles(size) + 160.0 * size + demand.queries * per_query


@driver
def is_promising(strategy: int, demand: Demand, stats: SampleStats) -> bool:
    width = demand.train.width
    if not is_valid(strategy, demand.metric, width):
        return False
    if restriction() != PLANNED:
        return restriction() >> strategy & 1 == 1
    if strategy == TREE:
        return _tree_cycles(demand, stats.effective_width) < _flat_cycles(demand)
    if strategy == PROJECTION:
        lanes = projected_width(width)
        cost = width * (
            _BASIS_CYCLES_PER_COLUMN + (demand.train.size + demand.queries) * lanes / 24
        )
        has_structure = 3 * lanes <= width and 3 * stats.effective_width < lanes
        return (
            has_structure and demand.k * 200 < demand.train.size and 3 * cost < _flat_cycles(demand)
        )
    return screens_pay(demand) and (strategy == FLOAT_SCREEN or width >= _NARROWEST_BYTES)


@driver
def first_look(metric: Metric, train: Rows) -> SampleStats:
    """Centring would change inner products."""
    return sample_stats(metric, train, metric.kind != INNER_PRODUCT)


@driver
def encoding_for(strategy: int, metric: Metric, train: Rows, stats: SampleStats) -> Encoding:
    """For PROJECTION, the encoding to which a basis must still be added."""
    tile = _tile_of(strategy, metric, train)
    if (
        strategy == BYTE_SCREEN
        and holds_bytes(train)
        and metric.kind not in (COSINE, INNER_PRODUCT)
    ):
        return native_encoding(metric, tile, train, CEILING)
    if strategy in (TREE, FLOAT_SCREEN):  # Differences need no centre, and are exact without one.
        stats = sample_stats(metric, train, False)
    shared_scale = float(np.float32(_HEADROOM * stats.reach / FULL_RANGE))
    least_scale = shared_scale if tile.operation == GAP else LEAST_SCALE
    return plain_encoding(metric, tile, stats.centre, stats.unit, least_scale, CEILING)
