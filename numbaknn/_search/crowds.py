"""Link the rows of large crowds before a search for groups, so that they need not be queries.

A crowd is a group within a sample, and its first row is its anchor. A row is *gathered* if it lies
in the ball round an anchor and is linked to one of that crowd's sampled rows. The balls are more
than the radius apart, so two gathered rows are linked already or are no pair. Only the other rows,
the loose ones, need to search.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._metrics.metric import (
    KernelMetric,
    read_point,
    reference_cycles,
    reference_distance,
    to_length,
)
from numbaknn._rows.equality import mixed
from numbaknn._rows.rows import padded
from numbaknn._runtime.jit import driver, entry_kernel, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, allocate, ceil_div
from numbaknn._runtime.pointers import address_in, atomic_add, refer
from numbaknn._search.collect.collector import cutoff
from numbaknn._search.collect.filters import count_eligible, may_match, passes_mask
from numbaknn._search.collect.links import link, root_of
from numbaknn._search.planner import Demand, ladder_cycles
from numbaknn._search.problem import Problem
from numbaknn._search.report import count_pairs
from numbaknn._search.tree.regions import NOWHERE
from numbaknn._simd.contract import PRODUCT

_ROWS_PER_SAMPLED, _LEAST_SAMPLE = 64, 32
_LEAST_CROWD = 3  # Sampled rows.
_MOST_CROWDS, _FEWEST_TRIES = 256, 8
_CYCLES_PER_ITEM = 2e7  # At worst.
_LINKED_PAIR = 20.0  # The cycles that a screen loses on a close pair which is linked already.
_ROUNDING, _FLOOR, _FARTHEST = 2.0**-20, 2.0**-500, 2.0**500
_END = -1


class _Sample(NamedTuple):
    """One cell for each sampled row. Rows are known by their places here."""

    rows: Array
    points: Array
    parents: Array  # A forest, as in `collect.links`.
    pairs: Array  # How many earlier places are within the radius.
    sizes: Array  # At a root, of its group.
    following: Array  # The next place in the same group, or _END.


class _Crowds(NamedTuple):
    anchors: Array  # Places in the sample, the largest crowd's first.
    spreads: Array  # The length from each to its farthest sampled row.
    balls: Array  # Their radii, as lengths.


class _Linking(NamedTuple):
    problem: Problem
    sample: _Sample


class _Gathering(NamedTuple):
    problem: Problem
    sample: _Sample
    crowds: _Crowds
    tries: int
    step: int
    points: Array  # One for each worker.
    labels: Array
    measured: Array  # In one cell, the distances taken.


@entry_kernel
def _read_sample(whole: Problem, eligible: int, sample: _Sample) -> None:
    """One row at random from each equal stretch of the eligible rows."""
    problem, stretch, row, passed = refer(whole), eligible // sample.rows.size, -1, 0
    for place in range(sample.rows.size):
        wanted = place * stretch + mixed(place + 1) % stretch
        while passed <= wanted:
            row += 1
            passed += passes_mask(problem.filters.mask, row)
        sample.rows[place], sample.parents[place] = row, place
        sample.pairs[place], sample.sizes[place], sample.following[place] = 0, 0, _END
        read_point(problem.metric, problem.train, row, sample.points[place])


@inline
def _is_pair(problem: Problem, row: int, point: Array, sample: _Sample, place: int) -> bool:
    distance = reference_distance(problem.metric, sample.points[place], point, problem.train.width)
    is_near = distance <= cutoff(problem.collector, row)
    return is_near and may_match(problem.filters, row, sample.rows[place])


@kernel
def _link_sample(job: _Linking, item: int, worker: int) -> int:
    sample, pairs = job.sample, 0
    row, point = sample.rows[item], sample.points[item]
    for place in range(item):
        if _is_pair(job.problem, row, point, sample, place):
            link(address_in(sample.parents), item, place)
            pairs += 1
    sample.pairs[item] = pairs
    return 0


@inline
def _has_triangles(metric: KernelMetric) -> bool:
    """Whether its lengths obey the triangle inequality. If not, there can be only one crowd."""
    return metric.traits.is_length and metric.traits.operation != PRODUCT


@inline
def _length(problem: Problem, x: Array, y: Array) -> float:
    distance = reference_distance(problem.metric, x, y, problem.train.width)
    return to_length(problem.metric, distance, 1.0)


@inline
def _reach(problem: Problem) -> float:
    return to_length(problem.metric, cutoff(problem.collector, 0), 1.0)


@inline
def _ball_between(problem: Problem, x: Array, y: Array) -> float:
    """No row within this length of x pairs with one within this length of y."""
    gap = min(_length(problem, x, y), _FARTHEST) * (1 - _ROUNDING) - _FLOOR
    return (gap - _reach(problem)) / 2


@inline
def _list_groups(problem: Problem, sample: _Sample) -> None:
    """Chain each group's places behind its root, which takes their totals, and link their rows."""
    for place in range(sample.rows.size):
        root = root_of(address_in(sample.parents), place)
        sample.sizes[root] += 1
        if root != place:
            sample.following[place], sample.following[root] = sample.following[root], place
            sample.pairs[root] += sample.pairs[place]
            link(problem.collector.tally.counts, sample.rows[root], sample.rows[place])


@inline
def _spread_of(problem: Problem, sample: _Sample, anchor: int) -> float:
    place, spread = sample.following[anchor], 0.0
    while place != _END:
        spread = max(spread, _length(problem, sample.points[anchor], sample.points[place]))
        place = sample.following[place]
    return spread


@inline
def _admit(problem: Problem, sample: _Sample, crowds: _Crowds, count: int, anchor: int) -> bool:
    """Add a crowd, unless its ball and an earlier one's could not both hold their sampled rows."""
    point, spread = sample.points[anchor], _spread_of(problem, sample, anchor)
    for crowd in range(count):
        ball = _ball_between(problem, point, sample.points[crowds.anchors[crowd]])
        if not ball > max(spread, crowds.spreads[crowd]):
            return False
    crowds.anchors[count], crowds.spreads[count] = anchor, spread
    # A row any farther out would pair with no sampled row.
    crowds.balls[count] = spread + _reach(problem) if _has_triangles(problem.metric) else math.inf
    for crowd in range(count):
        ball = _ball_between(problem, point, sample.points[crowds.anchors[crowd]])
        for cell in crowd, count:
            crowds.balls[cell] = min(crowds.balls[cell], ball)
    return True


@entry_kernel
def _choose_crowds(whole: Problem, sample: _Sample, crowds: _Crowds) -> tuple[int, int, int]:
    """Fill in the largest crowds that lie apart. Count them, their sampled rows and their pairs."""
    problem, count, members, pairs = refer(whole), 0, 0, 0
    _list_groups(problem, sample)
    while count < (crowds.anchors.size if _has_triangles(problem.metric) else 1):
        anchor = 0
        for place in range(sample.sizes.size):
            anchor = place if sample.sizes[place] > sample.sizes[anchor] else anchor
        size, sample.sizes[anchor] = sample.sizes[anchor], 0
        if size < _LEAST_CROWD:
            break
        if _admit(problem, sample, crowds, count, anchor):
            count, members, pairs = count + 1, members + size, pairs + sample.pairs[anchor]
    return count, members, pairs


@inline
def _home_of(job: _Gathering, point: Array) -> int:
    """The crowd whose ball holds a point, or else the number of crowds."""
    anchors, balls = job.crowds.anchors, job.crowds.balls
    for crowd in range(anchors.size):
        if _length(job.problem, job.sample.points[anchors[crowd]], point) <= balls[crowd]:
            return crowd
    return anchors.size


@inline
def _gather_row(job: _Gathering, row: int, point: Array) -> int:
    """Link a row to its crowd if it can be, and label it. Count the distances taken."""
    problem, sample, anchors = job.problem, job.sample, job.crowds.anchors
    read_point(problem.metric, problem.train, row, point)
    crowd, parents, tries = _home_of(job, point), problem.collector.tally.counts, 0
    place = anchors[crowd] if crowd < anchors.size else _END
    is_linked = place != _END and root_of(parents, row) == root_of(parents, sample.rows[place])
    while not is_linked and place != _END and tries < job.tries:
        is_linked = _is_pair(problem, row, point, sample, place)
        if is_linked:
            link(parents, row, sample.rows[place])
        place, tries = sample.following[place], tries + 1
    job.labels[row] = 0 if is_linked else NOWHERE
    return tries + min(crowd + 1, anchors.size)


@kernel
def _gather_rows(job: _Gathering, item: int, worker: int) -> int:
    measured = 0
    for row in range(item * job.step, min((item + 1) * job.step, job.labels.size)):
        if passes_mask(job.problem.filters.mask, row):
            measured += _gather_row(job, row, job.points[worker])
    atomic_add(address_in(job.measured), measured)
    return 0


@driver
def _linked_sample(problem: Problem, eligible: int, size: int) -> _Sample:
    width, cells = problem.train.width, allocate((5, size), np.int64)
    points = allocate((size, padded(width)), np.float64)
    sample = _Sample(cells[0], points, cells[1], cells[2], cells[3], cells[4])
    _read_sample(problem, eligible, sample)
    cycles = size * size / 2 * reference_cycles(problem.metric, width)
    run(_link_sample, _Linking(problem, sample), Work(size, threads_for(cycles), cycles, 0), None)
    count_pairs(0, size * (size - 1) // 2)
    return sample


@driver
def _gather(problem: Problem, sample: _Sample, crowds: _Crowds, tries: int) -> Array:
    rows, each = problem.train, reference_cycles(problem.metric, problem.train.width)
    cycles = rows.size * each * (2 + crowds.anchors.size / 2)
    workers = min(threads_for(cycles), sample.rows.size)  # Their points fit, as the sample's did.
    step = 1 + int(_CYCLES_PER_ITEM / (each * (tries + crowds.anchors.size)))
    points = allocate((workers, padded(rows.width)), np.float64)
    labels = np.zeros(rows.size, np.uint8)
    job = _Gathering(problem, sample, crowds, tries, step, points, labels, np.zeros(1, np.int64))
    run(_gather_rows, job, Work(ceil_div(rows.size, step), workers, cycles, 0), None)
    count_pairs(0, job.measured[0])
    return labels


@driver
def gather_crowds(problem: Problem, budget: int) -> Array:
    """NOWHERE for each row that must search all the others. No labels if that would not pay."""
    metric, rows = problem.metric, problem.train
    eligible = count_eligible(problem.filters.mask, rows.size, rows.size)
    fits = budget // (16 * padded(rows.width) + 64)
    size = min(eligible // _ROWS_PER_SAMPLED, int(2 * math.sqrt(eligible)), fits)
    if size < _LEAST_SAMPLE:
        return np.empty(0, np.uint8)
    # To gather a row may cost about as much as its search would.
    searching = ladder_cycles(Demand(metric, rows, rows.size, 0)) / rows.size
    tries = max(_FEWEST_TRIES, int(searching / reference_cycles(metric, rows.width) / 2))
    sample, most = _linked_sample(problem, eligible, size), min(tries, _MOST_CROWDS)
    lengths = allocate((2, most), np.float64)
    room = _Crowds(allocate((most,), np.int64), lengths[0], lengths[1])
    count, members, pairs = _choose_crowds(problem, sample, room)
    # Otherwise each row would search only the later half, but would meet its whole crowd there.
    if searching * (0.5 - members / size) >= _LINKED_PAIR * eligible * pairs / size**2:
        return np.empty(0, np.uint8)
    return _gather(problem, sample, _Crowds(room.anchors[:count], *room[1:]), tries)
