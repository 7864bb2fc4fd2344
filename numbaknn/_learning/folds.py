"""Which fold each row belongs to."""

import numpy as np

from numbaknn._api.arrays import ArrayLike
from numbaknn._api.coding import as_labels, count_codes, encode, find_classes
from numbaknn._api.scalars import as_integer
from numbaknn._learning.labels import check_length
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import entry_kernel, inline
from numbaknn._runtime.memory import Array

_UNKNOWN = "folds must be a count, a label for each row or 'leave-one-out', not {!r}"


def assign_folds(folds: int | str | ArrayLike, codes: Array) -> Array:
    """Number each row's fold from 0, leaving no number out. `codes` numbers the rows' classes."""
    if isinstance(folds, str):
        if folds != "leave-one-out":
            raise InputError(_UNKNOWN, folds)
        return np.arange(len(codes), dtype=np.min_scalar_type(len(codes)))
    if np.isscalar(folds):
        return _stratified(as_integer(folds, "folds"), codes)
    if not hasattr(folds, "__len__"):
        raise TypeError(_UNKNOWN.format(folds))
    labels = as_labels(folds, "folds")
    check_length(len(labels), "folds", len(codes), "X")
    names = find_classes(labels, "folds")
    if len(names) < 2:
        raise InputError("folds must name at least 2 folds")
    return encode(labels, names, "folds")


def _stratified(count: int, codes: Array) -> Array:
    """The folds of scikit-learn's `StratifiedKFold`, so that the two libraries' scores agree."""
    if not 2 <= count <= len(codes):
        raise InputError("folds must be from 2 to the {} rows of X, not {}", len(codes), count)
    sizes, folds = count_codes(codes), np.empty(len(codes), np.min_scalar_type(count))
    _deal(codes, sizes, count, np.full((3, len(sizes)), -1), folds)
    return folds


@entry_kernel
def _deal(codes: Array, sizes: Array, count: int, state: Array, folds: Array) -> None:
    """Fill `folds`, given the size of each class.

    Picture the rows dealt to the folds like cards, class after class in order of first appearance.
    That fixes each fold's share of a class. The class's rows then fill those shares in row order.
    """
    dealt_from, filling, room = state[0], state[1], state[2]  # One entry a class, at first -1.
    num_dealt = 0
    for row in range(len(codes)):
        code = codes[row]
        if dealt_from[code] < 0:
            dealt_from[code] = num_dealt % count
            num_dealt += sizes[code]
        if room[code] <= 0:
            filling[code] += 1
            if _share(filling[code], dealt_from[code], sizes[code], count) == 0:
                filling[code] = dealt_from[code]  # A small class skips the folds up to there.
            room[code] = _share(filling[code], dealt_from[code], sizes[code], count)
        folds[row] = filling[code]
        room[code] -= 1


@inline
def _share(fold: int, first: int, size: int, count: int) -> int:
    """How many of `size` cards a fold gets, when the deal starts at the fold `first`."""
    return size // count + ((fold - first) % count < size % count)
