"""Counting the true neighbours in a result, fairly to ties.

Where several rows are as far as the k-th neighbour, any of them may fill the last places. They
earn nothing in place of a nearer row.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import numbaknn
from numbaknn.batch.comparison import Comparison
from numbaknn.batch.errors import BatchError
from numbaknn.batch.readers.results import Result


class _Lists(NamedTuple):
    """The neighbours that the two files list for some queries."""

    rows: range
    found: np.ndarray
    true: np.ndarray


class Scorer:
    """Compares a result with the exact one. With a `comparison` it measures distances itself."""

    def __init__(self, found: Result, truth: Result, k: int, comparison: Comparison | None) -> None:
        self._found, self._truth, self._k, self._comparison = found, truth, k, comparison
        self.bytes_a_query = 64 * (found.indices.width + truth.indices.width)
        if comparison:
            self.bytes_a_query += 2 * k * comparison.train.row_bytes + comparison.queries.row_bytes
            if len(comparison.queries) != truth.indices.num_rows:
                raise BatchError(f"{comparison.queries.path}: is not the results' set of queries")

    def count_hits(self, rows: range) -> int:
        """How many of these queries' true neighbours the result lists."""
        k = self._k
        lists = _Lists(rows, self._found.indices.read(rows), self._truth.indices.read(rows))
        differs = (np.sort(lists.found[:, :k]) != np.sort(lists.true[:, :k])).any(axis=1)
        places = np.flatnonzero(differs)
        hits = k * (len(rows) - len(places))
        find_ties = self._measured_ties if self._comparison else self._stored_ties
        for place, ties in zip(places, find_ties(lists, places), strict=True):
            found = {row for row in lists.found[place, :k].tolist() if row >= 0}  # -1 is padding
            tied = {int(lists.true[place, k - 1]), *ties.tolist()}
            nearer = set(lists.true[place, :k].tolist()) - tied
            hits += len(found & nearer) + min(len(found & tied), k - len(nearer))
        return hits

    def _stored_ties(self, lists: _Lists, places: np.ndarray) -> Iterator[np.ndarray]:
        """For each query, the rows that the exact file puts as far as its k-th neighbour.

        The result's own distances prove nothing, since they may belong to other rows.
        """
        stored = self._truth.distances
        distances = np.full(lists.true.shape, np.nan) if stored is None else stored.read(lists.rows)
        for place in places:
            yield lists.true[place, distances[place] == distances[place, self._k - 1]]

    def _measured_ties(self, lists: _Lists, places: np.ndarray) -> Iterator[np.ndarray]:
        """For each query, the listed rows that are as far as the farthest true neighbour.

        A row that the exact file left out counts too if it is nearer, as it can be when that
        file was made in float32.
        """
        comparison, k = self._comparison, self._k
        assert comparison is not None
        listed = np.hstack([lists.true[places, :k], lists.found[places, :k]]).astype(np.int64)
        if listed[:, :k].min(initial=0) < 0 or listed.max(initial=0) >= len(comparison.train):
            raise BatchError(
                f"{comparison.train.path}: lacks some of the rows that the results list"
            )
        wanted = np.unique(listed[listed >= 0])
        vectors, queries = (
            comparison.train.take(wanted),
            comparison.queries.take(lists.rows.start + places),
        )
        for query, both in zip(queries, listed, strict=True):
            rows = np.unique(both[both >= 0])
            candidates = vectors[np.searchsorted(wanted, rows)]
            distances, order = numbaknn.knn(
                query, candidates, len(rows), comparison.metric, p=comparison.p
            )
            is_true = np.isin(rows[order], both[:k])
            limit = distances[is_true].max()
            yield rows[order][(distances == limit) | (~is_true & (distances < limit))]
