"""Fill missing values from the nearest rows that have them."""

from typing import Any

import numpy as np
from sklearn import impute
from sklearn.utils._mask import _get_mask
from sklearn.utils._missing import is_scalar_nan
from sklearn.utils.validation import FLOAT_DTYPES, check_is_fitted, validate_data

from numbaknn._api.arrays import ArrayLike
from numbaknn._learning.donors import Donors, find_donors, prepare_pool
from numbaknn._learning.weights import Weights, weigh
from numbaknn._runtime.memory import DEFAULT_MEMORY, Array
from numbaknn.sklearn._stored import Stored

_BYTES_PER_CELL, _BYTES_PER_DONOR = 64, 64  # The search's arrays, and those of the mean.


class KNNImputer(Stored, impute.KNNImputer):
    """`sklearn.impute.KNNImputer`: each gap gets the mean of the nearest rows that have a value."""

    def transform(self, X: ArrayLike) -> Any:
        """`X` with its gaps filled. A column that was empty in `fit` is dropped, or kept as 0."""
        if callable(self.metric):
            return super().transform(X)  # The time goes to calling the function.
        check_is_fitted(self)
        finite = "allow-nan" if is_scalar_nan(self.missing_values) else True
        options = {"dtype": FLOAT_DTYPES, "force_writeable": True, "ensure_all_finite": finite}
        rows = validate_data(self, X, reset=False, copy=self.copy, **options)
        is_missing = _get_mask(rows, self.missing_values)
        indicator = self._transform_indicator(is_missing)
        self._fill(rows, is_missing)
        if self.keep_empty_features:
            rows[:, ~self._valid_mask] = 0
        elif not self._valid_mask.all():
            rows = rows[:, self._valid_mask]
        return self._concatenate_indicator(rows, indicator)

    def _fill(self, rows: Array, is_missing: Array) -> None:
        gaps = is_missing & self._valid_mask
        receivers = np.flatnonzero(gaps.any(axis=1))
        if not len(receivers):
            return
        pool = prepare_pool(np.where(self._mask_fit_X, np.nan, self._fit_X))
        k = min(self.n_neighbors, len(pool.rows))
        step = max(1, DEFAULT_MEMORY // (rows.shape[1] * (_BYTES_PER_CELL + k * _BYTES_PER_DONOR)))
        for start in range(0, len(receivers), step):
            block = receivers[start : start + step]
            queries = np.where(is_missing[block], np.nan, rows[block])
            cells = np.nonzero(np.isnan(queries))
            queries[cells] = self._means(find_donors(queries, pool, k), pool.rows, cells[1])
            rows[block] = np.where(gaps[block], queries, rows[block])

    def _means(self, donors: Donors, train: Array, columns: Array) -> Array:
        """A value for each gap. One with no donor gets the mean of its column."""
        is_donor = donors.indices >= 0
        counts, shares = is_donor.sum(axis=1), np.zeros(is_donor.shape)
        indptr = np.append(0, counts.cumsum())
        shares[is_donor] = weigh(donors.distances[is_donor], indptr, self._weights(donors))
        values = np.where(is_donor, train[donors.indices, columns[:, None]], 0)
        means = (shares * values).sum(axis=1) / np.where(counts, shares.sum(axis=1), 1)
        alone = np.flatnonzero((counts == 0) & self._valid_mask[columns])
        needed, places = np.unique(columns[alone], return_inverse=True)
        means[alone] = np.take(np.nanmean(train[:, needed], axis=0, dtype=np.float64), places)
        return means

    def _weights(self, donors: Donors) -> Weights:
        """A user's function takes each gap's distances, with NaN where its donors run out."""
        if not callable(self.weights):
            return self.weights or "uniform"
        is_donor = donors.indices >= 0
        returned = self.weights(np.where(is_donor, donors.distances, np.nan))
        return "uniform" if returned is None else lambda _: np.asarray(returned)[is_donor]
