"""Training rows as a list of immutable segments, each prepared by itself.

A row has a number, which users see, and a position: its place among the rows of all the segments,
removed ones included. Both rise together, so a search can work on positions and break ties as
numbers would. Only its result is renumbered.

The last segment of a list is never prepared, and may be empty.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from numbaknn._metrics.metric import KernelMetric, read_point, reference_distance
from numbaknn._rows.rows import SPARSE, Rows, padded
from numbaknn._runtime.jit import driver, entry_kernel, formula, inline, kernel
from numbaknn._runtime.memory import Array, address_of, allocate, ceil_div
from numbaknn._runtime.pointers import refer
from numbaknn._runtime.records import refer_to
from numbaknn._search.collect.collector import NO_ROW
from numbaknn._search.collect.filters import (
    NO_LABELS,
    Filters,
    RowLabels,
    labels_from,
    passes_mask,
    read_label,
)
from numbaknn._search.prepared import Prepared

Segments = Any  # `Records` of segments, or a tuple of one for rows that are in no index.


class Segment(NamedTuple):
    """A run of training rows."""

    train: Rows
    prepared: Any  # A `Prepared` in which no removed row is eligible, or None outside an index.
    first_row: int  # The position of its row 0.
    first_number: int
    numbers: Array  # Of each row, or empty if they count up from the first.
    present: Array  # False for each removed row, or empty if there is none.


@driver
def whole_segment(train: Rows, prepared: Prepared | None, first: int) -> Segment:
    """A segment with no gaps, whose numbers are its positions."""
    return Segment(train, prepared, first, first, np.empty(0, np.int64), np.empty(0, np.bool_))


@formula
def number_of(segment: Segment, row: int) -> int:
    return segment.numbers[row] if segment.numbers.size else segment.first_number + row


@inline
def is_eligible(segment: Segment, mask: RowLabels, row: int) -> bool:
    """Whether a row is present, and allowed by a mask that has a value for each number."""
    is_present = segment.present.size == 0 or segment.present[row]
    return bool(is_present & passes_mask(mask, number_of(segment, row)))


@entry_kernel
def _gather_filters(gaps: Segment, filters: Filters, mask: Array, groups: Array) -> None:
    segment = refer(gaps)
    for row in range(mask.size):
        mask[row] = is_eligible(segment, filters.mask, row)
    for row in range(groups.size):
        groups[row] = read_label(filters.train_groups, number_of(segment, row))


@driver
def _labels_in(labels: RowLabels, segment: Segment, gathered: Array) -> RowLabels:
    if gathered.size:
        return RowLabels(address_of(gathered), gathered.itemsize, gathered.itemsize)
    return labels_from(labels, segment.first_number) if labels.address else NO_LABELS


@driver
def filters_within(filters: Filters, segment: Segment) -> tuple[Filters, tuple[Array, Array]]:
    """Filters by number as filters by a segment's rows, and the arrays that must outlive them."""
    has_gaps, has_removals = segment.numbers.size > 0, segment.present.size > 0
    gathers_mask = filters.mask.address != 0 and (has_gaps or has_removals)
    gathers_groups = filters.groups.address != 0 and has_gaps
    mask = allocate((segment.train.size,), np.bool_) if gathers_mask else segment.present
    groups = allocate((segment.train.size * gathers_groups,), np.int64)
    if gathers_mask or gathers_groups:
        _gather_filters(segment, filters, mask[: mask.size * gathers_mask], groups)
    own_mask = _labels_in(filters.mask, segment, mask)
    own_groups = _labels_in(filters.train_groups, segment, groups)
    return Filters(own_mask, filters.groups, own_groups, filters.own_row), (mask, groups)


@entry_kernel
def renumber(segments: Segments, indices: Array) -> None:
    """Turn positions into numbers. Placeholders stay."""
    for cell in range(indices.size):
        position, low, count = indices[cell], 0, len(segments)
        while count > 1:
            middle = low + count // 2
            low = middle if refer_to(segments, middle).first_row <= position else low
            count = ceil_div(count, 2)
        if position != NO_ROW:
            segment = refer_to(segments, low)
            indices[cell] = number_of(segment, position - segment.first_row)


@driver
def needs_renumbering(segments: Segments) -> bool:
    for place in range(len(segments)):
        segment = segments[place]
        if segment.numbers.size or segment.first_row != segment.first_number:
            return True
    return False


@kernel
def home_segment(segments: Segments, metric: KernelMetric, point: Array, other: Array) -> int:
    """The segment with a sample row nearest to a point.

    A search starts there. If the rows have drifted, a segment far from the query cannot tell its
    own rows apart, but is ruled out whole by a cutoff from a near one.
    """
    home, nearest = 0, math.inf
    for place in range(len(segments)):
        train = refer_to(segments, place).train
        if train.size:
            read_point(metric, train, train.size // 2, other)
            distance = reference_distance(metric, point, other, train.width)
            home, nearest = (place, distance) if distance < nearest else (home, nearest)
    return home


@entry_kernel
def _home_of_first(segments: Segments, whole: KernelMetric, queries: Rows, points: Array) -> int:
    metric = refer(whole)
    read_point(metric, refer(queries), 0, points[0])
    return home_segment(segments, metric, points[0], points[1])


@driver
def home_of_queries(segments: Segments, metric: KernelMetric, queries: Rows) -> int:
    """The home segment of the first query."""
    if len(segments) == 1 or queries.size == 0 or segments[0].train.storage == SPARSE:
        return 0
    if len(segments) == 2 and segments[1].train.size == 0:
        return 0
    points = allocate((2, padded(queries.width)), np.float64)
    return _home_of_first(segments, metric, queries, points)
