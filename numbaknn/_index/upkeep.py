"""Keep an index's segments few, and nearly free of removed rows.

Each change does its own share of this work. It copies at most a fixed amount, or a few times the
rows that it has itself added or removed, so no pause grows with the index.
"""

import numpy as np

from numbaknn._index.stored import HeldSegment, merged, sealed
from numbaknn._index.tables import frozen
from numbaknn._metrics.metric import KernelMetric

MOST_BYTES, MOST_ROWS = 1 << 25, 1 << 18  # What a small change may copy and prepare again.
_ROWS_PER_CHANGE = 16  # What a large one may, for each row that it changes.
_FAN = 4  # About this many segments of one size become one.
_ROWS_PER_REMOVED = 8  # With more removed rows than one in this many, a segment is made again.


def tidied(
    metric: KernelMetric, segments: list[HeldSegment], changed: int
) -> tuple[HeldSegment, ...]:
    """The same present rows in better segments, after `changed` rows have come or gone."""
    segments = [member for member in segments if member.size]
    if not segments:
        return ()
    size = sum(member.rows.nbytes for member in segments)
    fitting = MOST_BYTES * sum(len(member.rows) for member in segments) // max(size, 1)
    allowance = max(1, min(fitting, MOST_ROWS), _ROWS_PER_CHANGE * changed)
    allowance = _drop_removed(metric, segments, allowance)
    _merge_newest(metric, segments, allowance)
    return tuple(segments)


def _is_wasteful(member: HeldSegment) -> bool:
    return (len(member.rows) - member.size) * _ROWS_PER_REMOVED > len(member.rows)


def _drop_removed(metric: KernelMetric, segments: list[HeldSegment], allowance: int) -> int:
    """Make wasteful segments again, in place. Return what is left of the allowance."""
    whole_allowance = allowance
    while wasteful := [place for place, member in enumerate(segments) if _is_wasteful(member)]:
        start = wasteful[0]
        if segments[start].size <= allowance:
            start, stop = _with_neighbours(segments, start, allowance)
            segments[start:stop] = [merged(metric, segments[start:stop])]
            allowance -= segments[start].size
        elif allowance == whole_allowance:
            segments[start : start + 1] = _split_off(metric, segments[start], allowance)
            return 0
        else:
            break
    return allowance


def _with_neighbours(segments: list[HeldSegment], place: int, allowance: int) -> tuple[int, int]:
    """A run about one segment. Taking in neighbours keeps shrinking segments from piling up."""
    start, stop, size = place, place + 1, segments[place].size
    most = min(allowance, _FAN * size)
    while start and size + segments[start - 1].size <= most:
        start, size = start - 1, size + segments[start - 1].size
    while stop < len(segments) and size + segments[stop].size <= most:
        stop, size = stop + 1, size + segments[stop].size
    return start, stop


def _split_off(metric: KernelMetric, member: HeldSegment, count: int) -> list[HeldSegment]:
    """Move the last rows of a segment that is too large to copy at once. Later changes go on."""
    rows, segment = np.flatnonzero(member.segment.present)[-count:], member.segment
    numbers = segment.numbers[rows] if segment.numbers.size else segment.first_number + rows
    return [member.without(rows), sealed(metric, frozen(member.rows[rows]), numbers)]


def _merge_newest(metric: KernelMetric, segments: list[HeldSegment], allowance: int) -> None:
    """Merge the longest run at the end whose first segment is a small share of it."""
    start, size = len(segments), 0
    for place in reversed(range(len(segments))):
        size += segments[place].size
        if size > allowance:
            break
        if _FAN * segments[place].size <= size:
            start = place
    if start < len(segments):
        segments[start:] = [merged(metric, segments[start:])]
