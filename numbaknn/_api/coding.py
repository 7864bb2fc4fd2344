"""Labels of any type, and the integer codes that stand for them in kernels.

Classes, groups and folds are all labels. They are read a chunk at a time, so the memory taken
follows the number of distinct labels.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from numbaknn._api.arrow import keeping_nulls
from numbaknn._runtime.errors import InputError

Array = np.ndarray[Any, Any]

_CHUNK = 8192
_SORTABLE = "biufmMSU"  # The kinds of array that NumPy compares without making Python objects.


def as_labels(data: Any, name: str) -> Array:
    """`data` as a 1-D array. A table of one column will do."""
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise InputError("{} has masked labels; fill or drop them first", name)
    is_list = isinstance(data, list | tuple)
    labels = _from_sequence(data) if is_list else np.asarray(keeping_nulls(data))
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


def chunks(labels: Any, name: str) -> Iterator[tuple[int, Array]]:
    """The first row and the labels of each chunk of an array, a list or a series."""
    by_position = getattr(labels, "iloc", labels)
    for start in range(0, len(labels), _CHUNK):
        yield start, as_labels(by_position[start : start + _CHUNK], name)


def refuse_missing(labels: Any, name: str) -> None:
    for start, chunk in chunks(labels, name):
        _check_chunk(chunk, start, name)


def _check_chunk(chunk: Array, start: int, name: str) -> None:
    if chunk.dtype.kind in _SORTABLE:
        missing = chunk != chunk
    else:
        try:
            has_missing = any(map(is_missing, set(chunk.tolist())))
        except TypeError as error:
            raise TypeError(f"{name} holds a value that cannot be a label: {error}") from None
        missing = np.array([is_missing(label) for label in chunk.tolist()] if has_missing else [])
    if missing.any():
        raise InputError("{} has a missing label at row {}", name, start + int(missing.argmax()))


def is_missing(label: Any) -> bool:
    """True for None, and for NaN, NaT and pandas' NA, none of which equals itself."""
    is_itself = label == label
    return label is None or not (is_itself is True or is_itself is np.True_)


def find_classes(labels: Array, name: str) -> Array:
    """The distinct labels, in rising order. A missing one is refused."""
    refuse_missing(labels, name)
    if labels.dtype.kind in _SORTABLE:
        found = [np.unique(chunk) for _, chunk in chunks(labels, name)]
        return np.unique(np.concatenate([labels[:0], *found]))
    classes = {label for _, chunk in chunks(labels, name) for label in chunk.tolist()}
    try:
        ordered = sorted(classes)
    except TypeError:  # Enums, or numbers among text.
        ordered = sorted(classes, key=repr)
    return np.fromiter(ordered, object, len(ordered))


def encode(labels: Any, classes: Array, name: str) -> Array:
    """Each label's place among `classes`, or else their number, in the smallest type that will do.

    A missing label is refused.
    """
    absent, places = len(classes), None
    codes = np.empty(len(labels), np.min_scalar_type(absent))
    for start, chunk in chunks(labels, name):
        _check_chunk(chunk, start, name)
        part = codes[start : start + len(chunk)]
        if absent and chunk.dtype.kind == classes.dtype.kind and chunk.dtype.kind in _SORTABLE:
            nearest = np.minimum(np.searchsorted(classes, chunk), absent - 1)
            part[:] = np.where(classes[nearest] == chunk, nearest, absent)
        else:  # Python compares an integer with a float exactly, where NumPy would round it.
            places = places or {label: place for place, label in enumerate(classes.tolist())}
            part[:] = [places.get(label, absent) for label in chunk.tolist()]
    return codes


def count_codes(codes: Array) -> Array:
    """`np.bincount`, without its copy of all the codes in 64 bits."""
    counts = np.zeros(int(codes.max(initial=0)) + 1, np.int64)
    for _, chunk in chunks(codes, "codes"):
        np.add.at(counts, chunk, 1)
    return counts
