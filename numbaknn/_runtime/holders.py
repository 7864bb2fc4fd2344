"""Numba types for Python objects that compiled code knows by one attribute alone."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import NativeValue, make_attribute_wrapper, models, register_model, unbox

from numbaknn._runtime.compat import imputils


class HolderType(types.Type):
    """A subclass names the attribute, and gives its Numba type as `held`."""

    attribute: str
    held: Any

    def __init_subclass__(cls) -> None:
        register_model(cls)(_HolderModel)
        make_attribute_wrapper(cls, "held", cls.attribute)
        unbox(cls)(_unboxed)


class _HolderModel(models.StructModel):
    def __init__(self, manager: Any, holder: HolderType) -> None:
        super().__init__(manager, holder, [("held", holder.held)])

    # A holder is stored in memory just as it is passed. Numba 0.61 assumes so when it hands one to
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


def _unboxed(holder: HolderType, python_object: Any, unboxer: Any) -> Any:
    builder = unboxer.builder
    held = unboxer.pyapi.object_getattr_string(python_object, holder.attribute)
    with builder.if_then(cgutils.is_null(builder, held), likely=False):
        builder.ret(held)  # Ctrl-C, or no memory, while a property was being worked out.
    native = unboxer.unbox(holder.held, held)
    unboxer.pyapi.decref(held)
    value = unboxer.context.make_tuple(builder, holder, [native.value])
    return NativeValue(value, native.is_error, native.cleanup)


def hold_last_argument(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The code of an intrinsic that returns a holder."""
    value = context.make_tuple(builder, signature.return_type, values[-1:])
    return imputils.impl_ret_borrowed(context, builder, signature.return_type, value)
