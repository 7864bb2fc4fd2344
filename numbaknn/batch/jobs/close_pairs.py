"""Streaming the pairs within a radius, in order and in bounded memory however many there are.

One pass over the training rows serves as many queries as have room for their pairs. A pass that
runs out of room is given up, and what it found tells how many queries to take instead.
"""

from collections.abc import Generator, Iterator
from contextlib import closing

import numpy as np

from numbaknn._api.arrays import as_array
from numbaknn._api.metrics import as_metric
from numbaknn._api.radii import as_radii
from numbaknn._api.requests import Options, TrainingSet, open_request
from numbaknn._runtime.memory import keep_alive
from numbaknn._search.collect.filters import NOT_AMONG_ROWS
from numbaknn._search.radius import within_up_to
from numbaknn.batch.comparison import Comparison, naming_bad_values
from numbaknn.batch.readers.dataset import LoadedRows
from numbaknn.batch.running.task import Report

PAIR = np.dtype([("query", "<i8"), ("neighbor", "<i8"), ("distance", "<f8")])
_BYTES_A_PAIR = 64  # the pair, and the copies made while sorting
_PLANNED_SHARE = 0.7  # of the room, since the next queries may have more pairs than the last
_MOST_GROWTH = 4
NARROW = 4  # rows of up to this width are searched by cells or a tree, in nearly linear time
BYTES_A_QUERY = 48  # its counts and offsets
_BYTES_TO_BIN, _BYTES_FOR_A_TREE = 192, 128  # a row; with less the engine takes a block in parts


class _NoRoom(Exception):
    """A pass has found too many pairs. It would have found about `expected` in all."""

    def __init__(self, expected: float) -> None:
        self.expected = expected


def close_pairs(
    comparison: Comparison, radius: float, rows: range, report: Report
) -> Iterator[np.ndarray]:
    """Arrays of `PAIR` for the queries `rows`, in order of query and then of neighbour."""
    budget, loaded = comparison.budget, comparison.queries.read(rows)
    room, done, size = budget.rows_in(budget.train_block, _BYTES_A_PAIR), 0, len(rows)

    def report_pass(fraction: float) -> None:
        report((done + fraction * size) / len(rows))

    while size := min(size, len(rows) - done):
        queries, count = loaded.part(range(done, done + size)), 0.0
        found = _one_pass(comparison, radius, queries, room, report_pass)
        try:
            for pairs in found if size == 1 else [_in_order(list(found))]:
                count += len(pairs)
                yield pairs
            done += size
        except _NoRoom as error:
            count = error.expected
        size = max(1, int(size * min(_PLANNED_SHARE * room / (count + 1), _MOST_GROWTH)))


def block_rows(comparison: Comparison) -> int:
    """How many training rows to search at a time."""
    per_row = _BYTES_TO_BIN if comparison.queries.width <= NARROW else _BYTES_FOR_A_TREE
    return min(comparison.train_block_rows, _engine_bytes(comparison) // per_row + 1)


def _engine_bytes(comparison: Comparison) -> int:
    """Narrow rows come in equal blocks that leave most of their shares to the engine."""
    budget, queries, train = comparison.budget, comparison.queries, comparison.train
    if queries.width > NARROW:
        return budget.engine
    held = queries.row_bytes + BYTES_A_QUERY + 2 * train.row_bytes
    shares = budget.engine + budget.queries + 2 * budget.train_block
    return shares * _BYTES_TO_BIN // (_BYTES_TO_BIN + held)


def _one_pass(
    comparison: Comparison, radius: float, queries: LoadedRows, room: int, report: Report
) -> Iterator[np.ndarray]:
    """The pairs with each block of training rows in turn.

    One query alone may have any number, since they come in order and so need not be held.
    """
    is_alone, count = len(queries.rows) == 1, 0
    first = queries.rows.start if comparison.is_one_set else 0
    size = min(block_rows(comparison), room) if is_alone else block_rows(comparison)
    with closing(_blocks(comparison, queries, size)) as blocks:
        for block in blocks:
            pairs, num_found = _pairs_with(comparison, radius, queries, block, room - count)
            count += 0 if is_alone else num_found
            fraction = (block.rows.stop - first) / (len(comparison.train) - first)
            if pairs is None:
                raise _NoRoom(count / fraction)
            report(fraction)
            yield pairs


def _blocks(
    comparison: Comparison, queries: LoadedRows, size: int
) -> Generator[LoadedRows, None, None]:
    """Within one set, these are the queries themselves and then the rows after them."""
    rows = comparison.train.rows
    if comparison.is_one_set:
        yield queries
        rows = rows[queries.rows.stop :]
    yield from comparison.train.blocks(rows, size)


def _pairs_with(
    comparison: Comparison, radius: float, queries: LoadedRows, block: LoadedRows, most: int
) -> tuple[np.ndarray | None, int]:
    """The pairs with one block, or None if they are more than `most`, and their number."""
    metric, is_same = as_metric(comparison.metric, comparison.p), block is queries
    X = as_array(queries.values, "X")
    options = Options(None, None, None, _engine_bytes(comparison), False)
    training = TrainingSet(X if is_same else as_array(block.values, "X_train"), metric, None)
    with naming_bad_values(comparison, queries, block):
        request, arrays = open_request(X, training, options, 0 if is_same else NOT_AMONG_ROWS)
        found, indptr = within_up_to(request, as_radii(radius, metric, 1), is_same, most)
        keep_alive(arrays)
    if found is None:
        return None, int(indptr[-1])
    pairs = np.empty(len(found.indices), PAIR)
    pairs["query"] = np.arange(queries.rows.start, queries.rows.stop).repeat(np.diff(indptr))
    pairs["neighbor"], pairs["distance"] = block.rows.start + found.indices, found.distances
    return pairs, len(pairs)


def _in_order(parts: list[np.ndarray]) -> np.ndarray:
    """Join the pairs with successive blocks, each of which are in order already."""
    if len(parts) == 1:
        return parts[0]
    pairs = np.concatenate(parts)
    parts.clear()
    return pairs.take(np.argsort(pairs["query"], kind="stable"))
