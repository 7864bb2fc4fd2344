"""The two kinds of search, with results in scikit-learn's shapes."""

import itertools
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn import get_config

from numbaknn._api.arrays import ArrayLike
from numbaknn._api.scalars import as_integer
from numbaknn._learning.tally import Ballots, cast_ballots
from numbaknn._learning.weights import Weights, weigh
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.gate import limit_threads
from numbaknn._runtime.memory import Array
from numbaknn.results import Neighbors, RadiusNeighbors
from numbaknn.sklearn._base import NeighborsBase

Graph = Any  # A SciPy CSR matrix or array, as scikit-learn is configured.


class KSearch(NeighborsBase):
    """The methods of estimators that have `n_neighbors`."""

    def kneighbors(
        self, X: ArrayLike = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Neighbors | Array:
        """The distances and indices of each row's nearest training rows, nearest first.

        Without `X`, each training row is a query and does not find itself.
        """
        found = self._nearest(X, n_neighbors)
        return found if return_distance else found.indices

    def _nearest(self, X: ArrayLike, n_neighbors: int | None) -> Neighbors:
        index, queries, filters = self._open_search(X)
        k = as_integer(self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors")
        if k < 1:
            raise InputError("Expected n_neighbors > 0. Got {}", k)
        if k > self.n_samples_fit_ - (X is None):
            raise InputError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors "
                f"= {k}, n_samples_fit = {self.n_samples_fit_}, n_samples = {queries.shape[0]}"
            )
        with self._searching():
            return index.knn(queries, k, **filters)

    def _ballots(self, X: ArrayLike) -> Ballots:
        with limit_threads(self.n_jobs):
            return cast_ballots(*self._nearest(X, None), self._weights())


class RadiusSearch(NeighborsBase):
    """The methods of estimators that have `radius`."""

    def radius_neighbors(
        self,
        X: ArrayLike = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[Array, Array] | Array:
        """The distances and indices of the training rows within `radius`, as an array for each row.

        They are always sorted. `radius` may be one value for each query. Without `X`, each training
        row is a query and does not find itself.
        """
        distances, indices, indptr = self._within(X, radius)
        neighbors = _split(indices, indptr)
        return (_split(distances, indptr), neighbors) if return_distance else neighbors

    def radius_neighbors_graph(
        self,
        X: ArrayLike = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Graph:
        """`radius_neighbors` as a sparse matrix of ones, or of distances with `mode="distance"`."""
        if mode not in ("connectivity", "distance"):
            choices = '"connectivity", or "distance"'
            raise InputError(
                'Unsupported mode, must be one of {} but got "{}" instead', choices, mode
            )
        graph = self._within(X, radius).to_csr(self.n_samples_fit_)
        if mode == "connectivity":
            graph.data[:] = 1
        return csr_array(graph) if get_config().get("sparse_interface") == "sparray" else graph

    def _within(self, X: ArrayLike, radius: ArrayLike | None) -> RadiusNeighbors:
        index, queries, filters = self._open_search(X)
        with self._searching():
            return index.radius_neighbors(
                queries, self.radius if radius is None else radius, **filters
            )

    def _ballots(self, X: ArrayLike) -> Ballots:
        (distances, indices, indptr), weights = self._within(X, None), self._weights()
        if callable(weights):
            weights = _on_split_rows(weights, indptr)
        with limit_threads(self.n_jobs):
            return Ballots(indices, weigh(distances, indptr, weights), indptr)


def _split(values: Array, indptr: Array) -> Array:
    """An object array that holds an array for each query."""
    pieces = (values[start:stop] for start, stop in itertools.pairwise(indptr.tolist()))
    return np.fromiter(pieces, object, len(indptr) - 1)


def _on_split_rows(function: Any, indptr: Array) -> Weights:
    """Functions written for scikit-learn's radius estimators take an array for each query."""
    return lambda distances: np.concatenate(list(function(_split(distances, indptr))))
