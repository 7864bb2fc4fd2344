"""Streaming the pairs within a radius, in order and in bounded memory however many there are.

A first pass over the training rows counts each query's pairs. The queries that have any are then
searched in groups whose pairs fit in memory, with one more pass for each group.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from numbaknn.batch.comparison import Comparison, naming_bad_values
from numbaknn.batch.running.task import Report
from numbaknn.neighbors import radius_counts, radius_neighbors

PAIR = np.dtype([("query", "<i8"), ("neighbor", "<i8"), ("distance", "<f8")])
_BYTES_A_PAIR = 128  # the pair, and the copies made while filtering and sorting


def close_pairs(
    comparison: Comparison, radius: float, rows: range, report: Report
) -> Iterator[np.ndarray]:
    """Arrays of `PAIR` for the queries `rows`, in order of query and then of neighbour."""
    budget, queries = comparison.budget, comparison.queries.read(rows)
    capacity = budget.rows_in(budget.train_block, _BYTES_A_PAIR)
    train = comparison.train.rows[rows.start if comparison.is_one_set else 0 :]

    def each_block(search: Callable[..., Any], numbers: np.ndarray) -> Iterator[tuple[range, Any]]:
        X = queries.values if len(numbers) == len(rows) else queries.values[numbers - rows.start]
        for block in comparison.train.blocks(train, min(comparison.train_block_rows, capacity)):
            options: dict[str, Any] = {"p": comparison.p, "memory": budget.engine}
            if comparison.is_one_set and block.rows.start < rows.stop:  # no row pairs with itself
                own_numbers = np.arange(block.rows.start, block.rows.stop)
                options |= {"groups": numbers, "train_groups": own_numbers}
            with naming_bad_values(comparison, queries, block):
                found = search(X, block.values, radius, comparison.metric, **options)
            yield block.rows, found

    counts = np.zeros(len(rows), np.int64)
    for block, found in each_block(radius_counts, np.arange(rows.start, rows.stop)):
        counts += found
        report((block.stop - train.start) / len(train) / 2)
    for places in _groups(counts, capacity):
        numbers, held = rows.start + places, []
        for block, (distances, indices, indptr) in each_block(radius_neighbors, numbers):
            pairs = np.empty(len(indices), PAIR)
            pairs["query"], pairs["distance"] = numbers.repeat(np.diff(indptr)), distances
            pairs["neighbor"] = block.start + indices
            held.append(
                pairs[pairs["neighbor"] > pairs["query"]] if comparison.is_one_set else pairs
            )
            # One query alone may have too many pairs to hold, but its blocks come in order.
            if len(numbers) == 1 or block.stop == train.stop:
                pairs, held = np.concatenate(held), []
                yield pairs[np.lexsort((pairs["neighbor"], pairs["query"]))]
        report(0.5 + int(places[-1]) / len(rows) / 2)


def _groups(counts: np.ndarray, capacity: int) -> Iterator[np.ndarray]:
    """The places of the queries with pairs, in runs of one query or at most `capacity` pairs."""
    places = np.flatnonzero(counts)
    totals, start = np.concatenate([[0], counts[places].cumsum()]), 0
    while start < len(places):
        stop = max(int(np.searchsorted(totals, totals[start] + capacity, "right")) - 1, start + 1)
        yield places[start:stop]
        start = stop
