"""Turn `groups` and `train_groups` into integers that are equal where their labels are."""

import datetime
import numbers
from typing import Any

import numpy as np
from numba.core import types

from numbaknn._api.arrays import ArrayLike
from numbaknn._api.coding import as_labels, chunks, encode, find_classes, refuse_missing
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import twin
from numbaknn._runtime.memory import Array
from numbaknn._runtime.optional import is_none

# A label can equal only labels of its own family. A datetime is a date that equals no date.
_FAMILIES: dict[str, Any] = {
    "numbers": numbers.Number | np.bool_,
    "text": str,
    "bytes": bytes,
    "times": datetime.datetime,
    "dates": datetime.date,
}


def as_groups(groups: ArrayLike | None, train_groups: ArrayLike | None) -> tuple[Any, Any, int]:
    """Both as integer arrays, or both None, and the bytes of the arrays that had to be made."""
    if groups is None and train_groups is None:
        return None, None, 0
    if groups is None or train_groups is None:
        raise InputError("groups and train_groups must be given together")
    own, train = as_labels(sized(groups), "groups"), sized(train_groups)
    if is_typed(train):
        train = as_labels(train, "train_groups")
        if _are_comparable_integers(own, train):
            return own, train, 0
        if own.dtype == train.dtype and _bits_tell_apart(own) and _bits_tell_apart(train):
            refuse_missing(own, "groups")
            refuse_missing(train, "train_groups")
            return own.view(f"i{own.itemsize}"), train.view(f"i{own.itemsize}"), 0
    # The groups that no query has can share one code, which keeps the codes narrow.
    classes = find_classes(own, "groups")
    codes, train_codes = encode(own, classes, "groups"), encode(train, classes, "train_groups")
    if len(own) and len(train) and train_codes.min() == len(classes):
        refuse_strangers(classes, train)
    return codes, train_codes, codes.nbytes + train_codes.nbytes


@twin(as_groups)
def _as_groups_compiled(groups: Any, train_groups: Any) -> Any:
    if is_none(groups) and is_none(train_groups):
        return lambda groups, train_groups: (None, None, 0)
    for labels in groups, train_groups:
        if not (isinstance(labels, types.Array) and isinstance(labels.dtype, types.Integer)):
            raise TypeError(
                f"inside @njit, groups and train_groups are integer arrays, not {labels}"
            )
    return lambda groups, train_groups: (groups, train_groups, 0)


def sized(labels: ArrayLike) -> ArrayLike:
    """The label of a single query may come bare."""
    is_sequence = hasattr(labels, "__getitem__") and not isinstance(labels, str | bytes)
    return labels if is_sequence and getattr(labels, "ndim", None) != 0 else np.atleast_1d(labels)


def is_typed(labels: ArrayLike) -> bool:
    """Whether the labels are in an array already, or in a series that NumPy can read in place."""
    if isinstance(labels, np.ndarray | list | tuple):
        return isinstance(labels, np.ndarray)
    _, sample = next(chunks(labels, "train_groups"), (0, np.empty(0)))
    return sample.dtype.kind in "biufmM"


def _are_comparable_integers(first: Array, second: Array) -> bool:
    """Kernels read any integers as int64, where a large uint64 would equal a negative number."""
    are_integers = all(a.dtype.kind in "biu" and a.dtype.isnative for a in (first, second))
    return are_integers and np.result_type(first, second).kind != "f"


def _bits_tell_apart(labels: Array) -> bool:
    """Whether equal labels have equal bits, which kernels can then read as an integer."""
    if labels.dtype.kind != "f" or labels.itemsize > 8:
        return labels.dtype.kind in "mM"
    return not any(np.signbit(chunk[chunk == 0]).any() for _, chunk in chunks(labels, "groups"))


def refuse_strangers(classes: Array, train: ArrayLike) -> None:
    """Groups such as 1 and "1" would exclude nothing, which is never what was meant."""
    own, others = _families(classes), set()
    for _, chunk in chunks(train, "train_groups"):
        others |= _families(chunk)
        if own & others:
            return
    message = "groups holds {} but train_groups holds {}, so none can match; give both one type"
    raise InputError(message, " and ".join(sorted(own)), " and ".join(sorted(others)))


def _families(labels: Array) -> set[str]:
    return {
        next((name for name, family in _FAMILIES.items() if issubclass(kind, family)), "objects")
        for kind in set(map(type, labels.tolist()))
    }
