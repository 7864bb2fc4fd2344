"""Predict classes by the neighbours' vote."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from numbaknn._api.arrays import ArrayLike
from numbaknn._api.coding import encode, find_classes, refuse_missing
from numbaknn._learning.tally import Ballots, running_leaders
from numbaknn._runtime.gate import limit_threads
from numbaknn._runtime.memory import Array
from numbaknn.sklearn._base import SupervisedBase
from numbaknn.sklearn._searches import KSearch, RadiusSearch


class _Classifier(SupervisedBase):
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Index a copy of `X`. `y` holds a label for each row, or a column for each output."""
        _refuse_missing_objects(y)
        y = self._checked_targets(y)
        if y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        # Of integers, this slow check only warns when nearly every row has its own.
        if y.dtype.kind not in "biu" or 2 * (int(y.max()) - int(y.min()) + 1) > len(y):
            check_classification_targets(y)
        self._fit_rows_for(X, y)
        outputs = np.atleast_2d(y.T)
        self._classes = [find_classes(labels, "y").astype(y.dtype) for labels in outputs]
        self._codes = [encode(*output, "y") for output in zip(outputs, self._classes, strict=True)]
        self.outputs_2d_ = y.ndim == 2
        self.classes_ = self._classes if self.outputs_2d_ else self._classes[0]
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Each row's label. Without `X`, each training row is predicted from the others."""
        ballots = self._ballots(X)
        with limit_threads(self.n_jobs):
            labels = [self._labels(ballots, output) for output in range(len(self._codes))]
        return np.stack(labels, axis=1) if self.outputs_2d_ else labels[0]

    def predict_proba(self, X: ArrayLike) -> Array | list[Array]:
        """Each class's share of the vote, in the order of `classes_`; a list for many outputs."""
        ballots = self._ballots(X)
        shares = [self._shares(ballots, output) for output in range(len(self._codes))]
        return shares if self.outputs_2d_ else shares[0]

    def _labels(self, ballots: Ballots, output: int) -> Array:
        """The winning label of each query that has neighbours."""
        codes, last_ballots = self._codes[output], ballots.indptr[1:][~_are_outliers(ballots)] - 1
        winners = running_leaders(ballots, codes, by_nearest=False)[last_ballots]
        return self._classes[output][codes[winners]]

    def _shares(self, ballots: Ballots, output: int) -> Array:
        counts, num_classes = np.diff(ballots.indptr), len(self._classes[output])
        totals = np.zeros((len(counts), num_classes))
        cells = np.arange(len(counts)).repeat(counts) * num_classes
        np.add.at(totals.ravel(), cells + self._codes[output][ballots.voters], ballots.weights)
        sums = totals.sum(axis=1, keepdims=True)
        return np.divide(totals, sums, out=totals, where=sums > 0)


def _refuse_missing_objects(y: ArrayLike) -> None:
    """scikit-learn trips over None and pandas' NA, and takes a NaN among text for a class."""
    cells = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if cells.dtype == object and cells.ndim in (1, 2):
        for labels in np.atleast_2d(cells.T):
            refuse_missing(labels, "y")


def _are_outliers(ballots: Ballots) -> Array:
    return np.diff(ballots.indptr) == 0


class KNeighborsClassifier(_Classifier, KSearch, neighbors.KNeighborsClassifier):
    """`sklearn.neighbors.KNeighborsClassifier`: the vote of the `n_neighbors` nearest rows."""


class RadiusNeighborsClassifier(_Classifier, RadiusSearch, neighbors.RadiusNeighborsClassifier):
    """`sklearn.neighbors.RadiusNeighborsClassifier`: the vote of the rows within `radius`.

    A query with no neighbours gets `outlier_label`: a label, one for each output, or
    "most_frequent". Without one it is an error.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Index a copy of `X`. `y` holds a label for each row, or a column for each output."""
        super().fit(X, y)
        self.outlier_label_ = None if self.outlier_label is None else self._outlier_labels()
        return self

    def _outlier_labels(self) -> list[Any]:
        given = self.outlier_label
        if isinstance(given, str) and given == "most_frequent":
            outputs = zip(self._classes, self._codes, strict=True)
            return [classes[np.bincount(codes).argmax()] for classes, codes in outputs]
        labels = [given] * len(self._classes) if np.isscalar(given) else list(given)
        if len(labels) != len(self._classes):
            raise ValueError(
                f"outlier_label has {len(labels)} labels for {len(self._classes)} outputs"
            )
        for label, classes in zip(labels, self._classes, strict=True):
            if np.ndim(label) or isinstance(label, str) != isinstance(classes[0], str):
                raise TypeError(
                    f"outlier_label {label!r} is not of the same kind as the labels in y"
                )
        return labels

    def _outlier_label(self, outliers: Array, output: int) -> Any:
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(outliers)}; "
                "use a larger radius or set outlier_label"
            )
        label = self.outlier_label_[output]
        if label not in self._classes[output]:
            message = f"Outlier label {label} is not in training classes; its probabilities are 0"
            warnings.warn(message, stacklevel=4)
        return label

    def _labels(self, ballots: Ballots, output: int) -> Array:
        winners, outliers = super()._labels(ballots, output), _are_outliers(ballots)
        if not outliers.any():
            return winners
        label = self._outlier_label(outliers, output)
        labels = np.full(len(outliers), label, np.append(winners, label).dtype)
        labels[~outliers] = winners
        return labels

    def _shares(self, ballots: Ballots, output: int) -> Array:
        shares, outliers = super()._shares(ballots, output), _are_outliers(ballots)
        if outliers.any():
            label = self._outlier_label(outliers, output)
            shares[outliers] = self._classes[output] == label
        return shares
