"""The labels of a vote, from Python or from `@njit`."""

from typing import Any

import numpy as np
from numba.core import types

from numbaknn._api.coding import as_labels, encode, find_classes
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import Array

__all__ = ["as_labels", "check_length", "rank", "refuse_continuous"]

_FEW_CLASSES = 20


@twin(as_labels)
def _as_labels_compiled(data: Any, name: Any) -> Any:
    is_integer = isinstance(getattr(data, "dtype", None), types.Boolean | types.Integer)
    if not (isinstance(data, types.Array) and is_integer and data.ndim == 1):
        raise TypeError(f"inside @njit, pass labels as a 1-D array of integers, not {data}")
    return lambda data, name: data


@driver
def check_length(size: int, name: str, num_rows: int, rows_name: str) -> None:
    if size != num_rows:
        raise InputError("{} has {} labels, but {} has {} rows", name, size, rows_name, num_rows)


def rank(labels: Array, name: str) -> Array:
    """Integers that are equal where the labels are, and sort as they do."""
    if np.can_cast(labels.dtype, np.int64) and labels.dtype.isnative:
        return labels
    return encode(labels, find_classes(labels, name), name)


@twin(rank)
def _rank_compiled(labels: Any, name: Any) -> Any:
    if labels.dtype == types.uint64:
        # The vote reads ranks as int64, where the upper half would sort first.
        return lambda labels, name: labels ^ np.uint64(2**63)
    return lambda labels, name: labels


def refuse_continuous(classes: Array, num_rows: int, name: str) -> None:
    """Refuse floats that look like measurements, whose accuracy would mean nothing.

    Any one of the three signs may be innocent: ratings in half stars are fractions, for instance.
    """
    if classes.dtype == object and all(isinstance(label, int | float) for label in classes):
        classes = np.array(classes.tolist())
    if classes.dtype.kind != "f":
        return
    has_fractions = bool((classes != np.floor(classes)).any())
    if has_fractions + (len(classes) > _FEW_CLASSES) + (2 * len(classes) > num_rows) >= 2:
        message = (
            "{0} looks continuous, with {1:,} distinct values in {2:,} rows, and accuracy needs "
            "classes; use KNeighborsRegressor, or pass {0}.astype(str) if they are classes"
        )
        raise InputError(message, name, len(classes), num_rows)
