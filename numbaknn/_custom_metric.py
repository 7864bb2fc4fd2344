"""A user's `@njit` metric as a C function pointer, so that no kernel is compiled again for it."""

import functools
import math
from typing import Any

from llvmlite import ir
from numba import njit
from numba.core import cgutils, errors, types
from numba.extending import intrinsic

from numbaknn._runtime.compiling import interrupts_held
from numbaknn._runtime.pointers import INT64, build_view


@functools.cache
@interrupts_held()
def custom_address(metric: Any) -> int:
    """`wrap_custom`, from Python."""
    _compile_custom(metric)
    return int(_address_of_custom(metric))


def _compile_custom(metric: Any) -> Any:
    row = types.Array(types.float64, 1, "C")
    try:
        signature = types.Dispatcher(metric).get_call_type(metric.typingctx, (row, row), {})
    except errors.TypingError as error:
        raise TypeError(f"metric does not compile for two 1-D float64 rows: {error}") from None
    if signature is None or not isinstance(signature.return_type, types.Integer | types.Float):
        raise TypeError("metric must take two 1-D float64 rows and return a real number")
    return metric.overloads[signature.args]


@intrinsic
def wrap_custom(_: Any, metric: Any) -> Any:
    """The address of a C function that calls the user's, and turns any error into NaN."""
    compiled = _compile_custom(metric.dispatcher)
    result, arguments = compiled.signature.return_type, compiled.signature.args

    def build(context: Any, outer: Any, signature: Any, values: Any) -> Any:
        context.add_linking_libs([compiled.library])
        name = outer.module.get_unique_name("custom_metric")
        wrapper = ir.Function(outer.module, ir.FunctionType(ir.DoubleType(), [INT64] * 3), name)
        wrapper.linkage = "internal"
        builder = ir.IRBuilder(wrapper.append_basic_block())
        *addresses, width = wrapper.args
        rows = [build_view(context, builder, arguments[0], at, [width]) for at in addresses]
        function = context.declare_function(builder.module, compiled.fndesc)
        status, value = context.call_conv.call_function(builder, function, result, arguments, rows)
        with cgutils.if_unlikely(builder, status.is_error):
            builder.ret(ir.DoubleType()(math.nan))
        builder.ret(context.cast(builder, value, result, types.float64))
        return outer.ptrtoint(wrapper, INT64)

    return types.int64(metric), build


@njit
def _address_of_custom(metric: Any) -> int:
    return wrap_custom(metric)
