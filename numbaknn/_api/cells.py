"""Turn lists, tensors and columns into arrays of real numbers, with no value changed."""

import numbers
import reprlib
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from numbaknn._api.arrow import keeping_nulls
from numbaknn._rows.dense import LAYOUTS
from numbaknn._runtime.errors import InputError, quote_column
from numbaknn._runtime.memory import Array

_Real = numbers.Real | np.bool_ | Decimal


class Origin(NamedTuple):
    """Where some cells came from, for messages."""

    argument: str
    column: str | None = None  # Its name, if the cells are one column of a frame.
    names: Sequence[str] | None = None  # Their names, if the cells are one row of a frame.

    @property
    def within(self) -> str:
        return "" if self.column is None else f" in column {quote_column(self.column)}"

    def locate(self, position: int, shape: tuple[int, ...]) -> str:
        """The row and column of the cell at a flat position."""
        is_row = len(shape) < 2 and self.column is None
        row, column = (0, position) if is_row else divmod(position, int(np.prod(shape[1:])))
        name = self.names[column] if is_row and self.names else self.column
        name = str(column) if name is None else name
        return f"at row {row}, column {quote_column(name)}"


def as_reals(data: Any, origin: Origin) -> Array:
    """`data` in a type that kernels read. A column of vectors becomes a 2-D array."""
    if getattr(getattr(data, "dtype", None), "fields", None):  # Its names would be lost.
        raise TypeError(f"{origin.argument} holds structs{origin.within}; pass them as columns")
    is_list = isinstance(data, list | tuple)
    _refuse_masked(data if is_list else [data], origin)
    try:
        array = _as_numpy(data)
    except ValueError as error:
        message = "{} must have rows of equal width{}: {}"
        raise InputError(message, origin.argument, origin.within, error) from None
    if array.dtype == object and array.ndim == 1 and _holds_vectors(array):
        return _from_vectors(array.tolist(), origin)
    if array.dtype == object:
        return _from_objects(array, origin)
    if is_list and array.dtype == np.float64 and may_be_rounded(array):
        return _from_objects(np.array(_untracked(data), object), origin)
    if array.dtype in LAYOUTS:
        return array
    if np.can_cast(array.dtype, np.float32):  # bfloat16, and the 8-bit floats.
        return array.astype(np.float32)
    what = {"c": "complex", "U": "text", "S": "text"}.get(array.dtype.kind, array.dtype)
    raise TypeError(
        f"{origin.argument} holds {what} data{origin.within}; pass bool, integers or floats "
        "of up to 64 bits"
    )


def may_be_rounded(array: Array) -> bool:
    """Whether some value is so large that float64 skips integers near it."""
    if array.size == 0:
        return False
    least, most = np.fmin.reduce(array, axis=None), np.fmax.reduce(array, axis=None)
    return max(-float(least), float(most)) >= 2**53


def _refuse_masked(parts: Sequence[Any], origin: Origin) -> None:
    has_masks = any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, parts)))
    if has_masks and any(map(np.ma.is_masked, parts)):
        raise InputError("{} has masked cells; fill or drop them first", origin.argument)


def _as_numpy(data: Any) -> Array:
    try:
        return np.asarray(keeping_nulls(data))
    except (RuntimeError, TypeError):  # Only now is it worth looking through lists for tensors.
        return np.asarray(_untracked(data))


def _untracked(data: Any) -> Any:
    """`data` with arrays or scalars for its tensors, which NumPy refuses if they are tracked."""
    if isinstance(data, list | tuple):
        return [_untracked(part) for part in data]
    if not hasattr(type(data), "detach"):
        return data
    try:
        return np.asarray(data.detach())[()]
    except TypeError:  # NumPy has no bfloat16.
        return np.asarray(data.detach().float())[()]


def _holds_vectors(cells: Array) -> bool:
    one_of_each_type = dict(zip(map(type, cells), cells, strict=True))
    return any(map(_is_vector, one_of_each_type.values()))


def _is_vector(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def _from_vectors(vectors: list[Any], origin: Origin) -> Array:
    """Stack a column whose cells are arrays, lists or tensors."""
    widths = np.array([len(vector) if _is_vector(vector) else -1 for vector in vectors])
    name, row = origin.argument, int(widths.argmin())
    if widths[row] < 0:
        raise InputError("{} has no vector at row {}{}", name, row, origin.within)
    if row := int((widths != widths[0]).argmax()):
        message = "{} must have rows of equal width{}: row 0 has {} values, and row {} has {}"
        raise InputError(message, name, origin.within, widths[0], row, widths[row])
    return as_reals(vectors, origin)


def _from_objects(cells: Array, origin: Origin) -> Array:
    """Python objects as float64. Only the doubtful ones are visited one by one."""
    if not all(issubclass(kind, _Real) for kind in set(map(type, cells.flat))):
        position = next(at for at, cell in enumerate(cells.flat) if not isinstance(cell, _Real))
        what, where = _in_brief(cells.flat[position]), origin.locate(position, cells.shape)
        raise TypeError(f"{origin.argument} holds {what} {where}, which is not a real number")
    try:
        values = cells.astype(np.float64)
    except OverflowError:
        values = np.full(cells.shape, np.inf)  # The loop below finds the integer.
    for position in np.flatnonzero(np.abs(values) >= 2**53).tolist():
        if _is_inexact_integer(cells.flat[position]):
            message = "{} holds an integer that float64 cannot hold exactly {}"
            raise InputError(message, origin.argument, origin.locate(position, cells.shape))
    return values


def _is_inexact_integer(cell: Any) -> bool:
    is_finite = cell == cell and abs(cell) != np.inf
    return (
        is_finite
        and not isinstance(cell, float)
        and (int(cell).bit_length() > 1023 or int(float(cell)) != int(cell))
    )


def _in_brief(cell: Any) -> str:
    if _is_vector(cell):
        return "a vector"
    return f"text {reprlib.repr(cell)}" if isinstance(cell, str) else reprlib.repr(cell)
