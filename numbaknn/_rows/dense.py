"""Describe a NumPy array of any type and layout, or a container in its place, as `Rows`."""

from typing import Any

from numbaknn._rows.container import Container, ContainerType
from numbaknn._rows.rows import DENSE, Rows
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


def describe(array: Array | Container) -> Rows:
    """Where a 1-D or 2-D array's values are. The caller keeps the array alive."""
    if isinstance(array, Container):
        return array.describe()
    size, strides = len(array) if array.ndim == 2 else 1, (array.strides[0], array.strides[-1])
    layout = *strides, *LAYOUTS[array.dtype]
    return Rows(address_of(array), size, array.shape[-1], *layout, DENSE, 0, 0)


@twin(describe)
def _describe_compiled(array: Any) -> Any:
    if isinstance(array, ContainerType):
        return lambda array: array.describe()
    kind, is_table = _KINDS[as_dtype(array.dtype)], array.ndim == 2

    def describe_array(array: Array) -> Rows:
        size, strides = len(array) if is_table else 1, (array.strides[0], array.strides[-1])
        layout = *strides, kind, array.itemsize, 0
        return Rows(address_in(array), size, array.shape[-1], *layout, DENSE, 0, 0)

    return describe_array
