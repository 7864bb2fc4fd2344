"""1-D arrays that grow by `realloc`, which moves a large block's pages rather than copy them."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._runtime.jit import twin
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import INT64, build_view


def grown(array: Array, size: int) -> Array:
    """`array` with `size` cells. It is empty or from an earlier call, and nothing views it."""
    array.resize(size, refcheck=False)
    return array


@intrinsic
def _reallocated(_: Any, array: Any, size: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        old, nrt = context.make_array(array)(context, builder, values[0]), context.nrt
        byte_count = builder.add(builder.mul(values[1], old.itemsize), INT64(1))  # Never 0.
        owner = cgutils.alloca_once_value(builder, old.meminfo)
        with builder.if_else(cgutils.is_scalar_zero(builder, old.nitems)) as (if_empty, otherwise):
            with if_empty:
                builder.store(nrt.meminfo_new_varsize(builder, byte_count), owner)
            with otherwise:
                nrt.meminfo_varsize_realloc(builder, old.meminfo, byte_count)
                nrt.incref(builder, array, values[0])
        address = builder.ptrtoint(nrt.meminfo_data(builder, builder.load(owner)), INT64)
        view = build_view(context, builder, array, address, [values[1]])
        new = context.make_array(array)(context, builder, view)
        new.meminfo = builder.load(owner)
        return new._getvalue()

    return array(array, types.int64), build


twin(grown)(lambda array, size: lambda array, size: _reallocated(array, size))
