"""Copy, join and convert tables of any kind of row."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from numbaknn._rows.container import Container, with_parts
from numbaknn._rows.packed import PackedBits
from numbaknn._rows.sparse import SparseRows
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.memory import Array

Table = Any  # An array, or a container that stands in for one.


def _arrays_of(table: Table) -> list[Array]:
    return table.arrays if isinstance(table, Container) else [table]


def frozen(table: Table) -> Table:
    """Make a table of our own read-only."""
    for array in _arrays_of(table):
        array.flags.writeable = False
    return table


def copy_of(table: Table) -> Table:
    if isinstance(table, Container):
        return frozen(table.copy())
    return frozen(np.array(table, table.dtype.newbyteorder("="), order="C"))


def is_unchanging(table: Table) -> bool:
    """Whether a table is read-only, and so is every array that it is a view of."""
    base: Any
    for base in _arrays_of(table):
        while isinstance(base, np.ndarray):
            if base.flags.writeable:
                return False
            base = base.base
    return True


def joined(tables: Sequence[Table]) -> Table:
    """A copy of tables of one kind. NumPy's common type holds every value that a search takes."""
    if isinstance(tables[0], Container):
        return frozen(type(tables[0]).concatenate(tables))
    return frozen(np.concatenate(tables))


def in_kind_of(model: Table, table: Table) -> Table:
    """The same rows, stored as `model` stores its own."""
    if isinstance(table, type(model) if isinstance(model, Container) else np.ndarray):
        return table
    dense = _dense_form(table)
    if isinstance(model, SparseRows):
        return SparseRows.from_dense(dense)
    if isinstance(model, PackedBits):
        if not np.isin(dense, (0, 1)).all():
            raise InputError("this index holds packed bits, so rows must hold only 0 and 1")
        return with_parts(model, (np.packbits(dense.astype(bool), axis=1), dense.shape[1]))
    return dense


def _dense_form(table: Table) -> Array:
    if isinstance(table, PackedBits):
        return np.unpackbits(table.codes, axis=1, count=table.shape[1]).view(bool)
    if isinstance(table, SparseRows):
        dense, entries = np.zeros(table.shape, table.dtype), slice(*table.indptr[[0, -1]])
        rows = np.repeat(np.arange(len(table)), np.diff(table.indptr))
        dense[rows, table.indices[entries]] += table.data[entries]
        return dense
    return np.asarray(table)


def as_numbers(numbers: Any) -> Array:
    """Row numbers from one integer or any collection of them, distinct and in rising order."""
    is_bare = isinstance(numbers, Iterable) and not hasattr(numbers, "__getitem__")
    array = np.asarray(list(numbers) if is_bare else numbers)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"numbers must be integers, not {array.dtype}")
    return np.unique(array.astype(np.int64))
