"""Rows that are not stored as one plain array, in Python and in compiled code.

A container stands in for an array of rows. It has `shape`, `ndim`, `dtype`, `len`, slices and
`copy`, so callers need not tell the kinds apart, and kernels see it as `Rows`.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numba import typeof
from numba.core import types
from numba.extending import (
    intrinsic,
    overload,
    overload_attribute,
    overload_method,
    typeof_impl,
)

from numbaknn._rows.rows import Rows
from numbaknn._runtime.compat import refresh_types
from numbaknn._runtime.holders import HolderType, hold_last_argument
from numbaknn._runtime.jit import TWIN_OPTIONS, twin
from numbaknn._runtime.memory import Array


class Container:
    """One kind of row. `parts` holds the arguments of its constructor, with the values first.

    The methods down to `copy` are also compiled, so they must be valid in `@njit` code.
    """

    parts: tuple[Any, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the dense form: (rows, width), or (width,) for one row."""
        raise NotImplementedError

    def describe(self) -> Rows:
        """Where the values are. The caller keeps the container alive."""
        raise NotImplementedError

    def between(self, start: int, stop: int) -> Self:
        """The rows of a table from `start` to `stop`, which are in order and in range."""
        raise NotImplementedError

    def as_table(self) -> Self:
        """The same rows in two dimensions."""
        raise NotImplementedError

    def copy(self) -> Self:
        raise NotImplementedError

    def take(self, numbers: Array) -> Self:
        """A copy of the rows of a table with these numbers."""
        raise NotImplementedError

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        """A copy of some tables of one width, one after another."""
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the dense form."""
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def arrays(self) -> list[Array]:
        return [part for part in self.parts if isinstance(part, np.ndarray)]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Self:
        """Some rows, by a slice, their numbers or a mask."""
        if self.ndim != 2 or not (isinstance(rows, slice) or np.ndim(rows) == 1):
            raise TypeError("index a table of rows by a slice, row numbers or a mask")
        if isinstance(rows, slice) and rows.step in (None, 1):
            return _sliced(self, rows)
        return self.take(np.arange(len(self))[rows])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.parts

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype})"


Kind = TypeVar("Kind", bound=Container)


def _sliced(rows: Kind, part: slice) -> Kind:
    start, stop, step = part.indices(len(rows))
    if step != 1:
        raise ValueError("inside @njit, a slice of these rows must have a step of 1")
    return rows.between(start, max(start, stop))


def with_parts(like: Kind, parts: tuple[Any, ...]) -> Kind:
    """A container of the same kind, from parts that need no check."""
    rows = object.__new__(type(like))
    rows.parts = parts
    return rows


class ContainerType(HolderType):
    """Numba's type for a container. Like an array's, it knows `dtype` and `ndim`."""

    attribute = "parts"

    def __init__(self, kind: Any, parts: Any) -> None:
        self.kind, self.held = kind, types.Tuple(tuple(map(types.unliteral, parts)))
        self.dtype, self.ndim = _DENSE_FORMS[kind](self.held)
        super().__init__(f"{kind.__name__}({self.held})")


_DENSE_FORMS: dict[Any, Callable[[Any], tuple[Any, int]]] = {}


def compile_container(
    kind: Any, constructor: Callable[[Any], Any], dense_form: Callable[[Any], tuple[Any, int]]
) -> None:
    """Let `@njit` code build and use a kind of container.

    `constructor` makes the compiled constructor, given a function from parts to a container.
    `dense_form` gives the dense form's dtype and ndim, from the Numba type of the parts.
    """
    _DENSE_FORMS[kind] = dense_form
    kind.__module__ = "numbaknn"  # Pickles name the class, and its file may move.
    build = constructor(_assembler(kind))
    overload(kind, **_OPTIONS)(functools.wraps(build)(lambda *arguments, **keywords: build))
    refresh_types()  # The lazy import may have come from a function being compiled.


def _assembler(kind: Any) -> Any:
    """For compiled code, a function from parts to a container."""

    @intrinsic
    def assemble(_: Any, parts: Any) -> Any:
        container = ContainerType(kind, parts)
        return container(container.held), hold_last_argument

    return assemble


@twin(with_parts)
def _with_parts_compiled(like: Any, parts: Any) -> Any:
    assemble = _assembler(like.kind)
    return lambda like, parts: assemble(parts)


_OPTIONS = {"jit_options": TWIN_OPTIONS, "strict": False}
typeof_impl.register(Container)(lambda rows, _: ContainerType(type(rows), typeof(rows.parts)))
overload_attribute(ContainerType, "shape", **_OPTIONS)(lambda self: self.kind.shape.fget)
overload_attribute(ContainerType, "ndim", **_OPTIONS)(lambda self: lambda self: len(self.shape))
overload_method(ContainerType, "describe", **_OPTIONS)(lambda self: self.kind.describe)
overload_method(ContainerType, "as_table", **_OPTIONS)(lambda self: self.kind.as_table)
overload_method(ContainerType, "copy", **_OPTIONS)(lambda self: self.kind.copy)
overload_method(ContainerType, "between", **_OPTIONS)(lambda self, start, stop: self.kind.between)
twin(len)(lambda self: Container.__len__ if isinstance(self, ContainerType) else None)


@twin(operator.getitem)
def _getitem_compiled(rows: Any, part: Any) -> Any:
    is_table = isinstance(rows, ContainerType) and rows.ndim == 2
    return _sliced if is_table and isinstance(part, types.SliceType) else None
