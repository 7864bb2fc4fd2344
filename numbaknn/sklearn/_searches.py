"""The two kinds of search, with results in scikit-learn's shapes."""

import itertools
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from numbaknn._api.arrays import ArrayLike
from numbaknn._api.scalars import as_integer
from numbaknn._learning.tally import Ballots, cast_ballots
from numbaknn._learning.weights import Weights, weigh
from numbaknn._runtime.memory import Array
from numbaknn.results import Neighbors, RadiusNeighbors
from numbaknn.sklearn._base import NeighborsBase
from numbaknn.sklearn._parameters import check_parameters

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

    def kneighbors_graph(
        self, X: ArrayLike = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Graph:
        """`kneighbors` as a sparse matrix of ones, or of distances with `mode="distance"`."""
        check_parameters(mode=mode)
        return _as_graph(self._nearest(X, n_neighbors), self.n_samples_fit_, mode)

    def _nearest(self, X: ArrayLike, n_neighbors: int | None) -> Neighbors:
        queries, filters = self._queries(X)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        check_parameters(n_neighbors=as_integer(k, "n_neighbors"))
        on_offer = self.n_samples_fit_ - (X is None)
        if k > on_offer:
            raise ValueError(
                f"n_neighbors = {k}, but only {on_offer} rows are on offer "
                f"(n_samples_fit = {self.n_samples_fit_}, n_samples = {len(queries)})"
            )
        with self._blaming_input():
            return self._index.knn(queries, k, **filters)

    def _ballots(self, X: ArrayLike, weights: Weights) -> Ballots:
        return cast_ballots(*self._nearest(X, None), weights)


class RadiusSearch(NeighborsBase):
    """The methods of estimators that have `radius`."""

    def radius_neighbors(
        self,
        X: ArrayLike = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[Array, Array] | Array:
        """The distances and indices of the training rows within `radius`, as an array for each row.

        They are always sorted. Without `X`, each training row is a query and does not find itself.
        """
        distances, indices, indptr = self._within(X, radius)
        neighbors = _split(indices, indptr)
        return (_split(distances, indptr), neighbors) if return_distance else neighbors

    def radius_neighbors_graph(
        self,
        X: ArrayLike = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Graph:
        """`radius_neighbors` as a sparse matrix of ones, or of distances with `mode="distance"`."""
        check_parameters(mode=mode)
        return _as_graph(self._within(X, radius), self.n_samples_fit_, mode)

    def _within(self, X: ArrayLike, radius: float | None) -> RadiusNeighbors:
        queries, filters = self._queries(X)
        radius = self.radius if radius is None else radius
        check_parameters(radius=radius)
        with self._blaming_input():
            return self._index.radius_neighbors(queries, radius, **filters)

    def _ballots(self, X: ArrayLike, weights: Weights) -> Ballots:
        distances, indices, indptr = self._within(X, None)
        if callable(weights):
            weights = _on_split_rows(weights, indptr)
        return Ballots(indices, weigh(distances, indptr, weights), indptr)


def _split(values: Array, indptr: Array) -> Array:
    """An object array that holds an array for each query."""
    pieces = (values[start:stop] for start, stop in itertools.pairwise(indptr.tolist()))
    return np.fromiter(pieces, object, len(indptr) - 1)


def _on_split_rows(function: Any, indptr: Array) -> Weights:
    """Functions written for scikit-learn's radius estimators take an array for each query."""
    return lambda distances: np.concatenate(list(function(_split(distances, indptr))))


def _as_graph(found: Neighbors | RadiusNeighbors, num_train: int, mode: str) -> Graph:
    graph = found.to_csr(num_train)
    if mode == "connectivity":
        graph.data[:] = 1
    return (csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix)(graph)
