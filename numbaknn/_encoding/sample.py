"""Look at a few rows to choose a centre, a unit and a method.

These statistics affect only speed: every bound holds whatever they are. The rows that are read
depend on nothing but their number, so the same input always gets the same plan.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import KernelMetric, coordinate_count, read_coordinates
from numbaknn._metrics.origin import with_origin_among
from numbaknn._metrics.sums import sum_of_products
from numbaknn._rows.rows import Rows, padded
from numbaknn._runtime.jit import driver, formula, inline, kernel
from numbaknn._runtime.launch import run_once
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import absolute, larger, largest, load, smaller, splat, store
from numbaknn._simd.widen import LANES

_GROUPS, _GROUP_SIZE = 5, 16
_LARGEST_EXPONENT = 300  # Keeps the reference distance's own overflow and underflow out of reach.
STATS_ROWS = _GROUPS + 1  # Its memory, in rows of float64.


class SampleStats(NamedTuple):
    """What a sample says about the rows, once they are centred."""

    metric: KernelMetric  # With the origin from which `centre` is measured.
    centre: Array
    unit: float  # A power of two that brings a typical row near 1.
    reach: float  # A typical row's largest magnitude, in those units.
    effective_width: float  # About how many directions hold the variance.
    closest: float  # The least |x - y|^2 / (|x|^2 + |y|^2) among some pairs.
    has_orthogonal_pairs: bool
    crest: float  # A typical row's largest magnitude, over the root of its mean square.


class _Job(NamedTuple):
    metric: KernelMetric
    rows: Rows
    centred: int
    centre: Array
    buffers: Array
    findings: Array


@formula
def sample_row(number: int, size: int) -> int:
    """A fixed, patternless sequence of rows."""
    mixed = (number + 1) * 0x9E3779B1 & 0x7FFFFFFF
    mixed = (mixed ^ mixed >> 15) * 0x2C1B3C6D & 0x7FFFFFFF
    return int((mixed ^ mixed >> 12) / 2**31 * size)


@inline
def _find_centre(job: _Job) -> None:
    """The median of five means, which an outlier cannot drag away."""
    means, point = job.buffers, job.centre
    for number in range(_GROUPS * _GROUP_SIZE):
        read_coordinates(job.metric, job.rows, sample_row(number, job.rows.size), point)
        for column in range(0, point.size, LANES):
            cell = number % _GROUPS, column
            store(means, cell, load(means, cell, LANES) + load(point, column, LANES) / _GROUP_SIZE)
    for column in range(0, point.size, LANES):
        a, b = load(means, (0, column), LANES), load(means, (1, column), LANES)
        c, d = load(means, (2, column), LANES), load(means, (3, column), LANES)
        low, high = larger(smaller(a, b), smaller(c, d)), smaller(larger(a, b), larger(c, d))
        last = load(means, (4, column), LANES)
        store(point, column, larger(smaller(low, high), smaller(larger(low, high), last)))


@inline
def _read_centred(job: _Job, number: int, point: Array) -> float:
    """Read a sample row, and return its largest magnitude."""
    read_coordinates(job.metric, job.rows, sample_row(number, job.rows.size), point)
    top = splat(0.0, LANES)
    for column in range(0, point.size, LANES):
        values = load(point, column, LANES) - load(job.centre, column, LANES)
        store(point, column, values)
        top = larger(absolute(values), top)
    return largest(top)


@kernel
def _gather_stats(job: _Job, item: int, worker: int) -> int:
    if job.centred:
        _find_centre(job)
    exponents = cosines = pairs = last_square = 0.0
    closest = 1.0
    for number in range(_GROUPS * _GROUP_SIZE):
        point, last = job.buffers[number % 2], job.buffers[1 - number % 2]
        top = _read_centred(job, number, point)
        square = sum_of_products(point, point, 1.0)
        if 0 < square < math.inf and 0 < last_square < math.inf:
            product = sum_of_products(point, last, 1.0)
            exponents += math.log2(top)
            cosines += product / square * product / last_square
            pairs += 1
            job.findings[4] += top * top / square
            job.findings[3] += product == 0
            if sample_row(number, job.rows.size) != sample_row(number - 1, job.rows.size):
                closest = min(closest, 1 - 2 * product / (square + last_square))
        last_square = square
    job.findings[0] = max(-_LARGEST_EXPONENT, min(exponents / max(pairs, 1.0), _LARGEST_EXPONENT))
    job.findings[1] = min(
        coordinate_count(job.metric, job.rows.width), (pairs + 1e-9) / (cosines + 1e-9)
    )
    job.findings[2] = closest
    job.findings[4] = math.sqrt(job.findings[4] / max(pairs, 1.0) * job.rows.width)
    return 0


@driver
def sample_stats(metric: KernelMetric, rows: Rows, centred: bool) -> SampleStats:
    """Describe the rows as seen from their centre, or from the origin."""
    metric = with_origin_among(metric, rows)
    width = padded(coordinate_count(metric, rows.width))
    centre, findings = np.zeros(width), np.zeros(5)
    run_once(
        _gather_stats,
        _Job(metric, rows, int(centred), centre, np.zeros((_GROUPS, width)), findings),
    )
    exponent = int(findings[0])
    unit, reach = math.ldexp(1.0, -exponent), 2.0 ** (findings[0] - exponent)
    return SampleStats(
        metric, centre, unit, reach, findings[1], findings[2], bool(findings[3]), findings[4]
    )
