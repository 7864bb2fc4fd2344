"""Streaming the pairs within a radius, in order and in bounded memory however many there are.

A radius search can return any amount, so this one is made of k-nearest searches that start from
the radius as their threshold. A query that fills all k places is asked again with a larger k.
"""

from collections.abc import Iterator

import numpy as np

from numbaknn.batch.comparison import Comparison, naming_bad_values
from numbaknn.batch.ranges import pieces
from numbaknn.batch.readers.dataset import LoadedRows
from numbaknn.batch.running.task import Report
from numbaknn.neighbors import no_neighbors, refine_knn

PAIR = np.dtype([("query", "<i8"), ("neighbor", "<i8"), ("distance", "<f8")])
_FIRST_K = 8
_K_GROWTH = 8
_BYTES_A_PAIR = 128  # the pair, and the copies made while filtering and sorting


def close_pairs(
    comparison: Comparison, radius: float, rows: range, report: Report
) -> Iterator[np.ndarray]:
    """Arrays of `PAIR` for the queries `rows`, in order of query and then of neighbour."""
    queries = comparison.queries.read(rows)
    done, window = 0, len(rows)

    def report_place(queries_swept: float) -> None:
        report((done + queries_swept) / len(rows))

    while done < len(rows):
        sweep = _Pass(comparison, radius, queries.part(range(done, done + window)))
        yield from sweep.pairs(report_place)
        done += sweep.num_queries
        window = 2 * sweep.num_queries if sweep.has_room else sweep.num_queries


class _Pass:
    """One pass over the training rows. It gives up its later queries as their pairs pile up."""

    def __init__(self, comparison: Comparison, radius: float, queries: LoadedRows) -> None:
        self._comparison, self._radius, self._queries = comparison, radius, queries
        self._capacity = comparison.budget.rows_in(comparison.budget.train_block, _BYTES_A_PAIR)
        self._held: list[np.ndarray] = []
        self._num_held = 0
        self.num_queries = len(queries.rows)
        self.has_room = True

    def pairs(self, report: Report) -> Iterator[np.ndarray]:
        """Stream the pairs of the first `num_queries` queries, reporting how many are done."""
        comparison = self._comparison
        rows = comparison.train.rows[self._queries.rows.start if comparison.is_one_set else 0 :]
        for block in comparison.train.blocks(
            rows, min(comparison.train_block_rows, self._capacity)
        ):
            self._collect(block, np.arange(self.num_queries), _FIRST_K)
            if self.num_queries == 1:  # later blocks hold only later neighbours
                yield self._release()
            report(self.num_queries * (block.rows.stop - rows.start) / len(rows))
        yield self._release()

    def _collect(self, block: LoadedRows, places: np.ndarray, k: int) -> None:
        k = min(k, len(block.rows))
        for piece in pieces(range(len(places)), max(self._capacity // k, 1)):
            group = places[piece.start : piece.stop]
            group = group[group < self.num_queries]
            if not len(group):
                return
            distances, indices = self._nearest(block, group, k)
            is_close = indices < block.rows.stop
            may_have_more = is_close[:, -1] & (k < len(block.rows))
            is_close[may_have_more] = False
            self._hold(group, is_close, distances, indices)
            del distances, indices, is_close
            self._collect(block, group[may_have_more], k * _K_GROWTH)

    def _nearest(
        self, block: LoadedRows, places: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        comparison, best = self._comparison, no_neighbors(len(places), k)
        best.distances[:] = self._radius  # a row exactly this far wins by its lower number
        with naming_bad_values(self._queries, block):
            refine_knn(
                best,
                self._queries.values[places],
                block.values,
                block.rows.start,
                comparison.metric,
                p=comparison.p,
                memory=comparison.budget.engine,
            )
        return best

    def _hold(
        self, places: np.ndarray, is_close: np.ndarray, distances: np.ndarray, indices: np.ndarray
    ) -> None:
        numbers = self._queries.rows.start + places
        if self._comparison.is_one_set:
            is_close &= indices > numbers[:, None]
        pairs = np.empty(np.count_nonzero(is_close), PAIR)
        pairs["query"] = numbers.repeat(is_close.sum(axis=1))
        pairs["neighbor"], pairs["distance"] = indices[is_close], distances[is_close]
        self._held.append(pairs)
        self._num_held += len(pairs)
        while self._num_held > self._capacity and self.num_queries > 1:
            self._drop_later_queries()

    def _drop_later_queries(self) -> None:
        self.num_queries = (self.num_queries + 1) // 2
        stop = self._queries.rows.start + self.num_queries
        self._held = [pairs[pairs["query"] < stop] for pairs in self._held]
        self._num_held = sum(map(len, self._held))

    def _release(self) -> np.ndarray:
        pairs = np.concatenate([np.empty(0, PAIR), *self._held])
        self.has_room &= 2 * len(pairs) <= self._capacity
        self._held, self._num_held = [], 0
        return pairs[np.lexsort((pairs["neighbor"], pairs["query"]))]
