"""Turn the rows that users pass, from Python or from `@njit`, into arrays, or say why not."""

from typing import Any, cast

import numpy as np
from numba.core import types

from numbaknn._api.frames import as_table
from numbaknn._rows.canonical import canonical
from numbaknn._rows.container import Container, ContainerType
from numbaknn._rows.dense import LAYOUTS, describe
from numbaknn._rows.rows import Rows
from numbaknn._rows.sparse import SparseRows
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import Array

ArrayLike = Any


def as_array(data: ArrayLike, name: str) -> Array:
    """`data` as an array of real numbers, without a copy where it already is one.

    Sparse rows and packed bits come back as a `Container`, which stands in for an array.
    """
    if type(data) is np.ndarray and data.dtype in LAYOUTS:
        return data
    return cast(Array, as_table(data, name).values)


@twin(as_array)
def _as_array_compiled(data: Any, name: Any) -> Any:
    if isinstance(data, ContainerType):
        if data.kind is SparseRows:
            return lambda data, name: canonical(data, name)
        return lambda data, name: data
    is_real = isinstance(getattr(data, "dtype", None), types.Boolean | types.Integer | types.Float)
    if not (isinstance(data, types.Array) and is_real and data.ndim in (1, 2)):
        raise TypeError(
            f"inside @njit, pass rows as a 1-D or 2-D array of real numbers, not {data}"
        )
    return lambda data, name: data


def at_least_2d(rows: Array) -> Array:
    return rows.as_table() if isinstance(rows, Container) else np.atleast_2d(rows)


@twin(at_least_2d)
def _at_least_2d_compiled(rows: Any) -> Any:
    if isinstance(rows, ContainerType):
        return lambda rows: rows.as_table()
    return lambda rows: np.atleast_2d(rows)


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
