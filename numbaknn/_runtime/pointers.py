"""Addresses in compiled code: references to named tuples, views of raw memory, and atomics."""

import ctypes
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

from numbaknn._runtime.compat import AttributeTemplate, imputils, populate_array

INT64 = ir.IntType(64)


class Reference(types.Type):
    """A pointer to a named tuple, read like the tuple. Numba would pass every field separately."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"&{target}")

    def field_type(self, name: str) -> Any:
        field = self.target[self.target.fields.index(name)]
        return Reference(field) if isinstance(field, types.BaseNamedTuple) else field


register_model(Reference)(models.OpaqueModel)


@infer_getattr
class _ReferenceFields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        return reference.field_type(name) if name in reference.target.fields else None


@lower_getattr_generic(Reference)
def _read_field(context: Any, builder: Any, reference: Reference, value: Any, name: str) -> Any:
    record = builder.bitcast(value, context.get_value_type(reference.target).as_pointer())
    pointer = cgutils.gep_inbounds(builder, record, 0, reference.target.fields.index(name))
    field = reference.field_type(name)
    if field != reference.target[reference.target.fields.index(name)]:  # A nested tuple.
        return builder.bitcast(pointer, cgutils.voidptr_t)
    return imputils.impl_ret_borrowed(context, builder, field, builder.load(pointer))


@intrinsic
def refer(_: Any, record: Any) -> Any:
    """A reference to a copy of `record` that lasts until the calling function returns."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, values[0]), cgutils.voidptr_t)

    return Reference(record)(record), build


@intrinsic
def address_in(_: Any, holder: Any) -> Any:
    """The address of an array's first element, or the address that a reference holds."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = values[0]
        if isinstance(holder, types.Array):
            pointer = context.make_array(holder)(context, builder, pointer).data
        return builder.ptrtoint(pointer, INT64)

    return types.int64(holder), build


def build_view(context: Any, builder: Any, array_type: Any, address: Any, shape: Any) -> Any:
    """The LLVM value of a C-ordered array that does not own its memory."""
    element = context.get_data_type(array_type.dtype)
    strides = [INT64(context.get_abi_sizeof(element))]
    for extent in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], extent))
    array = context.make_array(array_type)(context, builder)
    data = builder.inttoptr(address, element.as_pointer())
    populate_array(array, data, shape, strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@intrinsic
def view(_: Any, address: Any, shape: Any, dtype: Any) -> Any:
    """The memory at `address` as an array."""
    array_type = types.Array(dtype.instance_type, len(shape), "C")

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        extents = cgutils.unpack_tuple(builder, values[1])
        return build_view(context, builder, array_type, values[0], extents)

    return array_type(types.int64, types.UniTuple(types.int64, len(shape)), dtype), build


@intrinsic
def peek(_: Any, address: Any, dtype: Any) -> Any:
    """The value at `address`, which need not be aligned."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = context.get_data_type(dtype.instance_type)
        return builder.load(builder.inttoptr(values[0], element.as_pointer()), align=1)

    return dtype.instance_type(types.int64, dtype), build


@intrinsic
def poke(_: Any, address: Any, value: Any) -> Any:
    """Write `value` at `address`, which need not be aligned."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], builder.inttoptr(values[0], values[1].type.as_pointer()), align=1)

    return types.none(types.int64, value), build


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start to bring `address` into the cache. Any address is harmless."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        word = ir.IntType(32)
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        builder.call(function, [pointer, word(0), word(2), word(1)])

    return types.none(types.int64), build


@intrinsic
def stack_cell(_: Any, value: Any) -> Any:
    """The address of an int64 that lasts until the calling function returns."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, values[0]), INT64)

    return types.int64(types.int64), build


@intrinsic(prefer_literal=True)
def stack_buffer(_: Any, cells: Any) -> Any:
    """The address of a constant number of 8-byte cells, which last as `stack_cell` does."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            buffer = builder.alloca(INT64, cells.literal_value)
        buffer.align = 64
        return builder.ptrtoint(buffer, INT64)

    return types.int64(cells), build


def shared_cell(name: str, cell: ctypes.c_int64) -> Any:
    """A function for compiled code that gives the address of `cell`, which Python may change.

    The address is a symbol. A constant would be cached, and carried to other processes.
    """
    symbol = f"numbaknn_{name}"
    binding.add_symbol(symbol, ctypes.addressof(cell))

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        module = builder.module
        variable = module.globals.get(symbol) or ir.GlobalVariable(module, INT64, symbol)
        return builder.ptrtoint(variable, INT64)

    address = intrinsic(lambda _: (types.int64(), build))
    address.cell = cell  # Keeps it alive.
    return address


def _atomic(operation: str) -> Any:
    @intrinsic
    def update(_: Any, address: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            cell = builder.inttoptr(values[0], INT64.as_pointer())
            return builder.atomic_rmw(operation, cell, values[1], "acq_rel")

        return types.int64(types.int64, types.int64), build

    return update


# Each changes the int64 at an address and returns what it held before.
atomic_add = _atomic("add")
atomic_swap = _atomic("xchg")
