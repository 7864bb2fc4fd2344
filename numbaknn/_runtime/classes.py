"""Let `@njit` code build, receive and use a class whose whole state is the tuple `_state`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from numba import typeof
from numba.core import cgutils, types
from numba.extending import (
    NativeValue,
    intrinsic,
    make_attribute_wrapper,
    models,
    overload,
    overload_method,
    register_model,
    typeof_impl,
    unbox,
)

from numbaknn._runtime.compat import imputils, refresh_types
from numbaknn._runtime.jit import TWIN_OPTIONS, without_keyword_only


class InstanceType(types.Type):
    def __init__(self, name: str, state: Any) -> None:
        self.state = state
        super().__init__(f"{name}({state})")


@register_model(InstanceType)
class _InstanceModel(models.StructModel):
    def __init__(self, manager: Any, instance: InstanceType) -> None:
        super().__init__(manager, instance, [("state", instance.state)])

    # An instance is stored in memory just as it is held. Numba 0.61 assumes so when it hands one to
    # a `prange` loop, though it would otherwise widen each bool to a byte.

    def get_data_type(self) -> Any:
        return self.get_value_type()

    def as_data(self, builder: Any, value: Any) -> Any:
        return value

    def from_data(self, builder: Any, value: Any) -> Any:
        return value

    as_return, from_return = as_data, from_data

    def load_from_data_pointer(self, builder: Any, pointer: Any, align: Any = None) -> Any:
        return builder.load(pointer, align=align)


make_attribute_wrapper(InstanceType, "state", "_state")


def _wrapped(context: Any, builder: Any, instance: InstanceType, state: Any) -> Any:
    record = cgutils.create_struct_proxy(instance)(context, builder)
    record.state = state
    return record._getvalue()


@unbox(InstanceType)
def _unbox(instance: InstanceType, python_object: Any, unboxer: Any) -> Any:
    state = unboxer.pyapi.object_getattr_string(python_object, "_state")
    native = unboxer.unbox(instance.state, state)
    unboxer.pyapi.decref(state)
    value = _wrapped(unboxer.context, unboxer.builder, instance, native.value)
    return NativeValue(value, native.is_error, native.cleanup)


@imputils.lower_constant(InstanceType)
def _refuse_global(context: Any, builder: Any, instance: InstanceType, value: Any) -> Any:
    raise TypeError(f"pass the {type(value).__name__} to the @njit function as an argument")


def accept_instances(cls: Any) -> None:
    """Let instances be passed to `@njit` code."""

    @typeof_impl.register(cls)
    def type_of(instance: Any, context: Any) -> InstanceType:
        # Numba looks for this attribute first, and inspecting the state on each call is slow.
        instance._numba_type_ = InstanceType(cls.__name__, typeof(instance._state))
        return instance._numba_type_


def compile_class(cls: Any, constructor: Callable[[Any], Any], methods: tuple[str, ...]) -> None:
    """`constructor` makes the compiled constructor, given a function from a state to an instance.

    `len` works on instances too.
    """
    accept_instances(cls)

    @intrinsic
    def wrap(_: Any, state: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = _wrapped(context, builder, signature.return_type, values[0])
            return imputils.impl_ret_borrowed(context, builder, signature.return_type, value)

        return InstanceType(cls.__name__, state)(state), lower

    options = {"jit_options": TWIN_OPTIONS, "strict": False}
    overload(cls, **options)(_always(constructor(wrap)))
    overload(len, **options)(lambda self: cls.__len__ if isinstance(self, InstanceType) else None)
    for name in methods:
        method = without_keyword_only(inspect.unwrap(getattr(cls, name)))
        overload_method(InstanceType, name, **options)(_always(method))
    refresh_types()  # The lazy import may have come from a function being compiled.


def _always(function: Any) -> Any:
    """An overload that has the signature of `function`, and chooses it for all types."""
    return functools.wraps(function)(lambda *arguments, **keywords: function)
