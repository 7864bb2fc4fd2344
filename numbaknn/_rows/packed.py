"""Rows of yes-or-no columns, packed eight to a byte."""

import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numba.core import types

from numbaknn._rows.container import Container, ContainerType, compile_container, with_parts
from numbaknn._rows.dense import LAYOUTS, describe
from numbaknn._rows.rows import PACKED, Rows
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, formula, twin
from numbaknn._runtime.memory import Array
from numbaknn._runtime.optional import either

_BOOL = LAYOUTS[np.dtype(bool)]
_NOT_CODES = "codes must be a 1-D or 2-D array of uint8, as from np.packbits(rows, axis=-1)"


@formula
def packed_rows(codes: Rows, width: int) -> Rows:
    """The rows of bits that some rows of bytes hold."""
    strides = codes.row_stride, codes.column_stride
    return Rows(codes.address, codes.size, width, *strides, *_BOOL, PACKED, 0, 0)


class PackedBits(Container):
    """Bool rows as `np.packbits(rows, axis=-1)` gives them, without a copy.

    `width` is the number of columns, if that is not eight for each byte. Later bits are ignored.
    """

    def __init__(self, codes: Any, width: int | None = None) -> None:
        self.parts = _checked_parts(
            _as_codes(codes), width if width is None else operator.index(width)
        )

    @property
    def codes(self) -> Array:
        return np.asarray(self.parts[0])

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.parts[0].shape[:-1], self.parts[1])

    def describe(self) -> Rows:
        return packed_rows(describe(self.parts[0]), self.parts[1])

    def between(self, start: int, stop: int) -> Self:
        return with_parts(self, (self.parts[0][start:stop], self.parts[1]))

    def as_table(self) -> Self:
        return with_parts(self, (np.atleast_2d(self.parts[0]), self.parts[1]))

    def copy(self) -> Self:
        return with_parts(self, (self.parts[0].copy(), self.parts[1]))

    def __getitem__(self, rows: int | slice | Array) -> Self:
        """One row by its number, or some rows."""
        if self.ndim == 2 and isinstance(rows, int | np.integer) and not isinstance(rows, bool):
            return with_parts(self, (self.parts[0][rows], self.parts[1]))
        return super().__getitem__(rows)

    def take(self, numbers: Array) -> Self:
        return with_parts(self, (self.codes[numbers], self.parts[1]))

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        return cls(np.concatenate([table.codes for table in tables]), tables[0].shape[1])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(bool)


def _as_codes(codes: Any) -> Array:
    array = np.asarray(codes)
    if array.dtype != np.uint8 or array.ndim not in (1, 2):
        raise TypeError(f"{_NOT_CODES}, not {array.ndim}-D {array.dtype}")
    return array


@twin(_as_codes)
def _as_codes_compiled(codes: Any) -> Any:
    if not (isinstance(codes, types.Array) and codes.dtype == types.uint8 and codes.ndim in (1, 2)):
        raise TypeError(f"{_NOT_CODES}, not {codes}")
    return lambda codes: codes


@driver
def _checked_parts(codes: Array, width: int | None) -> tuple[Array, int]:
    most = 8 * codes.shape[-1]
    columns = int(either(width, most))
    if not max(0, most - 7) <= columns <= most:
        message = "width must be from {} to {} for codes of this many bytes, not {}"
        raise InputError(message, max(0, most - 7), most, columns)
    return codes, columns


@twin(operator.getitem)
def _row_compiled(rows: Any, number: Any) -> Any:
    is_table = isinstance(rows, ContainerType) and rows.kind is PackedBits and rows.ndim == 2
    if is_table and isinstance(number, types.Integer):
        return lambda rows, number: PackedBits(rows.parts[0][number], rows.parts[1])
    return None


def _constructor(assemble: Any) -> Any:
    return lambda codes, width=None: assemble(_checked_parts(_as_codes(codes), width))


compile_container(PackedBits, _constructor, lambda parts: (types.boolean, parts[0].ndim))
