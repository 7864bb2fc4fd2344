"""A metric as kernels see it, and the decorators that make a metric's own kernels."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numbaknn._rows.domains import FINITE, read_row_in
from numbaknn._rows.rows import Rows, padded
from numbaknn._runtime.indirect import call_at
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import Array, read_only
from numbaknn._runtime.pointers import address_in, peek, stack_cell, view
from numbaknn._simd.contract import PRODUCT, SQUARED_GAP
from numbaknn._simd.vectors import load, store
from numbaknn._simd.widen import LANES

# What the tile's length between two rows' coordinates says about their distance.
NO_BOUND = 0
LOWER_BOUND = 1  # The length is at most `to_length` of the distance.
BOTH_BOUNDS = 2  # Also, of two rows, the one at the greater length is at the greater distance.


class Traits(NamedTuple):
    """What the fast paths may assume about a metric. By default, nothing."""

    bound: int = NO_BOUND
    operation: int = SQUARED_GAP  # The tile operation that gives lengths.
    is_length: bool = False  # The length equals `to_length` of the distance, so matrices use it.
    embeds_linearly: bool = False  # Shifting all the points alike changes no length.
    square_factor: float = 0.0  # If not 0, a squared length is this many times the distance.
    bounding_norm: float = 0.0  # If not 0, the distance is a p-norm, and lengths are this norm.
    has_unit_points: bool = False  # Points are unit or zero, and orthogonal ones are at exactly 1.
    can_be_negative: bool = False
    fraction: int = 0  # If not 0, which fraction of counts a yes-or-no metric is.
    required_width: int = 0  # Or 0 for any.
    domain: int = FINITE
    # If not 0, the columns where both rows are zero can be left out with no change in the bits,
    # provided that the others keep their order within each of this many lanes.
    sparse_lanes: int = 0
    coordinates_per_column: int = 1
    extra_coordinates: int = 0
    cycles_per_pair: float = 100.0  # What a reference distance costs, roughly.
    cycles_per_column: float = 30.0


class Kernels(NamedTuple):
    """The addresses of a metric's kernels. One that is absent has address 0."""

    reference: int
    transform: int
    embedding: int
    across: int


class KernelMetric(NamedTuple):
    """One metric with its parameters. The public `numbaknn.Metric` holds one of these."""

    number: int  # Its row in the table.
    kernels: Kernels
    traits: Traits
    p: float
    parameters: Array  # Read-only float64, in whatever layout the metric's kernels expect.
    function: int  # For a user's metric, the address of a C function (x, y, width) -> float64.
    origin: Array  # Read-only. If not empty, it is taken from each point before the embedding.


NO_PARAMETERS = read_only(np.empty(0))


def kernel_named_after(helper: Any, body: Any) -> Any:
    """A kernel that is built round an `inline` helper, which it keeps as `inlined`."""
    body.__module__, body.__qualname__ = helper.__module__, helper.__qualname__
    made: Any = kernel(body)
    made.inlined = helper
    return made


def reference(distance: Callable[[KernelMetric, Array, Array, int], float]) -> Any:
    """Make a kernel of `distance(metric, x, y, width)`, for points that are padded with zeros."""
    pair = inline(distance)

    def measure(
        metric: KernelMetric, point: int, points: int, count: int, width: int, out: int
    ) -> int:
        ys = view(points, (count, padded(width)), np.float64)
        x, distances = view(point, (padded(width),), np.float64), view(out, (count,), np.float64)
        for slot in range(count):
            distances[slot] = pair(metric, x, ys[slot], width)
        return 0

    return kernel_named_after(pair, measure)


def transform(function: Callable[[KernelMetric, Array, int], None]) -> Any:
    """Make a kernel of `function(metric, row, width)`, which turns a row into a point in place."""
    body = inline(function)

    def apply(metric: KernelMetric, row: int, width: int) -> int:
        body(metric, view(row, (padded(width),), np.float64), width)
        return 0

    return kernel_named_after(body, apply)


def embedding(function: Callable[[KernelMetric, Array, int], float]) -> Any:
    """Make a kernel of `function(metric, point, width)`, which writes coordinates over a point.

    It leaves zeros after the coordinates, and returns a bound on their error, as a length. That
    bound also covers any rounding of the reference distance that is not relative to its value.
    """
    body = inline(function)

    def apply(metric: KernelMetric, point: int, width: int) -> float:
        size = padded(coordinate_count(metric, width))
        return body(metric, view(point, (size,), np.float64), width)

    return kernel_named_after(body, apply)


@formula
def coordinate_count(metric: KernelMetric, width: int) -> int:
    """The width of an embedded row. It is never below the row's own."""
    return metric.traits.coordinates_per_column * width + metric.traits.extra_coordinates


@formula
def keeps_values(metric: KernelMetric) -> bool:
    """Whether a row's coordinates are just its values."""
    return metric.kernels.transform == 0 and metric.kernels.embedding == 0


@formula
def reference_cycles(metric: KernelMetric, width: int) -> float:
    return metric.traits.cycles_per_pair + metric.traits.cycles_per_column * width


@formula
def stretch_for(metric: KernelMetric, width: int) -> float:
    """How many times its distance a length can be, by Hölder's inequality."""
    norm = metric.traits.bounding_norm
    return float(width) ** max(0.0, 1 / norm - 1 / metric.p) if norm else 1.0


@inline
def to_length(metric: KernelMetric, distance: float, unit: float) -> float:
    """A distance as the screens measure it: a length (or a product) of rows scaled by `unit`."""
    if metric.traits.square_factor:
        return math.sqrt(metric.traits.square_factor * distance) * unit
    return distance * unit * unit if metric.traits.operation == PRODUCT else distance * unit


@inline
def read_point(metric: KernelMetric, rows: Rows, row: int, out: Array) -> bool:
    """Read a row as the reference distance takes it. False for a bad value."""
    good = read_row_in(metric.traits.domain, rows, row, out)
    if metric.kernels.transform:
        arguments = address_in(metric), address_in(out), rows.width
        call_at(metric.kernels.transform, np.int64, arguments)
    return good


@inline
def read_coordinates(metric: KernelMetric, rows: Rows, row: int, out: Array) -> float:
    """Read a row as the screens take it. Return the coordinates' error, or NaN for a bad value."""
    good, error = read_point(metric, rows, row, out), 0.0
    if metric.kernels.embedding:
        origin = metric.origin
        for column in range(0, origin.size, LANES):
            store(out, column, load(out, column, LANES) - load(origin, column, LANES))
        arguments = address_in(metric), address_in(out), rows.width
        error = call_at(metric.kernels.embedding, np.float64, arguments)
    return error if good else math.nan


@inline
def reference_distances(metric: KernelMetric, x: Array, ys: Array, width: int, out: Array) -> None:
    """From `x` to each row of `ys`, all from `read_point`. NaN only if a user's metric fails."""
    arguments = address_in(metric), address_in(x), address_in(ys), len(ys), width, address_in(out)
    call_at(metric.kernels.reference, np.int64, arguments)


@inline
def reference_distance(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    cell = stack_cell(0)
    arguments = address_in(metric), address_in(x), address_in(y), 1, width, cell
    call_at(metric.kernels.reference, np.int64, arguments)
    return peek(cell, np.float64)


@inline
def distances_across(metric: KernelMetric, xs: Array, ys: Array, width: int, out: Array) -> bool:
    """Run the kernel that `across` makes. True if it left some cell as NaN."""
    rows = address_in(xs), len(xs), address_in(ys), len(ys), width
    arguments = address_in(metric), *rows, address_in(out), out.strides[0]
    return bool(call_at(metric.kernels.across, np.int64, arguments))
