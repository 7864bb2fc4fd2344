"""Check `mask`, and describe one value for each row so that kernels read it in place."""

from typing import Any

import numpy as np
from numba.core import types

from numbaknn._api.arrays import ArrayLike
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import Array, address_of
from numbaknn._runtime.optional import is_none
from numbaknn._search.collect.filters import NO_LABELS, RowLabels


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


@driver
def labels_for(values: Array | None, name: str, rows: int) -> RowLabels:
    """Describe one value for each of `rows` rows."""
    if values is None:
        return NO_LABELS
    if values.ndim != 1 or values.size != rows:
        raise InputError("{} must be 1-D, with one value for each of {} rows", name, rows)
    size = -values.itemsize if _is_signed(values) else values.itemsize
    return RowLabels(address_of(values), values.strides[0], size)


def _is_signed(values: Array) -> bool:
    return values.dtype.kind == "i"


@twin(_is_signed)
def _is_signed_compiled(values: Any) -> Any:
    is_signed = getattr(values.dtype, "signed", False)
    return lambda values: is_signed
