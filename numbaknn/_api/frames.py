"""The rows that users pass, together with the names of their columns."""

from typing import Any, NamedTuple

import numpy as np

from numbaknn._api.cells import Origin, as_reals, may_be_rounded
from numbaknn._api.sparse import as_sparse, is_sparse
from numbaknn._rows.container import Container
from numbaknn._rows.dense import LAYOUTS
from numbaknn._runtime.memory import Array

# By the names that pandas, Polars and Arrow give their types.
_NUMPY_TYPES = {dtype.name: np.dtype(dtype.name) for dtype in LAYOUTS} | {
    "boolean": np.dtype(bool),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}


class NamedRows(NamedTuple):
    """Rows, and a name for each of their columns if they came with names."""

    values: Any  # An array, or a container in its place.
    names: list[str] | None


def may_have_names(data: Any) -> bool:
    """True for a frame, and for a pandas Series, which may be one row of a frame."""
    kind = type(data)  # An instance would answer to its columns' names too.
    return kind is not np.ndarray and (hasattr(kind, "columns") or hasattr(kind, "iloc"))


def as_table(data: Any, argument: str) -> NamedRows:
    """Any rows that users pass. A column of vectors stands for all the values in it."""
    if is_sparse(data):
        return NamedRows(as_sparse(data, argument), None)
    if isinstance(data, Container):
        return NamedRows(data, None)
    if not may_have_names(data):
        return NamedRows(as_reals(data, Origin(argument)), None)
    if not hasattr(type(data), "columns"):
        names = list(map(str, data.index.tolist()))
        values = as_reals(data, Origin(argument, names=names))
        return NamedRows(values, names if values.ndim == 1 else None)
    if (plain := plain_values(data)) is not None:
        return NamedRows(plain, _column_names(data))
    from numbaknn._api.columns import read_frame  # Programs without frames skip importing Narwhals.

    return NamedRows(*read_frame(data, argument))


def plain_values(frame: Any) -> Array | None:
    """A frame of plain numbers in one step, or None if its columns need a visit each.

    Columns that share a block of memory are not copied.
    """
    kind = type(frame)
    is_pandas, is_arrow = hasattr(kind, "set_axis"), hasattr(kind, "column_names")
    if is_arrow and hasattr(kind, "schema"):
        own_types = set(frame.schema.types)
    elif hasattr(kind, "columns") and hasattr(kind, "dtypes") and hasattr(kind, "to_numpy"):
        own_types = set(frame.dtypes.tolist() if is_pandas else frame.dtypes)
    else:
        return None
    dtypes = set(map(_numpy_type, own_types))
    if not dtypes or np.dtype(object) in dtypes:
        return None
    if np.dtype(np.uint64) in dtypes and len(dtypes) > 1 and not is_pandas:  # Polars takes Int128.
        return None
    common = np.result_type(*dtypes)
    if not is_pandas:
        values = np.asarray(frame) if is_arrow else frame.to_numpy()
    elif all(isinstance(dtype, np.dtype) for dtype in own_types):
        values = frame.to_numpy(common)
    else:
        values = frame.to_numpy(np.result_type(common, np.float32), na_value=np.nan)
        if values.dtype != common and not (np.isnan(values).any() or may_be_rounded(values)):
            values = values.astype(common)
    has_wide_integers = any(dtype.kind != "f" and dtype.itemsize == 8 for dtype in dtypes)
    is_exact = values.dtype == common and not (has_wide_integers and may_be_rounded(values))
    return values if is_exact else None


def _numpy_type(kind: Any) -> np.dtype:
    if isinstance(kind, np.dtype):
        return kind if kind in LAYOUTS else np.dtype(object)
    return _NUMPY_TYPES.get(str(kind).lower().removesuffix("[pyarrow]"), np.dtype(object))


def _column_names(frame: Any) -> list[str]:
    if hasattr(type(frame), "set_axis"):
        return list(map(str, frame.columns.tolist()))
    return list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)
