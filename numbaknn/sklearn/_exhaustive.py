"""Search among distances that no kernel computes: precomputed ones, or a Python function's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.neighbors._base import _check_precomputed

from numbaknn._api.arrays import ArrayLike
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.memory import DEFAULT_MEMORY, Array
from numbaknn.results import Neighbors, RadiusNeighbors

_BYTES_PER_PAIR = 64  # If every pair of a block is kept and sorted.

# Takes a block of distances and the queries that it is for. Gives each one's greatest of interest.
_Cutoffs = Callable[[Array, slice], Array]


def checked_distances(X: ArrayLike) -> Any:
    """A precomputed array, or a CSR graph whose rows are sorted by distance."""
    distances = _check_precomputed(X)
    if issparse(distances):
        distances.check_format()  # Its indices will be used as row numbers.
    return distances


class ExhaustiveSearch(NamedTuple):
    """Stands in for an `Index`. With `skips_own_row`, query i does not find training row i."""

    rows: Any
    metric: Any
    parameters: dict[str, Any]
    n_jobs: int | None

    def check(self) -> None:
        """Refuse now what the first search would refuse."""
        if self.metric != "precomputed":
            self._distances(self.rows[:1], self.rows[:1])
        elif self.rows.shape[0] != self.rows.shape[1]:
            raise InputError("Precomputed matrix must be square, not {} x {}", *self.rows.shape)

    def knn(self, queries: Any, k: int, skips_own_row: bool) -> Neighbors:
        needed = k + skips_own_row
        if self._is_graph(queries) and (fewest := np.diff(queries.indptr).min()) < needed:
            message = (
                "{} neighbors per samples are required, but some samples have only {} in the "
                "precomputed graph; lower n_neighbors, or build the graph with more"
            )
            raise InputError(message, needed, fewest)

        def cutoffs(block: Array, _: slice) -> Array:
            return np.partition(block, needed - 1)[:, needed - 1]

        distances, indices, indptr = self._candidates(queries, cutoffs, skips_own_row, needed)
        first = indptr[:-1, None] + np.arange(k)
        return Neighbors(distances[first], indices[first])

    def radius_neighbors(self, queries: Any, radius: Any, skips_own_row: bool) -> RadiusNeighbors:
        size = queries.shape[0]
        if np.shape(radius) not in ((), (size,)) or not np.all(np.asarray(radius) >= 0):
            raise InputError("radius must be a number of at least 0, or one for each row of X")
        radii = np.broadcast_to(radius, size)
        found = self._candidates(queries, lambda _, part: radii[part], skips_own_row, None)
        return _keeping(found, found.distances <= radii.repeat(np.diff(found.indptr)))

    def _is_graph(self, queries: Any) -> bool:
        return self.metric == "precomputed" and issparse(queries)

    def _candidates(
        self, queries: Any, cutoffs: _Cutoffs, skips_own_row: bool, most: int | None
    ) -> RadiusNeighbors:
        """All that a graph stores, or else the first `most` rows within each query's cutoff."""
        if self._is_graph(queries):
            stored = slice(queries.nnz)
            distances, indices = queries.data[stored], queries.indices[stored]
            found = RadiusNeighbors(
                np.asarray(distances, float), indices.astype(int), queries.indptr
            )
        else:
            step = max(1, DEFAULT_MEMORY // (_BYTES_PER_PAIR * self.rows.shape[0]))
            parts = [slice(start, start + step) for start in range(0, queries.shape[0], step)]
            blocks = ((self._distances(queries[part], self.rows), part) for part in parts)
            pieces = (_within(block, cutoffs(block, part), most) for block, part in blocks)
            distances, indices, counts = map(np.concatenate, zip(*pieces, strict=True))
            found = RadiusNeighbors(distances, indices, np.append(0, counts.cumsum()))
        if not skips_own_row:
            return found
        own_rows = np.arange(queries.shape[0]).repeat(np.diff(found.indptr))
        return _keeping(found, found.indices != own_rows)

    def _distances(self, queries: Any, rows: Any) -> Array:
        if self.metric == "precomputed":
            return queries
        if isinstance(self.metric, DistanceMetric):
            block = self.metric.pairwise(queries, rows)
        else:
            options = {"n_jobs": self.n_jobs, **self.parameters}
            block = pairwise_distances(queries, rows, self.metric, **options)
        if np.isnan(block).any():
            raise InputError("metric returned NaN for a pair of rows")
        return block


def _within(block: Array, cutoffs: Array, most: int | None) -> tuple[Array, Array, Array]:
    """The distances and indices within each cutoff, in order, and each query's number of them."""
    queries, indices = np.divmod(np.flatnonzero(block <= cutoffs[:, None]), block.shape[1])
    distances, counts = block[queries, indices], np.bincount(queries, minlength=len(block))
    order = np.lexsort((distances, queries))
    if most is not None:  # Any number of rows may tie with the cutoff.
        order = order[(counts.cumsum() - counts)[:, None] + np.arange(most)].ravel()
        counts[:] = most
    return distances[order].astype(float), indices[order], counts


def _keeping(found: RadiusNeighbors, is_kept: Array) -> RadiusNeighbors:
    indptr = np.append(0, is_kept.cumsum())[found.indptr]
    return RadiusNeighbors(found.distances[is_kept], found.indices[is_kept], indptr)
