"""Which fold each row belongs to."""

import numpy as np

from numbaknn._api.arrays import ArrayLike
from numbaknn._api.scalars import as_integer
from numbaknn._learning.labels import as_labels, check_length, rank
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.memory import Array

_UNKNOWN = "folds must be a count, a label for each row or 'leave-one-out', not {!r}"


def assign_folds(folds: int | str | ArrayLike, ranks: Array) -> Array:
    """Number each row's fold from 0, leaving no number out. `ranks` gives the rows' classes."""
    if isinstance(folds, str):
        if folds != "leave-one-out":
            raise InputError(_UNKNOWN, folds)
        return np.arange(len(ranks))
    if np.isscalar(folds):
        return _stratified(as_integer(folds, "folds"), ranks)
    if not hasattr(folds, "__len__"):
        raise TypeError(_UNKNOWN.format(folds))
    labels = as_labels(folds, "folds")
    check_length(len(labels), "folds", len(ranks), "X")
    names, numbers = np.unique(rank(labels, "folds"), return_inverse=True)
    if len(names) < 2:
        raise InputError("folds must name at least 2 folds")
    return numbers


def _stratified(count: int, ranks: Array) -> Array:
    """The folds of scikit-learn's `StratifiedKFold`, so that the two libraries' scores agree."""
    if not 2 <= count <= len(ranks):
        raise InputError("folds must be from 2 to the {} rows of X, not {}", len(ranks), count)
    _, first_rows, classes = np.unique(ranks, return_index=True, return_inverse=True)
    arrival = first_rows[classes]
    by_class = np.argsort(arrival, kind="stable")
    # Dealing the rows like cards fixes each fold's share of a class; it gets that share as one run.
    dealt = np.arange(len(ranks)) % count
    folds = np.empty_like(dealt)
    folds[by_class] = dealt[np.lexsort((dealt, arrival[by_class]))]
    return folds
