"""What the neighbour estimators share: input checks, and the fitted training rows."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn.neighbors import BallTree, KDTree
from sklearn.neighbors import _base as theirs
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from numbaknn._api.arrays import ArrayLike, as_array
from numbaknn._api.frames import plain_values
from numbaknn._api.metrics import as_metric
from numbaknn._learning.weights import Weights, check_weights
from numbaknn._rows.container import Container
from numbaknn._rows.dense import LAYOUTS
from numbaknn._rows.sparse import SparseRows
from numbaknn._runtime.errors import InputError, NonFiniteError
from numbaknn._runtime.gate import limit_threads
from numbaknn._runtime.memory import Array
from numbaknn.index import Index
from numbaknn.sklearn._exhaustive import ExhaustiveSearch, checked_distances
from numbaknn.sklearn._parameters import compiled_metric, effective_metric, widened
from numbaknn.sklearn._stored import Stored


class NeighborsBase(Stored):
    """An estimator around an `Index` of its training rows.

    Where no kernel can compute the distances, `_index` is None and `_rows` holds the rows.
    """

    _index: Index | None
    _fit_method, _tree = "brute", None  # Tells other libraries that there is no tree to borrow.

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if hasattr(cls, "_parameter_constraints"):
            cls._parameter_constraints = widened(cls._parameter_constraints)

    def _fit(self, X: ArrayLike) -> Self:
        """scikit-learn's `fit` calls this once it has checked the parameters."""
        self.effective_metric_, self.effective_metric_params_ = effective_metric(
            self.metric, self.p, self.metric_params, self.algorithm
        )
        metric = compiled_metric(self.effective_metric_, self.effective_metric_params_)
        if metric is None:
            self._index, self._rows = None, self._plain_rows(_rows_in(X), reset=True).copy()
            self._exhaustive().check()
        else:
            check_weights(self._weights(), as_metric(metric, 2))
            rows = self._kernel_rows(_rows_in(X), reset=True)
            with self._searching():
                self._index, self._rows = Index(rows, metric), None
        self.n_samples_fit_ = self._rows.shape[0] if self._index is None else len(self._index)
        return self

    @property
    def _fit_X(self) -> Any:
        """The training rows, under the name by which scikit-learn reads them."""
        rows = self._rows if self._index is None else self._index.rows
        return csr_matrix(rows.parts[:3], rows.shape) if isinstance(rows, SparseRows) else rows

    def _weights(self) -> Weights:
        weights = getattr(self, "weights", None)
        return "uniform" if weights is None else weights

    def _exhaustive(self) -> ExhaustiveSearch:
        metric, parameters = self.effective_metric_, self.effective_metric_params_
        return ExhaustiveSearch(self._rows, metric, parameters, self.n_jobs)

    @contextlib.contextmanager
    def _searching(self) -> Iterator[None]:
        """Keep to `n_jobs`, and blame X for a bad value, where the index would say X_train."""
        try:
            with limit_threads(self.n_jobs):
                yield
        except NonFiniteError as error:
            names = getattr(self, "feature_names_in_", None)
            name = None if names is None else names[error.column]
            raise NonFiniteError("X", error.row, error.column, name) from None

    def _kernel_rows(self, X: ArrayLike, reset: bool) -> Array:
        if issparse(X) or isinstance(X, Container):
            X = as_array(X, "X")  # SciPy's own conversions would trust a malformed matrix.
            if X.ndim != 2 or 0 in X.shape:
                raise InputError("X must be 2-D and not empty, but has shape {}", X.shape)
            return validate_data(self, X, reset=reset, skip_check_array=True)
        values = X if type(X) is np.ndarray else plain_values(X)
        if values is not None and values.dtype in LAYOUTS and values.ndim == 2 and values.size:
            validate_data(self, X, reset=reset, skip_check_array=True)
            return values
        # This checks the column names and words errors as scikit-learn's users expect. Its array is
        # not used, since it has lost any mask and may have rounded large integers.
        validate_data(self, X, reset=reset, ensure_all_finite=False)
        return as_array(X, "X")

    def _plain_rows(self, X: ArrayLike, reset: bool) -> Any:
        """An array or a CSR matrix, for an exhaustive search."""
        if np.ma.is_masked(X):
            raise InputError("X has masked cells; fill or drop them first")
        if self.effective_metric_ == "precomputed":
            distances = checked_distances(X)
            validate_data(self, X, reset=reset, skip_check_array=True)
            return distances
        finite = "allow-nan" if self.effective_metric_ == "nan_euclidean" else True
        return validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=finite)

    def _open_search(self, X: ArrayLike | None) -> tuple[Any, Any, dict[str, Any]]:
        """What to search, the queries, and the filter that keeps a row from finding itself."""
        check_is_fitted(self, "n_samples_fit_")
        if self._index is None:
            queries = self._rows if X is None else self._plain_rows(X, reset=False)
            return self._exhaustive(), queries, {"skips_own_row": X is None}
        if X is not None:
            # Given its own rows, the index measures each pair only once.
            queries, rows = self._kernel_rows(X, reset=False), self._index.rows
            return self._index, rows if _are_equal(queries, rows) else queries, {}
        numbers = np.arange(len(self._index))
        return self._index, self._index.rows, {"groups": numbers, "train_groups": numbers}


def _are_equal(queries: Array, rows: Array) -> bool:
    are_arrays = isinstance(queries, np.ndarray) and isinstance(rows, np.ndarray)
    if not are_arrays or queries.shape != rows.shape or queries.dtype != rows.dtype:
        return False
    return np.array_equal(queries[0], rows[0]) and np.array_equal(queries, rows)


def _rows_in(X: Any) -> ArrayLike:
    """scikit-learn's estimators can be fitted to one another, and to its trees."""
    if isinstance(X, BallTree | KDTree):
        return np.asarray(X.data)
    return X._fit_X if isinstance(X, theirs.NeighborsBase) else X


class SupervisedBase(NeighborsBase):
    """An estimator that predicts from its neighbours' targets."""

    def _fit_rows_for(self, X: ArrayLike, y: Array) -> None:
        self._validate_params()
        rows = _rows_in(X)
        check_consistent_length(rows, y)
        self._fit(rows)

    def _checked_targets(self, y: ArrayLike) -> Array:
        if issparse(y):
            raise TypeError("y is sparse, which is not supported; pass y.toarray()")
        if np.ma.is_masked(y):
            raise ValueError("y has masked cells; fill or drop them first")
        return validate_data(self, y=y, multi_output=True)
