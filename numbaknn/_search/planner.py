"""Which strategies are worth trying, and the encoding that each uses. This affects only speed."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import (
    FULL_RANGE,
    LEAST_SCALE,
    MOST_BYTES,
    Encoding,
    Scaling,
    encoding_cycles,
    native_encoding,
    plain_encoding,
    tile_for,
)
from numbaknn._encoding.sample import SampleStats, sample_stats
from numbaknn._matrix.direct_plan import direct_cycles
from numbaknn._metrics.metric import (
    NO_BOUND,
    Metric,
    coordinate_count,
    keeps_values,
    reference_cycles,
)
from numbaknn._rows.rows import Rows, fits_float32, holds_bytes
from numbaknn._runtime.jit import driver, formula
from numbaknn._search.screen.basis import projected_width
from numbaknn._search.screen.bounds import CEILING
from numbaknn._search.screening import pair_cycles
from numbaknn._search.strategies import BYTE_SCREEN, FLOAT_SCREEN, Strategy, is_allowed, is_planned
from numbaknn._search.tree.order import ordering_cycles
from numbaknn._search.tree.walk import leaf_cycles
from numbaknn._simd.contract import (
    BYTES,
    DOUBLES,
    GAP,
    LARGEST_GAP,
    PRODUCT,
    SHORTS,
    SINGLES,
    SQUARED_GAP,
)
from numbaknn._simd.targets import NARROW_CHUNK, PANEL
from numbaknn._simd.tile import Tile, multiplies

WIDEST_TREE = 64
MOST_VARIANCE_LEFT = 0.2  # By a projection that is worth using.

_NARROWEST_BYTES = 7  # Below this, 8 bits are too coarse to separate neighbours.
_HEADROOM = 1.7  # A shared scale clips values beyond this many times a typical row's largest.
_SETUP_CYCLES = 4e5  # Mostly Python's.
_BASIS_CYCLES_PER_COLUMN = 4e4


class Demand(NamedTuple):
    """What a strategy would be asked to do."""

    metric: Metric
    train: Rows
    queries: int
    k: int


@formula
def is_valid(strategy: Strategy, metric: Metric, width: int) -> bool:
    operation = metric.traits.operation
    if strategy.walks_tree:
        return operation != PRODUCT and width <= WIDEST_TREE
    if strategy.projects:
        return operation == SQUARED_GAP and projected_width(width) < width <= MOST_BYTES
    if strategy.code_bits == 16:
        return multiplies(operation) and width <= MOST_BYTES
    return not strategy.code_bits or (operation != LARGEST_GAP and width <= MOST_BYTES)


@formula
def _tile_of(strategy: Strategy, metric: Metric, train: Rows) -> Tile:
    width, operation = coordinate_count(metric, train.width), metric.traits.operation
    if strategy.code_bits:
        return tile_for(
            BYTES if strategy.code_bits == 8 else SHORTS,
            GAP if operation == GAP else PRODUCT,
            width,
        )
    return tile_for(SINGLES if fits_float32(train) else DOUBLES, operation, width)


@formula
def _keeping_cycles(demand: Demand) -> float:
    """For one query, on the rows that are among its k nearest for a while."""
    return 50 * demand.k * math.log(1 + demand.train.size / max(demand.k, 1))


@driver
def _flat_cycles(demand: Demand) -> float:
    """The cost of the best screen that looks at every row."""
    metric, train = demand.metric, demand.train
    width = coordinate_count(metric, train.width)
    takes_bytes = width >= _NARROWEST_BYTES and is_valid(BYTE_SCREEN, metric, width)
    tile = _tile_of(BYTE_SCREEN if takes_bytes else FLOAT_SCREEN, metric, train)
    checks = (1.5 * demand.k + 1) * (60 + reference_cycles(metric, width))
    per_query = (
        train.size * pair_cycles(tile) + checks + 500 + width + 1.4 * _keeping_cycles(demand)
    )
    return _SETUP_CYCLES + train.size * encoding_cycles(width) + demand.queries * per_query


@driver
def screens_pay(demand: Demand) -> bool:
    """Whether to try anything before the direct scan."""
    if demand.metric.traits.bound == NO_BOUND or demand.train.size == 0:
        return False
    if not is_planned():
        return True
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
def is_promising(strategy: Strategy, demand: Demand, stats: SampleStats) -> bool:
    width = coordinate_count(demand.metric, demand.train.width)
    if not is_valid(strategy, demand.metric, width):
        return False
    if not is_planned():
        return is_allowed(strategy)
    if strategy.walks_tree:
        return _tree_cycles(demand, stats.effective_width) < _flat_cycles(demand)
    if strategy.projects:
        lanes = projected_width(width)
        cost = width * (
            _BASIS_CYCLES_PER_COLUMN + (demand.train.size + demand.queries) * lanes / 24
        )
        has_structure = 3 * lanes <= width and 3 * stats.effective_width < lanes
        return (
            has_structure and demand.k * 200 < demand.train.size and 3 * cost < _flat_cycles(demand)
        )
    return screens_pay(demand) and (not strategy.code_bits or width >= _NARROWEST_BYTES)


@driver
def first_look(metric: Metric, train: Rows) -> SampleStats:
    """Centring would change inner products."""
    return sample_stats(metric, train, metric.traits.operation != PRODUCT)


@driver
def encoding_for(strategy: Strategy, metric: Metric, train: Rows, stats: SampleStats) -> Encoding:
    """For a strategy that projects, the encoding to which a basis must still be added."""
    tile, width = _tile_of(strategy, metric, train), coordinate_count(metric, train.width)
    may_shift = keeps_values(metric) and metric.traits.operation != PRODUCT
    if (
        strategy == BYTE_SCREEN
        and holds_bytes(train)
        and may_shift
        and (tile.operation == GAP or not NARROW_CHUNK)
    ):
        return native_encoding(metric, tile, train, CEILING)
    if not strategy.code_bits:  # Differences need no centre, and are exact without one.
        stats = sample_stats(metric, train, False)
    shared_scale = float(np.float32(_HEADROOM * stats.reach / FULL_RANGE))
    scaling = Scaling(stats.unit, shared_scale if tile.operation == GAP else LEAST_SCALE, CEILING)
    return plain_encoding(metric, tile, width, stats.centre, scaling)
