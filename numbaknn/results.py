"""What searches return."""

from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]


def _csr(distances: Array, indices: Array, indptr: Array, num_train: int) -> Any:
    from scipy.sparse import csr_matrix

    if indices.size and indices.max() >= num_train:
        raise ValueError(f"num_train is {num_train}, but row {indices.max()} is a neighbour")
    return csr_matrix((distances, indices, indptr), (len(indptr) - 1, num_train), copy=True)


class Neighbors(NamedTuple):
    """The k nearest training rows of each query, in order of (distance, index)."""

    distances: Array
    indices: Array

    def to_csr(self, num_train: int) -> Any:
        """The distances as a SciPy matrix with one row a query. Zeros are stored too.

        The missing places of a short list are left out.
        """
        indptr = np.arange(0, self.indices.size + 1, self.indices.shape[-1])
        if self.indices.min(initial=0) >= 0:
            return _csr(self.distances.ravel(), self.indices.ravel(), indptr, num_train)
        found = self.indices >= 0
        indptr[1:] = np.cumsum(found.sum(axis=-1))
        return _csr(self.distances[found], self.indices[found], indptr, num_train)


class RadiusNeighbors(NamedTuple):
    """Query i's rows are `indices[indptr[i]:indptr[i + 1]]`, in order of (distance, index)."""

    distances: Array
    indices: Array
    indptr: Array

    def to_csr(self, num_train: int) -> Any:
        """The distances as a SciPy matrix with one row a query. Zeros are stored too."""
        return _csr(self.distances, self.indices, self.indptr, num_train)


class RadiusPairs(NamedTuple):
    """Pairs of rows of one set, with `first < second`, in order of (first, second)."""

    first: Array
    second: Array
    distances: Array

    def to_csr(self, num_rows: int) -> Any:
        """The distances as the upper triangle of a SciPy matrix. Zeros are stored too."""
        indptr = np.searchsorted(self.first, np.arange(num_rows + 1))
        return _csr(self.distances, self.second, indptr, num_rows)
