"""The rows of an index at one moment.

Contents never change. A change makes new ones, which share the segments that it has left alone,
and the index takes them on in one assignment. So a search needs no lock, and sees each change
whole or not at all.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from numbaknn._api.requests import TrainingSet
from numbaknn._index.stored import HeldSegment, merged, sealed, stored
from numbaknn._index.tables import Table, copy_of, frozen, in_kind_of, joined
from numbaknn._index.tail import Tail, tail_for
from numbaknn._index.upkeep import tidied
from numbaknn._metrics.metric import KernelMetric
from numbaknn._rows.container import Container
from numbaknn._rows.dense import describe
from numbaknn._rows.sparse import SparseRows
from numbaknn._rows.values import check_values
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.memory import Array
from numbaknn._runtime.records import Records
from numbaknn._search.prepared import Prepared, unprepared

_NO_SUCH_ROW = "the index has no row {}: it was never added, or is removed already"


class Snapshot(NamedTuple):
    """Contents as searches see them, from Python and from `@njit`."""

    training: TrainingSet  # Its `rows` give only a shape, with one row for each number so far.
    size: int
    owners: Any  # For an index that is built in compiled code, what its segments borrow.


class Format(NamedTuple):
    """What all of an index's rows have in common."""

    metric: KernelMetric
    model: Table  # No rows, of the right kind and width.
    blank: Prepared  # For rows that are not prepared.


def format_for(metric: KernelMetric, rows: Table) -> Format:
    model = copy_of(rows[:0])
    return Format(metric, model, unprepared(metric, describe(model)))


class Contents:
    """Prepared segments, and then the first `filled` rows of the tail."""

    def __init__(
        self,
        form: Format,
        segments: tuple[HeldSegment, ...],
        next_number: int,
        tail: Tail | None = None,
        filled: int = 0,
    ) -> None:
        self.form, self.segments, self.next_number = form, segments, next_number
        self.tail, self.filled = tail, filled
        self.one_query: Any = None  # What `OneQuery` has worked out about them.

    def count(self) -> int:
        """The rows that are present."""
        return self.filled + sum(member.size for member in self.segments)

    @functools.cached_property
    def snapshot(self) -> Snapshot:
        members, segments, position = (*self.segments, self._newest()), [], 0
        for member in members:
            segments.append(member.segment._replace(first_row=position))
            position += len(member.rows)
        shape = _zero_rows(self.form.model, self.next_number)
        training = TrainingSet(shape, self.form.metric, Records(segments, members))
        return Snapshot(training, self.count(), None)

    def _newest(self) -> HeldSegment:
        rows = self.form.model if self.tail is None else frozen(self.tail.rows[: self.filled])
        return stored(rows, self.next_number - self.filled, self.form.blank)

    def members(self) -> list[HeldSegment]:
        """Every segment that has rows, the tail's included."""
        return [*self.segments, self._newest()] if self.filled else [*self.segments]

    def rows(self) -> Table:
        tables = [member.present_rows() for member in self.members()] or [self.form.model]
        return tables[0] if len(tables) == 1 else joined(tables)

    def numbers(self) -> Array:
        runs = (member.present_numbers() for member in self.members())
        return np.concatenate([np.empty(0, np.int64), *runs])

    def appended(self, rows: Any) -> "Contents | None":
        """The contents with more rows in the tail, if they suit it as they are and are good."""
        count = 0 if self.tail is None else self.tail.write(rows, self.filled)
        if count == 0:
            return None
        number, filled = self.next_number + count, self.filled + count
        return Contents(self.form, self.segments, number, self.tail, filled)

    def with_rows(self, rows: Table) -> "Contents":
        """The contents with a table of any kind and type added."""
        form, first = self.form, self.next_number
        if len(rows) == 0:
            return self
        if isinstance(rows, Container) and not isinstance(form.model, Container) and first == 0:
            form = format_for(form.metric, rows)  # An empty array need say no more than the width.
        check_values(describe(rows), "rows", form.metric.traits.domain)
        rows = in_kind_of(form.model, rows)
        if self.tail and isinstance(rows, np.ndarray) and np.can_cast(rows.dtype, self.tail.dtype):
            fits = len(rows) < len(self.tail.rows)
            if fits and (longer := self.appended(rows.astype(self.tail.dtype))):
                return longer
        segments, tail = self._all_sealed(), tail_for(form.metric, rows)
        if tail is None:
            segments.append(sealed(form.metric, copy_of(rows), first))
        filled = 0 if tail is None else len(rows)
        return Contents(
            form, tidied(form.metric, segments, len(rows)), first + len(rows), tail, filled
        )

    def without(self, numbers: Array) -> "Contents":
        """The contents less the rows with some distinct numbers, which are in rising order."""
        keeps_tail = numbers[-1] < self.next_number - self.filled
        segments = [*self.segments] if keeps_tail else self._all_sealed()
        edges = np.searchsorted(numbers, [member.segment.first_number for member in segments])
        starts = [*edges.tolist(), len(numbers)]
        if starts[0]:
            raise InputError(_NO_SUCH_ROW, numbers[0])
        for place, member in enumerate(segments):
            if starts[place] < starts[place + 1]:
                wanted = numbers[starts[place] : starts[place + 1]]
                rows, found = member.find(wanted)
                if not found.all():
                    raise InputError(_NO_SUCH_ROW, wanted[found.argmin()])
                segments[place] = member.without(rows)
        kept = tidied(self.form.metric, segments, len(numbers))
        tail = (self.tail, self.filled) if keeps_tail else (None, 0)
        return Contents(self.form, kept, self.next_number, *tail)

    def compacted(self) -> "Contents":
        """The same rows as one segment."""
        members = self.members()
        if not members or (
            len(members) == 1 and len(members[0].rows) == self.count() - self.filled
        ):
            return self
        return Contents(self.form, (merged(self.form.metric, members),), self.next_number)

    def _all_sealed(self) -> list[HeldSegment]:
        if self.tail is None or self.filled == 0:
            return [*self.segments]
        rows, first = copy_of(self.tail.rows[: self.filled]), self.next_number - self.filled
        return [*self.segments, sealed(self.form.metric, rows, first)]


def contents_of(
    metric: KernelMetric, rows: Table, numbers: Array | int, next_number: int
) -> Contents:
    """Contents of one table, which nothing may change from now on."""
    segments = (sealed(metric, rows, numbers),) if len(rows) else ()
    return Contents(format_for(metric, rows), segments, next_number)


def _zero_rows(model: Any, size: int) -> Any:
    """Rows that tell a search only its shape, and whether it is sparse."""
    shape = size, model.shape[1]
    if isinstance(model, SparseRows):
        return SparseRows(np.empty(0, bool), [], np.zeros(size + 1, np.int32), shape)
    return np.ndarray(shape, bool, b"0", 0, (0, 0))
