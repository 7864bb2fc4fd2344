"""What every estimator shares: input checks, the fitted `Index`, and the pickle format."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from numbaknn._api.arrays import ArrayLike, as_array
from numbaknn._api.metrics import as_metric
from numbaknn._learning.weights import Weights, check_weights
from numbaknn._runtime.errors import NonFiniteError
from numbaknn._runtime.memory import Array
from numbaknn.index import Index
from numbaknn.sklearn._parameters import check_parameters, resolve_metric

_FORMAT_KEY, _FORMAT = "_numbaknn_format", 1


class NeighborsBase(MultiOutputMixin, BaseEstimator):
    """An estimator around an `Index` of its training rows."""

    def _keep(self, parameters: dict[str, Any]) -> None:
        """Store a constructor's `locals()` untouched, as scikit-learn requires."""
        for name in sorted(parameters.keys() - {"self"}):
            setattr(self, name, parameters[name])

    def _fit_rows(self, X: ArrayLike) -> None:
        check_parameters(**vars(self))
        metric, p = resolve_metric(self.metric, self.p, self.metric_params)
        rows = self._checked_rows(X, reset=True)
        with self._blaming_input():
            self._index = Index(rows, metric, p=p)
        self.n_samples_fit_ = len(self._index)
        self.effective_metric_ = metric if self.metric == "minkowski" else self.metric
        self.effective_metric_params_ = {"p": p, "w": None} if metric == "minkowski" else {}

    @contextlib.contextmanager
    def _blaming_input(self) -> Iterator[None]:
        """The index sees only arrays, and calls its rows X_train. Here all rows are X."""
        try:
            yield
        except NonFiniteError as error:
            names = getattr(self, "feature_names_in_", None)
            name = None if names is None else names[error.column]
            raise NonFiniteError("X", error.row, error.column, name) from None

    def _checked_rows(self, X: ArrayLike, reset: bool) -> Array:
        if issparse(X):
            return as_array(X, "X")  # Which refuses it.
        # This checks the column names and words errors as scikit-learn's users expect. Its array is
        # not used, since it has lost any mask and may have rounded large integers.
        validate_data(self, X, reset=reset, ensure_all_finite=False)
        return as_array(X, "X")

    def _queries(self, X: ArrayLike | None) -> tuple[Array, dict[str, Any]]:
        """The rows to search for, and the filter that keeps a training row from finding itself."""
        check_is_fitted(self, "_index")
        if X is not None:
            return self._checked_rows(X, reset=False), {}
        numbers = np.arange(len(self._index))
        return self._index.rows, {"groups": numbers, "train_groups": numbers}

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), _FORMAT_KEY: _FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.pop(_FORMAT_KEY, None)
        if version != _FORMAT:
            raise ValueError(
                f"this {type(self).__name__} was pickled in format {version}, but this release of "
                f"numbaknn reads format {_FORMAT}; upgrade numbaknn or fit it again"
            )
        super().__setstate__(state)


class SupervisedBase(NeighborsBase):
    """An estimator that predicts from its neighbours' targets."""

    weights: Weights | None

    def _fit_rows_for(self, X: ArrayLike, y: Array) -> None:
        check_consistent_length(X, y)
        metric = as_metric(*resolve_metric(self.metric, self.p, self.metric_params))
        check_weights(self._weights(), metric)
        self._fit_rows(X)

    def _checked_targets(self, y: ArrayLike) -> Array:
        if issparse(y):
            raise TypeError("y is sparse, which is not supported; pass y.toarray()")
        if np.ma.is_masked(y):
            raise ValueError("y has masked cells; fill or drop them first")
        return validate_data(self, y=y, multi_output=True)

    def _weights(self) -> Weights:
        return "uniform" if self.weights is None else self.weights
