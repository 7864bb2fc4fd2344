"""Predict numbers by the neighbours' weighted mean."""

import warnings
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from sklearn import neighbors
from sklearn.utils import check_array

from numbaknn._api.arrays import ArrayLike
from numbaknn._runtime.memory import Array
from numbaknn.sklearn._base import SupervisedBase
from numbaknn.sklearn._searches import KSearch, RadiusSearch


class _Regressor(SupervisedBase):
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Index a copy of `X`. `y` holds a number for each row, or a column for each output."""
        y = self._checked_targets(y)
        targets = check_array(
            y, dtype=np.float64, order="C", copy=True, ensure_2d=False, input_name="y"
        )
        self._fit_rows_for(X, targets)
        self._targets = targets
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Each row's value. Without `X`, each training row is predicted from the others."""
        voters, weights, indptr = self._ballots(X)
        graph = csr_array((weights, voters, indptr), shape=(len(indptr) - 1, self.n_samples_fit_))
        totals = graph.sum(axis=1)
        if not totals.all():
            message = (
                "One or more samples have no neighbors within specified radius; predicting NaN."
            )
            warnings.warn(message, stacklevel=2)
            totals[totals == 0] = np.nan
        return ((graph @ self._targets).T / totals).T


class KNeighborsRegressor(_Regressor, KSearch, neighbors.KNeighborsRegressor):
    """`sklearn.neighbors.KNeighborsRegressor`: the mean of the `n_neighbors` nearest rows."""


class RadiusNeighborsRegressor(_Regressor, RadiusSearch, neighbors.RadiusNeighborsRegressor):
    """`sklearn.neighbors.RadiusNeighborsRegressor`: the mean within `radius`, or else NaN."""
