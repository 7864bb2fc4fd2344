"""Read pandas, Polars and Arrow tables column by column, and keep their names."""

from typing import Any, NamedTuple

import numpy as np

from numbaknn._api.cells import Origin, as_reals, may_be_rounded
from numbaknn._rows.dense import LAYOUTS
from numbaknn._runtime.memory import Array


class Table(NamedTuple):
    """Rows, and a name for each of their columns if they came with names."""

    values: Array
    names: list[str] | None


def may_have_names(data: Any) -> bool:
    """True for a frame, and for a pandas Series, which may be one row of a frame."""
    kind = type(data)  # An instance would answer to its columns' names too.
    return kind is not np.ndarray and (hasattr(kind, "columns") or hasattr(kind, "iloc"))


def as_table(data: Any, argument: str) -> Table:
    """Any rows that users pass. A column of vectors stands for all the values in it."""
    if not may_have_names(data):
        return Table(as_reals(data, Origin(argument)), None)
    if not hasattr(type(data), "columns"):
        names = list(map(str, data.index.tolist()))
        values = as_reals(data, Origin(argument, names=names))
        return Table(values, names if values.ndim == 1 else None)
    return _whole(data) or _by_columns(*_open_frame(data), argument)


def _whole(frame: Any) -> Table | None:
    """A pandas frame of plain NumPy columns in one step, without a copy if they share a block."""
    dtypes = set(frame.dtypes.tolist()) if hasattr(type(frame), "set_axis") else set()
    if not dtypes or not all(isinstance(dtype, np.dtype) and dtype in LAYOUTS for dtype in dtypes):
        return None
    values = frame.to_numpy(np.result_type(*dtypes))
    if any(dtype.kind != "f" and dtype.itemsize == 8 for dtype in dtypes) and may_be_rounded(
        values
    ):
        return None
    return Table(values, list(map(str, frame.columns.tolist())))


def _open_frame(data: Any) -> tuple[Any, list[str]]:
    """A Narwhals frame, and the names of its columns."""
    import narwhals.stable.v2 as nw  # Programs that pass only arrays never wait for it.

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


def _by_columns(frame: Any, names: list[str], argument: str) -> Table:
    columns = [
        _read_column(column, Origin(argument, name))
        for column, name in zip(frame.iter_columns(), names, strict=True)
    ]
    if not columns:
        return Table(np.empty((len(frame), 0)), None)
    if len(columns) == 1 and columns[0].ndim > 1:
        return Table(columns[0], None)
    cell_names: list[str] = []
    for name, column in zip(names, columns, strict=True):
        is_vector = column.ndim > 1
        cell_names += [f"{name}[{at}]" for at in range(column.shape[1])] if is_vector else [name]
    return Table(np.vstack([column.T for column in columns]).T, cell_names)


def _read_column(column: Any, origin: Origin) -> Array:
    """One Narwhals series: 1-D, or 2-D if it holds vectors. Nulls become NaN."""
    import narwhals.stable.v2 as nw

    dtype = column.dtype
    if dtype == nw.Struct:
        raise TypeError(f"{origin.argument} holds a struct{origin.within}; unnest it first")
    lacks_numpy_type = dtype.is_decimal() or dtype in (nw.Int128, nw.UInt128)
    needs_float = lacks_numpy_type or (dtype == nw.Boolean and column.null_count())
    values = as_reals((column.cast(nw.Float64) if needs_float else column).to_numpy(), origin)
    if values.itemsize == 8 and not dtype.is_float() and may_be_rounded(values):
        exact = column.to_list() if lacks_numpy_type else values
        return as_reals(np.array(exact, object), origin)
    return values
