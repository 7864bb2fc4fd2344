"""Turn the rows that users pass, from Python or from `@njit`, into arrays, or say why not."""

import numbers
from typing import Any

import numpy as np
from numba.core import types

from numbaknn._rows.dense import LAYOUTS, describe
from numbaknn._rows.rows import Rows
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import Array

ArrayLike = Any


def as_array(data: ArrayLike, name: str) -> Array:
    """`data` as an array of real numbers, without a copy where it already is one."""
    if type(data) is np.ndarray and data.dtype in LAYOUTS:
        return data
    if hasattr(data, "tocsr"):
        raise TypeError(f"{name} is sparse, which is not supported; pass {name}.toarray()")
    parts = data if isinstance(data, list | tuple) else [data]
    if any(isinstance(part, np.ma.MaskedArray) and np.ma.is_masked(part) for part in parts):
        raise InputError("{} has masked cells; fill or drop them first", name)
    try:
        array = np.asarray(data.detach() if hasattr(data, "detach") else data)
    except ValueError as error:
        raise InputError("{} must have rows of equal width: {}", name, error) from None
    if array.dtype == object or _may_have_rounded(data, array):
        return _from_objects(data, name)
    if array.dtype not in LAYOUTS:
        what = {"c": "complex", "U": "text", "S": "text"}.get(array.dtype.kind, array.dtype)
        raise TypeError(f"{name} holds {what} data; pass bool, integers or float16, 32 or 64")
    return array


def _may_have_rounded(data: ArrayLike, array: Array) -> bool:
    """NumPy and pandas silently round large integers that they find among floats."""
    is_mixed = isinstance(data, list | tuple) or hasattr(data, "columns")
    if not is_mixed or array.dtype != np.float64 or array.size == 0:
        return False
    has_integers = not hasattr(data, "to_numpy") or any(
        getattr(dtype, "kind", "i") != "f" for dtype in getattr(data, "dtypes", [int])
    )
    return has_integers and bool(max(array.max(), -array.min()) >= 2**53)


def _from_objects(data: ArrayLike, name: str) -> Array:
    cells = np.asarray(data.astype(object) if hasattr(data, "astype") else data, dtype=object)
    table = np.atleast_2d(cells)
    for (row, column, *_), value in np.ndenumerate(table):
        if type(value) is float or (type(value) is int and abs(value) <= 2**53):
            continue
        where = f"at row {row}, column {column}"
        if isinstance(value, numbers.Integral):
            if int(value).bit_length() > 1023 or int(float(value)) != int(value):
                raise InputError(
                    "{} holds an integer that float64 cannot hold exactly {}", name, where
                )
        elif not isinstance(value, numbers.Real | np.bool_):
            what = "text " if isinstance(value, str) else ""
            raise TypeError(f"{name} holds {what}{value!r} {where}, which is not a real number")
    return cells.astype(np.float64)


@twin(as_array)
def _as_array_compiled(data: Any, name: Any) -> Any:
    is_real = isinstance(getattr(data, "dtype", None), types.Boolean | types.Integer | types.Float)
    if not (isinstance(data, types.Array) and is_real and data.ndim in (1, 2)):
        raise TypeError(
            f"inside @njit, pass rows as a 1-D or 2-D array of real numbers, not {data}"
        )
    return lambda data, name: data


@driver
def query_rows(array: Array, name: str) -> Rows:
    """Describe a table of rows, or one row given as a 1-D array."""
    if array.ndim != 1 and array.ndim != 2:
        raise InputError("{} must be 2-D, with one sample a row, not {}-D", name, array.ndim)
    if array.shape[-1] == 0:
        raise InputError("{} has no columns", name)
    return describe(array)


@driver
def table_rows(array: Array, name: str) -> Rows:
    """Describe a table of rows."""
    if array.ndim == 1:
        raise InputError("{0} must be 2-D, with one sample a row; try {0}.reshape(-1, 1)", name)
    return query_rows(array, name)


@driver
def check_widths(queries: Rows, train: Rows) -> None:
    if queries.width != train.width:
        message = "X and X_train have unequal widths: {} and {} columns"
        raise InputError(message, queries.width, train.width)


def shaped_like(queries: Array, result: Array) -> Array:
    """A result with one row a query, or that row alone for a 1-D query."""
    return result[0] if queries.ndim < result.ndim else result


@twin(shaped_like)
def _shaped_like_compiled(queries: Any, result: Any) -> Any:
    if queries.ndim < result.ndim:
        return lambda queries, result: result[0]
    return lambda queries, result: result
