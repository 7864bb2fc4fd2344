"""One segment of an index, with the rows that it owns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from numbaknn._index.tables import Table, frozen, joined
from numbaknn._metrics.metric import KernelMetric
from numbaknn._rows.dense import describe
from numbaknn._runtime.memory import Array
from numbaknn._search.prepared import Prepared, prepare, without_lanes
from numbaknn._search.segments import Segment, number_of, whole_segment


class HeldSegment(NamedTuple):
    """A segment and its rows. Neither ever changes, so a search that holds them is safe."""

    rows: Table
    segment: Segment  # Its `first_row` is set for each snapshot.
    size: int  # The rows that are present.
    lanes: Array | None = None  # Each row's lane, which the first removal works out.

    def present_rows(self) -> Table:
        present = self.segment.present
        return frozen(self.rows[present]) if present.size else self.rows

    def present_numbers(self) -> Array:
        numbers, first, present = (
            self.segment.numbers,
            self.segment.first_number,
            self.segment.present,
        )
        if numbers.size == 0:
            numbers = np.arange(first, first + len(self.rows))
        return numbers[present] if present.size else numbers

    def stop_number(self) -> int:
        """One more than the number of the last row."""
        return int(number_of(self.segment, len(self.rows) - 1)) + 1

    def find(self, numbers: Array) -> tuple[Array, Array]:
        """The rows that have some numbers, none below the first, and which of them are present."""
        segment, last = self.segment, len(self.rows) - 1
        if segment.numbers.size:
            rows = np.minimum(np.searchsorted(segment.numbers, numbers), last)
            found = segment.numbers[rows] == numbers
        else:
            rows = np.minimum(numbers - segment.first_number, last)
            found = rows + segment.first_number == numbers
        return rows, found & segment.present[rows] if segment.present.size else found

    def without(self, rows: Array) -> "HeldSegment":
        """The same segment, with some distinct rows that were present marked as removed."""
        segment, prepared = self.segment, self.segment.prepared
        present = segment.present.copy() if segment.present.size else np.ones(len(self.rows), bool)
        present[rows] = False
        lanes = self.lanes
        if prepared.chunk.order.size:
            lanes = _lanes_of(prepared.chunk.order) if lanes is None else lanes
            prepared = without_lanes(prepared, lanes[rows])
        segment = segment._replace(prepared=prepared, present=present)
        return HeldSegment(self.rows, segment, self.size - len(rows), lanes)


def _lanes_of(order: Array) -> Array:
    lanes = np.empty(order.size + 1, np.int32)  # Padding writes to the last cell.
    lanes[order] = np.arange(order.size, dtype=np.int32)
    return lanes


def stored(rows: Table, numbers: Array | int, prepared: Prepared) -> HeldSegment:
    """`numbers` are those of all the rows, or the first if they count up from it."""
    first = numbers if isinstance(numbers, int) else int(numbers[0])
    segment = whole_segment(describe(rows), prepared, first)
    if not isinstance(numbers, int) and numbers[-1] != first + len(rows) - 1:
        segment = segment._replace(numbers=numbers)
    return HeldSegment(rows, segment, len(rows))


def sealed(metric: KernelMetric, rows: Table, numbers: Array | int) -> HeldSegment:
    """Prepare one or more rows, which nothing may change from now on."""
    return stored(rows, numbers, prepare(metric, describe(rows)))


def merged(metric: KernelMetric, run: Sequence[HeldSegment]) -> HeldSegment:
    """One new segment of the present rows of some consecutive ones."""
    tables = [member.present_rows() for member in run]
    rows = joined(tables) if len(run) > 1 else tables[0]
    return sealed(metric, rows, np.concatenate([member.present_numbers() for member in run]))
