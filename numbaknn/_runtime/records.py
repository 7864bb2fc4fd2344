"""A list of named tuples that Python and compiled code both read, and that is cheap to pass.

Numba takes microseconds to unpack one nested tuple, and has no list that a kernel can read. Here
the tuples are unpacked once, into a table of their native bytes.
"""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numba import typeof
from numba.core import cgutils, types
from numba.extending import (
    intrinsic,
)

from numbaknn._runtime.compat import imputils
from numbaknn._runtime.holders import HolderType, hold_last_argument
from numbaknn._runtime.jit import entry_kernel, twin
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import Reference, address_in

Record = TypeVar("Record")

_TABLE = types.uint8[:, ::1]


class _Table(np.ndarray):
    """Compiled code that holds this array thereby holds all that its bytes point to."""

    owners: Any


class Records(Generic[Record]):
    """One or more named tuples of one class, whose fields must always have the same types.

    `owners` stay alive with them: the arrays that they know only by address.
    """

    def __init__(self, records: Sequence[Record], owners: Any) -> None:
        self._records, self._owners = tuple(records), owners

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, place: int) -> Record:
        return self._records[place]

    def __iter__(self) -> Iterator[Record]:
        return iter(self._records)

    @property
    def _numba_type_(self) -> "RecordsType":
        kind = type(self[0])
        if kind not in _TYPES:
            _TYPES[kind] = RecordsType(typeof(self[0]))
        return _TYPES[kind]

    @functools.cached_property
    def table(self) -> Array:
        write = _writer_for(self._numba_type_)
        table = _Table((len(self), write(self[0], 0)), np.uint8)
        table.owners, start = (self._records, self._owners), table.ctypes.data
        for place, record in enumerate(self._records):
            write(record, start + place * table.shape[1])
        return table


class RecordsType(HolderType):
    attribute = "table"
    held = _TABLE

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"Records({record})")


_TYPES: dict[type, RecordsType] = {}


def _disowned(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """The same value, with arrays that count no references."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo, array.parent = array.meminfo.type(None), array.parent.type(None)
        return array._getvalue()
    for place, field in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
        member = _disowned(context, builder, field, builder.extract_value(value, place))
        value = builder.insert_value(value, member, place)
    return value


@intrinsic
def _store(_: Any, record: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = _disowned(context, builder, record, values[0])
        with builder.if_then(cgutils.is_not_null(builder, values[1])):
            builder.store(value, builder.inttoptr(values[1], value.type.as_pointer()), align=1)
        return context.get_constant(types.int64, context.get_abi_sizeof(value.type))

    return types.int64(record, types.int64), build


@entry_kernel
def _write(record: Any, address: int) -> int:
    """Write a record's bytes, unless the address is 0. Return their number."""
    return _store(record, address)


@functools.cache
def entry_point(kernel: Any, *arguments: Any) -> Any:
    """An entry kernel for some Numba types, which skips the inspection of its arguments."""
    return kernel.compile(arguments)


@functools.cache
def _writer_for(records: RecordsType) -> Any:
    """This type hashes by its name. A record's own type would hash every field."""
    return entry_point(_write, records.record, types.int64)


@intrinsic
def refer_to(_: Any, records: Any, place: Any) -> Any:
    """A reference to one of some records, or of a plain tuple of them. Indexing copies it whole."""
    is_table = isinstance(records, RecordsType)
    record = records.record if is_table else records.dtype

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if is_table:
            table = builder.extract_value(values[0], 0)
            start = context.make_array(_TABLE)(context, builder, table).data
        else:
            start = cgutils.alloca_once_value(builder, values[0])
        first = builder.bitcast(start, context.get_value_type(record).as_pointer())
        return builder.bitcast(builder.gep(first, [values[1]]), cgutils.voidptr_t)

    return Reference(record)(records, types.int64), build


@intrinsic
def dereference(_: Any, reference: Any) -> Any:
    """A copy of the named tuple that a reference points to."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.get_value_type(reference.target).as_pointer()
        value = builder.load(builder.bitcast(values[0], pointer))
        return imputils.impl_ret_borrowed(context, builder, reference.target, value)

    return reference.target(reference), build


@intrinsic
def _assemble(_: Any, example: Any, table: Any) -> Any:
    return RecordsType(example)(example, _TABLE), hold_last_argument


def borrow_records(records: Sequence[Record]) -> Records[Record]:
    """A list whose caller keeps the tuples and their arrays alive, as compiled code must."""
    return Records(records, None)


@twin(borrow_records)
def _borrow_records_compiled(records: Any) -> Any:
    def fill_table(records: Sequence[Any]) -> Any:
        table = np.empty((len(records), _write(records[0], 0)), np.uint8)
        for place in range(len(records)):
            _write(records[place], address_in(table[place]))
        return _assemble(records[0], table)

    return fill_table


@twin(len)
def _length_compiled(records: Any) -> Any:
    return (lambda records: len(records.table)) if isinstance(records, RecordsType) else None


@twin(operator.getitem)
def _getitem_compiled(records: Any, place: Any) -> Any:
    if not isinstance(records, RecordsType):
        return None
    return lambda records, place: dereference(refer_to(records, place))
