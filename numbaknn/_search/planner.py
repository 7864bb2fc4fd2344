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
    native_encoding,
    plain_encoding,
    tile_for,
)
from numbaknn._encoding.sample import SampleStats, sample_stats
from numbaknn._matrix.direct_plan import direct_cycles
from numbaknn._metrics.metric import (
    NO_BOUND,
    KernelMetric,
    coordinate_count,
    keeps_values,
    reference_cycles,
)
from numbaknn._metrics.table import PERIODIC
from numbaknn._metrics.weighted import without_bends
from numbaknn._rows.rows import Rows, fits_float32, holds_bytes, padded
from numbaknn._runtime.jit import driver, formula
from numbaknn._search.screen.basis import LARGE_SAMPLE, SMALL_SAMPLE, WIDTH_STEP, basis_cycles
from numbaknn._search.screen.bounds import CEILING
from numbaknn._search.strategies import (
    BYTE_SCREEN,
    FLOAT_SCREEN,
    SHORT_SCREEN,
    TREE,
    Strategy,
    is_allowed,
    is_planned,
)
from numbaknn._search.tree.order import WIDEST_TREE, ordering_cycles
from numbaknn._simd import costs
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
from numbaknn._simd.costs import COSTS, encoding_cycles, leaf_cycles, pair_cycles
from numbaknn._simd.targets import NARROW_CHUNK, PANEL
from numbaknn._simd.tile import Tile, multiplies

_WIDEST_SURE_TREE, _DOUBTFUL_TREE_GAIN = 8, 2.0
_NARROWEST_BYTES = 7  # Below this, 8 bits are too coarse to separate neighbours.
# Narrower rows that defeat 8 bits mostly do so by tight clusters, which defeat 16 bits too.
_NARROWEST_SECOND_CHANCE = 512
_HEADROOM = 1.7  # A shared scale clips values beyond this many times a typical row's largest.
_BYTE_ERROR = 0.025 if NARROW_CHUNK else 0.016  # Of a query and a row together, over their norm.
_SPIKY_CREST = 1.4  # Rows are rotated if their crest is this many times that of Gaussian rows.
_MOST_BASIS_SHARE = 0.08  # Of a search's time, to risk on finding that rows do not project well.
# Scales float64 rows up, so that the bounds' floor is below their last bit.
_FINER_DOUBLES = 2.0**10


class Demand(NamedTuple):
    """What a strategy would be asked to do."""

    metric: KernelMetric
    train: Rows
    queries: int
    k: int


@formula
def is_valid(strategy: Strategy, metric: KernelMetric, width: int) -> bool:
    operation = metric.traits.operation
    if strategy.walks_tree:
        return operation != PRODUCT and width <= WIDEST_TREE
    if strategy.projects:
        return operation == SQUARED_GAP and WIDTH_STEP < width <= MOST_BYTES
    if strategy.code_bits == 16:
        return multiplies(operation) and width <= MOST_BYTES
    return not strategy.code_bits or (operation != LARGEST_GAP and width <= MOST_BYTES)


@formula
def _tile_of(strategy: Strategy, metric: KernelMetric, train: Rows) -> Tile:
    width, operation = coordinate_count(metric, train.width), metric.traits.operation
    if strategy.code_bits:
        return tile_for(
            BYTES if strategy.code_bits == 8 else SHORTS,
            GAP if operation == GAP else PRODUCT,
            width,
        )
    return tile_for(SINGLES if fits_float32(train) else DOUBLES, operation, width)


@formula
def _is_native(metric: KernelMetric, train: Rows) -> bool:
    """Whether the rows can be their own 8-bit codes."""
    operation = metric.traits.operation
    may_shift = keeps_values(metric) and operation != PRODUCT
    return holds_bytes(train) and may_shift and (operation == GAP or not NARROW_CHUNK)


@formula
def _keeping_cycles(demand: Demand) -> float:
    """For one query, on the rows that are among its k nearest for a while."""
    return costs.KEEP * demand.k * math.log(1 + demand.train.size / max(demand.k, 1))


@driver
def _flat_cycles(demand: Demand) -> float:
    """The cost of the best screen that looks at every row."""
    metric, train = demand.metric, demand.train
    width = coordinate_count(metric, train.width)
    takes_bytes = width >= _NARROWEST_BYTES and is_valid(BYTE_SCREEN, metric, width)
    tile = _tile_of(BYTE_SCREEN if takes_bytes else FLOAT_SCREEN, metric, train)
    checks = (1.5 * demand.k + 1) * (costs.RECHECK + reference_cycles(metric, width))
    per_query = (
        train.size * pair_cycles(tile)
        + checks
        + COSTS.query
        + encoding_cycles(width)
        + 1.4 * _keeping_cycles(demand)
    )
    return COSTS.setup + train.size * encoding_cycles(width) + demand.queries * per_query


@driver
def _scan_cycles(demand: Demand) -> float:
    keeping = demand.queries * (costs.SCAN_QUERY + _keeping_cycles(demand))
    return direct_cycles(demand.metric, demand.queries, demand.train) + keeping


@driver
def screens_pay(demand: Demand) -> bool:
    """Whether to try anything before the direct scan."""
    if demand.metric.traits.bound == NO_BOUND or demand.train.size == 0:
        return False
    if not is_planned():
        return True
    return _scan_cycles(demand) > _flat_cycles(demand)


@driver
def _tree_cycles(demand: Demand, effective_width: float) -> float:
    size, width, k = demand.train.size, demand.train.width, demand.k or 10
    visits = min(size / PANEL, 2 ** (0.8 * effective_width) * (1 + k / 32))
    per_query = visits * leaf_cycles(width) + costs.TREE_NEIGHBOR * k + costs.TREE_QUERY
    building = ordering_cycles(size, width) + size * encoding_cycles(width)
    return 2 * COSTS.setup + building + demand.queries * per_query


@driver
def ladder_cycles(demand: Demand) -> float:
    """The cost of the ladder's best rung, on rows that have no structure."""
    width = coordinate_count(demand.metric, demand.train.width)
    tree = _tree_cycles(demand, float(width)) if is_valid(TREE, demand.metric, width) else math.inf
    return min(tree, _flat_cycles(demand), _scan_cycles(demand))


@driver
def _bytes_beat_shorts(demand: Demand, effective_width: float) -> bool:
    """In many directions distances crowd together, and 8 bits leave too many rows in doubt."""
    metric, train = demand.metric, demand.train
    share = min(0.3, max(demand.k, 1) / train.size)
    # In standard deviations of a query's distances: its threshold, and the bound's doubt.
    tail = math.sqrt(-2 * math.log(share)) - 0.55
    doubt = _BYTE_ERROR * math.sqrt(effective_width / 1.5)
    extra = share * (math.exp(min(tail, doubt) * (tail - min(tail, doubt) / 2)) - 1)
    recheck = (
        costs.RECHECK + reference_cycles(metric, train.width) + costs.FETCH_COLUMN * train.width
    )
    saved = pair_cycles(_tile_of(SHORT_SCREEN, metric, train)) - pair_cycles(
        _tile_of(BYTE_SCREEN, metric, train)
    )
    # Thresholds take a while to fall, and each chunk rechecks its own candidates.
    return 4 * extra * recheck < saved


@driver
def is_promising(strategy: Strategy, demand: Demand, stats: SampleStats) -> bool:
    width = coordinate_count(demand.metric, demand.train.width)
    if not is_valid(strategy, demand.metric, width):
        return False
    if not is_planned():
        return is_allowed(strategy)
    if strategy.walks_tree:
        # Many minor directions hold little variance, but can still defeat a tree.
        is_doubtful = width > max(_WIDEST_SURE_TREE, 2 * stats.effective_width)
        gain = _DOUBTFUL_TREE_GAIN if is_doubtful else 1.0
        return gain * _tree_cycles(demand, stats.effective_width) < _flat_cycles(demand)
    if strategy.projects:
        has_structure = width >= 4 * WIDTH_STEP and stats.effective_width < 0.6 * width
        is_cheap = basis_cycles(width, SMALL_SAMPLE) < _MOST_BASIS_SHARE * _flat_cycles(demand)
        return has_structure and is_cheap and demand.k * 200 < demand.train.size
    if strategy.code_bits and width < _NARROWEST_BYTES:
        return False
    if strategy == BYTE_SCREEN and is_valid(SHORT_SCREEN, demand.metric, width):
        is_exact = _is_native(demand.metric, demand.train)
        return screens_pay(demand) and (
            is_exact or _bytes_beat_shorts(demand, stats.effective_width)
        )
    if strategy == SHORT_SCREEN and width < _NARROWEST_SECOND_CHANCE:
        return screens_pay(demand) and not _bytes_beat_shorts(demand, stats.effective_width)
    return screens_pay(demand)


@driver
def basis_sample(demand: Demand, stats: SampleStats) -> int:
    """Where many directions hold about the same variance, it takes more rows to rank them."""
    cycles = basis_cycles(coordinate_count(demand.metric, demand.train.width), LARGE_SAMPLE)
    is_cheap = cycles < _MOST_BASIS_SHARE / 2 * _flat_cycles(demand)
    return LARGE_SAMPLE if is_cheap and stats.effective_width > WIDTH_STEP else SMALL_SAMPLE


@driver
def first_look(metric: KernelMetric, train: Rows) -> SampleStats:
    """Centring would change inner products."""
    return sample_stats(metric, train, metric.traits.operation != PRODUCT)


@driver
def encoding_for(
    strategy: Strategy, metric: KernelMetric, train: Rows, stats: SampleStats
) -> Encoding:
    """For a strategy that projects, the encoding to which a basis must still be added."""
    if strategy.walks_tree and metric.number == PERIODIC:
        metric = without_bends(metric)
    tile, width = _tile_of(strategy, metric, train), coordinate_count(metric, train.width)
    if strategy == BYTE_SCREEN and _is_native(metric, train):
        return native_encoding(metric, tile, train, CEILING)
    if not strategy.code_bits:  # Differences need no centre, and are exact without one.
        stats = sample_stats(metric, train, False)
    is_spiky = stats.crest > _SPIKY_CREST * math.sqrt(2 * math.log(width + 1))
    rotates = strategy.code_bits == 8 and tile.operation == PRODUCT and is_spiky
    if rotates:
        tile = tile_for(BYTES, PRODUCT, padded(width))
    unit = stats.unit * (_FINER_DOUBLES if tile.word == DOUBLES else 1.0)
    shared_scale = float(np.float32(_HEADROOM * stats.reach / FULL_RANGE))
    scaling = Scaling(unit, shared_scale if tile.operation == GAP else LEAST_SCALE, CEILING)
    return plain_encoding(stats.metric, tile, width, stats.centre, scaling, rotates)
