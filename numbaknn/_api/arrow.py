"""The one case in which `np.asarray` misreads Arrow's data."""

from typing import Any


def keeping_nulls(data: Any) -> Any:
    """`data` in a form whose nulls NumPy sees.

    A chunked, dictionary-encoded column would give it some other row's value for each null.
    """
    if not hasattr(type(data), "combine_chunks"):
        return data
    column = data.column(0) if getattr(data, "num_columns", 0) == 1 else data
    return column.combine_chunks() if getattr(column, "null_count", 0) else data
