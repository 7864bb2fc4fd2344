"""Turn `mask`, `groups` and `train_groups` into the labels that kernels read in place."""

from typing import Any

import numpy as np
from numba.core import types

from numbaknn._api.arrays import ArrayLike
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import Array, address_of
from numbaknn._runtime.optional import is_none
from numbaknn._search.collect.filters import NO_LABELS, Labels


def as_mask(mask: ArrayLike | None) -> Array | None:
    if mask is None:
        return None
    array = np.asarray(mask)
    if array.dtype != bool:
        raise TypeError(f"mask must hold True or False for each training row, not {array.dtype}")
    return array


@twin(as_mask)
def _as_mask_compiled(mask: Any) -> Any:
    if is_none(mask):
        return lambda mask: None
    if not (isinstance(mask, types.Array) and mask.dtype == types.boolean):
        raise TypeError(f"mask must be an array of bool, not {mask}")
    return lambda mask: mask


def as_groups(groups: ArrayLike | None, train_groups: ArrayLike | None) -> tuple[Any, Any]:
    """Both as integer arrays whose values are equal where the labels are, or both None."""
    if groups is None and train_groups is None:
        return None, None
    if groups is None or train_groups is None:
        raise InputError("groups and train_groups must be given together")
    first, second = np.atleast_1d(groups), np.atleast_1d(train_groups)
    are_integers = first.dtype.kind in "biu" and second.dtype.kind in "biu"
    if (
        are_integers
        and np.result_type(first, second).kind != "f"
        and first.dtype.isnative
        and second.dtype.isnative
    ):
        return first, second
    codes: dict[Any, int] = {}
    return _coded(groups, codes), _coded(train_groups, codes)


def _coded(labels: ArrayLike, codes: dict[Any, int]) -> Array:
    # A list stays as objects, or NumPy would make the labels 1 and "1" the same text.
    array = np.atleast_1d(np.asarray(labels, object if isinstance(labels, list | tuple) else None))
    numbers = (codes.setdefault(label, len(codes)) for label in array.flat)
    return np.fromiter(numbers, np.int64, array.size).reshape(array.shape)


@twin(as_groups)
def _as_groups_compiled(groups: Any, train_groups: Any) -> Any:
    if is_none(groups) and is_none(train_groups):
        return lambda groups, train_groups: (None, None)
    for labels in groups, train_groups:
        if not (isinstance(labels, types.Array) and isinstance(labels.dtype, types.Integer)):
            raise TypeError(
                f"inside @njit, groups and train_groups are integer arrays, not {labels}"
            )
    return lambda groups, train_groups: (groups, train_groups)


@driver
def labels_for(values: Array | None, name: str, rows: int) -> Labels:
    """Describe one value for each of `rows` rows."""
    if values is None:
        return NO_LABELS
    if values.ndim != 1 or values.size != rows:
        raise InputError("{} must be 1-D, with one value for each of {} rows", name, rows)
    size = -values.itemsize if _is_signed(values) else values.itemsize
    return Labels(address_of(values), values.strides[0], size)


def _is_signed(values: Array) -> bool:
    return values.dtype.kind == "i"


@twin(_is_signed)
def _is_signed_compiled(values: Any) -> Any:
    is_signed = getattr(values.dtype, "signed", False)
    return lambda values: is_signed
