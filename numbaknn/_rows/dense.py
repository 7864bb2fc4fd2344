"""Describe a NumPy array of any type and layout as `Rows`."""

from typing import Any

from numbaknn._rows.rows import Rows
from numbaknn._runtime.compat import as_dtype
from numbaknn._runtime.jit import twin
from numbaknn._runtime.memory import Array, address_of
from numbaknn._runtime.pointers import address_in
from numbaknn._simd.widen import DTYPES

_KINDS = {dtype: kind for kind, dtype in enumerate(DTYPES)}
LAYOUTS = {
    dtype.newbyteorder(order): (kind, dtype.itemsize, int(not dtype.newbyteorder(order).isnative))
    for dtype, kind in _KINDS.items()
    for order in ("<", ">")
}


def describe(array: Array) -> Rows:
    """Where a 1-D or 2-D array's values are. The caller keeps the array alive."""
    size, strides = len(array) if array.ndim == 2 else 1, (array.strides[0], array.strides[-1])
    return Rows(address_of(array), size, array.shape[-1], *strides, *LAYOUTS[array.dtype])


@twin(describe)
def _describe_compiled(array: Any) -> Any:
    kind, is_table = _KINDS[as_dtype(array.dtype)], array.ndim == 2

    def describe_array(array: Array) -> Rows:
        size, strides = len(array) if is_table else 1, (array.strides[0], array.strides[-1])
        return Rows(address_in(array), size, array.shape[-1], *strides, kind, array.itemsize, 0)

    return describe_array
