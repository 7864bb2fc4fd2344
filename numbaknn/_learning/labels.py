"""Labels of any type, and the integers that stand for them in a vote."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.core import types

from numbaknn._api.arrays import ArrayLike
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import Array

_LABELS_PER_CHUNK = 4096


def as_labels(data: ArrayLike, name: str) -> Array:
    """`data` as a 1-D array. A table of one column will do."""
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise InputError("{} has masked labels; fill or drop them first", name)
    labels = _from_sequence(data) if isinstance(data, list | tuple) else np.asarray(data)
    if labels.ndim == 0 or labels.shape[1:] not in ((), (1,)):
        raise InputError("{} must hold one label a row, but has shape {}", name, labels.shape)
    return labels.reshape(-1)


def _from_sequence(data: list[Any] | tuple[Any, ...]) -> Array:
    """NumPy alone would merge 1 with "1", round large integers, and take tuples for rows."""
    with contextlib.suppress(ValueError):
        labels = np.asarray(data)
        if labels.tolist() == list(data):
            return labels
    return np.fromiter(data, object, len(data))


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
    if np.can_cast(labels.dtype, np.int64):
        return labels
    try:
        classes = list(set(_as_objects(labels)))
    except TypeError as error:
        raise TypeError(f"{name} holds a value that cannot be a label: {error}") from None
    if any(map(_is_missing, classes)):
        row = next(row for row, label in enumerate(_as_objects(labels)) if _is_missing(label))
        raise InputError("{} has a missing label at row {}", name, row)
    ranks = {label: place for place, label in enumerate(_in_order(classes))}
    dtype = np.min_scalar_type(len(ranks))
    return np.fromiter(map(ranks.__getitem__, _as_objects(labels)), dtype, len(labels))


@twin(rank)
def _rank_compiled(labels: Any, name: Any) -> Any:
    if labels.dtype == types.uint64:
        # The vote reads ranks as int64, where the upper half would sort first.
        return lambda labels, name: labels ^ np.uint64(2**63)
    return lambda labels, name: labels


def _as_objects(labels: Array) -> Iterator[Any]:
    starts = range(0, len(labels), _LABELS_PER_CHUNK)
    chunks = (labels[start : start + _LABELS_PER_CHUNK].tolist() for start in starts)
    return itertools.chain.from_iterable(chunks)


def _is_missing(label: Any) -> bool:
    """True for None, and for NaN, NaT and pandas' NA, none of which equals itself."""
    is_itself = label == label
    return label is None or not (is_itself is True or is_itself is np.True_)


def _in_order(classes: list[Any]) -> list[Any]:
    try:
        return sorted(classes)
    except TypeError:  # Enums, or numbers among text.
        return sorted(classes, key=repr)
