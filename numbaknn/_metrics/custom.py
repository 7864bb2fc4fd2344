"""A user's `@njit` metric as a C function pointer, so that no kernel is compiled again for it."""

import contextlib
import functools
import inspect
import math
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import config, njit
from numba.core import cgutils, errors, types
from numba.extending import intrinsic, is_jitted

from numbaknn._metrics.metric import KernelMetric, reference
from numbaknn._runtime.compat import launches_threads
from numbaknn._runtime.compiling import compiling
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import INT64, address_in, build_view
from numbaknn._simd.ir import call

_WIDEST_ON_STACK = 1024


def is_njit(function: Any) -> bool:
    """Under NUMBA_DISABLE_JIT, `@njit` leaves a plain function, so any may be one."""
    return is_jitted(function) or (bool(config.DISABLE_JIT) and inspect.isfunction(function))


@functools.cache
@compiling()
def custom_address(metric: Any) -> int:
    """`wrap_custom`, from Python."""
    metric = metric if is_jitted(metric) else njit(metric)
    _compile_custom(metric)
    return int(njit(_address_of_custom)(metric))


def _compile_custom(metric: Any) -> Any:
    row = types.Array(types.float64, 1, "C")
    try:
        signature = types.Dispatcher(metric).get_call_type(metric.typingctx, (row, row), {})
    except errors.TypingError as error:
        raise TypeError(f"metric does not compile for two 1-D float64 rows: {error}") from None
    if signature is None or not isinstance(signature.return_type, types.Integer | types.Float):
        raise TypeError("metric must take two 1-D float64 rows and return a real number")
    compiled = metric.overloads[signature.args]
    if launches_threads(compiled):
        # A launch within a launch aborts the process on the workqueue layer.
        raise TypeError("metric must not use parallel=True; it is already run on all threads")
    return compiled


@contextlib.contextmanager
def _copies(builder: Any, addresses: list[Any], width: Any) -> Iterator[list[Any]]:
    """The addresses of copies of both rows, since a metric may write to them."""
    pointer, size = cgutils.voidptr_t, builder.mul(width, INT64(8))
    on_stack = builder.bitcast(builder.alloca(INT64, 2 * _WIDEST_ON_STACK), pointer)
    start = cgutils.alloca_once_value(builder, on_stack)
    is_wide = builder.icmp_signed(">", width, INT64(_WIDEST_ON_STACK))
    with builder.if_then(is_wide):
        builder.store(call(builder, "malloc", pointer, builder.add(size, size)), start)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(start))):
            builder.ret(ir.DoubleType()(math.nan))
    copies = [builder.load(start), builder.gep(builder.load(start), [size])]
    for copy, address in zip(copies, addresses, strict=True):
        cgutils.raw_memcpy(builder, copy, builder.inttoptr(address, pointer), size, 1)
    yield [builder.ptrtoint(copy, INT64) for copy in copies]
    with builder.if_then(is_wide):
        call(builder, "free", ir.VoidType(), copies[0])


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
        function = context.declare_function(builder.module, compiled.fndesc)
        with _copies(builder, addresses, width) as copies:
            rows = [build_view(context, builder, arguments[0], at, [width]) for at in copies]
            status, value = context.call_conv.call_function(
                builder, function, result, arguments, rows
            )
        with cgutils.if_unlikely(builder, status.is_error):
            builder.ret(ir.DoubleType()(math.nan))
        builder.ret(context.cast(builder, value, result, types.float64))
        return outer.ptrtoint(wrapper, INT64)

    return types.int64(metric), build


def _address_of_custom(metric: Any) -> int:
    return wrap_custom(metric)


@intrinsic
def _call_c_function(_: Any, function: Any, x: Any, y: Any, width: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prototype = ir.FunctionType(ir.DoubleType(), [INT64] * 3)
        return builder.call(builder.inttoptr(values[0], prototype.as_pointer()), values[1:])

    return types.float64(*[types.int64] * 4), build


@reference
def call_users_metric(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    return _call_c_function(metric.function, address_in(x), address_in(y), width)
