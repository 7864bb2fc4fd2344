"""Call a kernel through its address, so that its callers are compiled once for all such kernels."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from numbaknn._runtime.pointers import INT64


def kernel_address(kernel: Any, arguments: tuple[Any, ...]) -> int:
    """Compile or load `kernel` for some Numba types, each of which is an int64 or a reference."""
    return int(kernel.link(arguments).address)


def emit_kernel_address(context: Any, builder: Any, kernel: Any, arguments: tuple[Any, ...]) -> Any:
    """`kernel_address` inside an intrinsic. It is a symbol, so the caller can be cached."""
    return builder.ptrtoint(kernel.link(arguments).declare(context, builder), INT64)


def emit_call_at(context: Any, builder: Any, address: Any, result: Any, values: Any) -> Any:
    """`call_at` inside an intrinsic. It gives Numba's status, and then what the kernel returned."""
    words = (types.int64,) * len(values)
    prototype = context.call_conv.get_function_type(result, words)
    function = builder.inttoptr(address, prototype.as_pointer())
    return context.call_conv.call_function(builder, function, result, words, values)


@intrinsic
def call_at(_: Any, address: Any, dtype: Any, arguments: Any) -> Any:
    """Call a kernel that returns a `dtype`. Pass a tuple of int64, with references as addresses."""
    result, words = dtype.instance_type, (types.int64,) * len(arguments)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = cgutils.unpack_tuple(builder, values[2])
        return emit_call_at(context, builder, values[0], result, arguments)[1]

    return result(types.int64, dtype, types.Tuple(words)), build
