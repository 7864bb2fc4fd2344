"""Save a segment's prepared form, and take it back without trusting it.

Rows always get the same plan, so a reader can work out every number and shape of the form by
itself. From the file it takes only what is slow to make and cannot steer a read: the codes and
their terms, and the order of the rows once that is seen to be an order. All else must equal what
the reader has worked out. Otherwise the rows are simply prepared again.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from numbaknn._metrics.metric import KernelMetric
from numbaknn._rows.rows import DENSE, Rows
from numbaknn._runtime.cache import fingerprint
from numbaknn._runtime.memory import Array, round_up
from numbaknn._search.collect.filters import NO_LABELS
from numbaknn._search.prepared import Prepared, plan_for, prepare, unprepared
from numbaknn._search.screen.chunk import PADDING, Chunk, empty_chunk
from numbaknn._search.screen.eligible import eligible_lanes
from numbaknn._search.strategies import SCAN
from numbaknn._search.tree.boxes import with_boxes
from numbaknn._simd.contract import SINGLES
from numbaknn._simd.targets import PANEL, TARGET
from numbaknn._simd.tile import holds_codes

_TAKEN = "order", "panels", "terms"  # The fields of a chunk whose values come from the file.
_REMADE = "metric", "boxes"  # A metric holds addresses, and boxes steer the walk of a tree.


class _Mismatch(Exception):
    """The stored form is not the one that this process would make."""


def layout() -> str:
    """What a prepared form depends on, besides its rows."""
    return f"{TARGET.name} {fingerprint()}"


def saved_form(value: Any, put: Callable[[Array], Any]) -> Any:
    """A chunk, or any part of one, as JSON's types."""
    if isinstance(value, tuple):
        fields = value._asdict().items()  # type: ignore[attr-defined]
        return {name: saved_form(field, put) for name, field in fields if name not in _REMADE}
    return put(value) if isinstance(value, np.ndarray) else np.asarray(value).item()


def restored(
    metric: KernelMetric, train: Rows, saved: Any, read: Callable[[Any], Array]
) -> Prepared:
    """The prepared form of some rows, from `saved_form` of their chunk if that will do."""
    if saved is not None and train.storage == DENSE:
        strategy, encoding = plan_for(metric, train)
        if strategy != SCAN:
            order = np.empty(round_up(train.size, PANEL), np.int32)
            try:
                chunk = _filled(empty_chunk(strategy, encoding, 0, order), saved, read, False)
            except _Mismatch:
                return prepare(metric, train)
            if _is_order(chunk.order, train.size) and _has_sound_floats(chunk):
                chunk = with_boxes(chunk) if strategy.walks_tree else chunk
                eligible = eligible_lanes(chunk.order, NO_LABELS)
                return unprepared(metric, train)._replace(chunk=chunk, eligible=eligible)
    return prepare(metric, train)


def _filled(outline: Any, saved: Any, read: Callable[[Any], Array], is_taken: bool) -> Any:
    if isinstance(outline, tuple):
        fields = outline._asdict()  # type: ignore[attr-defined]
        for name in fields.keys() - _REMADE:
            if name not in saved:
                raise _Mismatch
            fields[name] = _filled(fields[name], saved[name], read, is_taken or name in _TAKEN)
        return type(outline)(**fields)
    if not isinstance(outline, np.ndarray):
        if outline != saved:
            raise _Mismatch
        return outline
    array = read(saved)
    is_alike = (array.dtype, array.shape) == (outline.dtype, outline.shape)
    if not (is_alike and (is_taken or np.array_equal(array, outline))):
        raise _Mismatch
    return array if is_taken else outline


def _is_order(order: Array, size: int) -> bool:
    """Whether the lanes hold each row once, and otherwise padding."""
    if not PADDING <= order.min() <= order.max() < size:
        return False
    is_seen = np.zeros(size + 1, bool)
    is_seen[order] = True
    return bool(is_seen[:size].all() and np.count_nonzero(order != PADDING) == size)


def _has_sound_floats(chunk: Chunk) -> bool:
    """A NaN could lead a walk astray. The only infinity is the margin of an unbounded row."""
    (scale, square, margin), word = chunk.terms, chunk.encoding.tile.word
    floats = [scale, square]
    if not holds_codes(word):
        floats.append(chunk.panels.view(np.float32 if word == SINGLES else np.float64))
    ends = [end for array in floats for end in (array.min(), array.max())]
    return bool(np.isfinite(ends).all() and margin.min() >= 0)
