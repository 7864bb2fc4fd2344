"""The rows that users pass, together with the names of their columns."""

from typing import Any, NamedTuple

import numpy as np

from numbaknn._api.cells import Origin, as_reals, may_be_rounded
from numbaknn._api.sparse import as_sparse, is_sparse
from numbaknn._rows.container import Container
from numbaknn._rows.dense import LAYOUTS


class Table(NamedTuple):
    """Rows, and a name for each of their columns if they came with names."""

    values: Any  # An array, or a container in its place.
    names: list[str] | None


def may_have_names(data: Any) -> bool:
    """True for a frame, and for a pandas Series, which may be one row of a frame."""
    kind = type(data)  # An instance would answer to its columns' names too.
    return kind is not np.ndarray and (hasattr(kind, "columns") or hasattr(kind, "iloc"))


def as_table(data: Any, argument: str) -> Table:
    """Any rows that users pass. A column of vectors stands for all the values in it."""
    if is_sparse(data):
        return Table(as_sparse(data, argument), None)
    if isinstance(data, Container):
        return Table(data, None)
    if not may_have_names(data):
        return Table(as_reals(data, Origin(argument)), None)
    if not hasattr(type(data), "columns"):
        names = list(map(str, data.index.tolist()))
        values = as_reals(data, Origin(argument, names=names))
        return Table(values, names if values.ndim == 1 else None)
    if table := _from_numpy_blocks(data):
        return table
    from numbaknn._api.columns import read_frame  # Programs without frames skip importing Narwhals.

    return Table(*read_frame(data, argument))


def _from_numpy_blocks(frame: Any) -> Table | None:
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
