"""Predict numbers by the neighbours' weighted mean."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import RegressorMixin
from sklearn.utils import check_array

from numbaknn._api.arrays import ArrayLike
from numbaknn._api.metrics import MetricLike
from numbaknn._learning.weights import Weights
from numbaknn._runtime.memory import Array
from numbaknn.sklearn._base import SupervisedBase
from numbaknn.sklearn._searches import KSearch, RadiusSearch


class _Regressor(RegressorMixin, SupervisedBase):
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
        voters, weights, indptr = self._ballots(X, self._weights())
        graph = csr_array((weights, voters, indptr), shape=(len(indptr) - 1, self.n_samples_fit_))
        totals = graph.sum(axis=1)
        if not totals.all():
            message = (
                "One or more samples have no neighbors within specified radius; predicting NaN."
            )
            warnings.warn(message, stacklevel=2)
            totals[totals == 0] = np.nan
        return ((graph @ self._targets).T / totals).T


class KNeighborsRegressor(_Regressor, KSearch):
    """`sklearn.neighbors.KNeighborsRegressor`: the mean of the `n_neighbors` nearest rows."""

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: MetricLike = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())


class RadiusNeighborsRegressor(_Regressor, RadiusSearch):
    """`sklearn.neighbors.RadiusNeighborsRegressor`: the mean within `radius`, or else NaN."""

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: MetricLike = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())
