"""Read a pandas, Polars or Arrow frame column by column, through Narwhals."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from numbaknn._api.cells import Origin, as_reals, may_be_rounded
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.memory import Array

_Named = tuple[Array, list[str] | None]


def read_frame(data: Any, argument: str) -> _Named:
    """The rows, and a name for each of their columns. A lone column of vectors gives no names."""
    frame, names = _open_frame(data)
    return _by_columns(frame, names, argument)


def _open_frame(data: Any) -> tuple[Any, list[str]]:
    """A Narwhals frame, and the names of its columns."""
    # Narwhals refuses repeated names, which pandas and Arrow allow.
    if hasattr(type(data), "set_axis"):
        names = list(map(str, data.columns.tolist()))
        return nw.from_native(data.set_axis(range(len(names)), axis=1)), names
    if hasattr(type(data), "rename_columns"):
        numbered = data.rename_columns([str(number) for number in range(data.num_columns)])
        return nw.from_arrow(numbered, backend="pyarrow"), data.column_names
    frame = nw.from_native(data)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    return frame, list(map(str, frame.columns))


def _by_columns(frame: Any, names: list[str], argument: str) -> _Named:
    columns = [
        _read_column(column, Origin(argument, name))
        for column, name in zip(frame.iter_columns(), names, strict=True)
    ]
    if not columns:
        return (np.empty((len(frame), 0)), None)
    if len(columns) == 1 and columns[0].ndim > 1:
        return (columns[0], None)
    cell_names: list[str] = []
    for name, column in zip(names, columns, strict=True):
        is_vector = column.ndim > 1
        cell_names += [f"{name}[{at}]" for at in range(column.shape[1])] if is_vector else [name]
    return (np.vstack([column.T for column in columns]).T, cell_names)


def _read_column(column: Any, origin: Origin) -> Array:
    """One Narwhals series: 1-D, or 2-D if it holds vectors. Nulls become NaN."""
    dtype = column.dtype
    needs_float = _lacks_numpy_type(dtype) or (dtype.is_boolean() and column.null_count())
    values = as_reals((column.cast(nw.Float64) if needs_float else column).to_native(), origin)
    if values.ndim > 2:
        raise InputError("{} must be 2-D, but has matrices{}", origin.argument, origin.within)
    if values.itemsize == 8 and not dtype.is_float() and may_be_rounded(values):
        exact = column.to_list() if needs_float else values
        return as_reals(np.array(exact, object), origin)
    return values


def _lacks_numpy_type(dtype: Any) -> bool:
    return bool(dtype.is_decimal() or dtype in (nw.Int128, nw.UInt128))
