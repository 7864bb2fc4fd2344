"""Turn `mask`, `groups` and `train_groups` into the flat arrays that kernels read."""

from typing import Any

import numpy as np
from numba.core import types

from numbaknn._arguments import ArrayLike, is_none
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import Array, address_of


def as_mask(mask: ArrayLike | None) -> Array | None:
    if mask is None:
        return None
    array = np.asarray(mask)
    if array.dtype != bool:
        raise TypeError(f"mask must hold True or False for each training row, not {array.dtype}")
    return np.ascontiguousarray(array)


@twin(as_mask)
def _as_mask_compiled(mask: Any) -> Any:
    if is_none(mask):
        return lambda mask: None
    if not (isinstance(mask, types.Array) and mask.dtype == types.boolean):
        raise TypeError(f"mask must be an array of bool, not {mask}")
    return lambda mask: np.ascontiguousarray(mask)


def as_groups(groups: ArrayLike | None, train_groups: ArrayLike | None) -> tuple[Any, Any]:
    """Both as int64 arrays whose values are equal where the labels are, or both None."""
    if groups is None and train_groups is None:
        return None, None
    if groups is None or train_groups is None:
        raise InputError("groups and train_groups must be given together")
    arrays = [np.atleast_1d(labels) for labels in (groups, train_groups)]
    if all(np.can_cast(labels.dtype, np.int64) for labels in arrays):
        coded = [np.ascontiguousarray(labels, np.int64) for labels in arrays]
    else:
        codes: dict[Any, int] = {}
        coded = [_coded(labels, codes) for labels in (groups, train_groups)]
    return coded[0], coded[1]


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
    return lambda groups, train_groups: (groups.astype(np.int64), train_groups.astype(np.int64))


@driver
def address_for(values: Array | None, name: str, rows: int) -> int:
    """The address of one value for each of `rows` rows, or 0 for None."""
    if values is None:
        return 0
    if values.ndim != 1 or values.size != rows:
        raise InputError("{} must be 1-D, with one value for each of {} rows", name, rows)
    return address_of(values)
