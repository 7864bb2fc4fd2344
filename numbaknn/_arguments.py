"""Turn what users pass, from Python or from `@njit`, into what kernels take, or say why not."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import is_jitted
from numba.np.numpy_support import as_dtype

from numbaknn import _metrics
from numbaknn._custom_metric import custom_address, wrap_custom
from numbaknn._metrics import Metric
from numbaknn._rows import Rows
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import Array, address_of
from numbaknn._runtime.pointers import address_in
from numbaknn._simd.widen import DTYPES

ArrayLike = Any
MetricLike = str | Callable[[Any, Any], float]

_KINDS = {dtype: kind for kind, dtype in enumerate(DTYPES)}
_LAYOUTS = {
    dtype.newbyteorder(order): (kind, dtype.itemsize, int(not dtype.newbyteorder(order).isnative))
    for dtype, kind in _KINDS.items()
    for order in ("<", ">")
}
_UNKNOWN_METRIC = (
    f"metric must be one of {', '.join(_metrics.NAMES)}, or an @njit function; got {{!r}}"
)


def is_none(argument: Any) -> bool:
    """Whether a Numba type stands for None."""
    return argument is None or isinstance(argument, types.NoneType | types.Omitted)


def as_array(data: ArrayLike, name: str) -> Array:
    """`data` as an array of real numbers, without a copy where it already is one."""
    if type(data) is np.ndarray and data.dtype in _LAYOUTS:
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
    if array.dtype not in _LAYOUTS:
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


def either(value: Any, default: Any) -> Any:
    """`value`, or `default` if that is None. Numba cannot give one variable both types."""
    return default if value is None else value


@twin(either)
def _either_compiled(value: Any, default: Any) -> Any:
    return (lambda value, default: default) if is_none(value) else lambda value, default: value


def describe(array: Array) -> Rows:
    """Where a 1-D or 2-D array's values are. The caller keeps the array alive."""
    size, strides = len(array) if array.ndim == 2 else 1, (array.strides[0], array.strides[-1])
    return Rows(address_of(array), size, array.shape[-1], *strides, *_LAYOUTS[array.dtype])


@twin(describe)
def _describe_compiled(array: Any) -> Any:
    kind, is_table = _KINDS[as_dtype(array.dtype)], array.ndim == 2

    def describe_array(array: Array) -> Rows:
        size, strides = len(array) if is_table else 1, (array.strides[0], array.strides[-1])
        return Rows(address_in(array), size, array.shape[-1], *strides, kind, array.itemsize, 0)

    return describe_array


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


def as_integer(value: Any, name: str) -> int:
    if type(value) is not int and (isinstance(value, bool) or not hasattr(value, "__index__")):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return int(value)


def as_real(value: Any, name: str) -> float:
    if type(value) not in (int, float) and not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return float(value)


@twin(as_integer)
def _as_integer_compiled(value: Any, name: Any) -> Any:
    if not isinstance(value, types.Integer):
        raise TypeError(f"k must be an integer, not {value}")
    return lambda value, name: np.int64(value)


@twin(as_real)
def _as_real_compiled(value: Any, name: Any) -> Any:
    if not isinstance(value, types.Integer | types.Float):
        raise TypeError(f"p and radius must be numbers, not {value}")
    return lambda value, name: np.float64(value)


@driver
def _named_metric(name: str, p: float) -> Metric:
    kind = 0
    while kind < len(_metrics.NAMES) and _metrics.NAMES[kind] != name:
        kind += 1
    if kind == len(_metrics.NAMES):
        raise InputError(_UNKNOWN_METRIC, name)
    if kind == _metrics.MINKOWSKI:
        if not p > 0:
            raise InputError("p must be above 0, not {}", p)
        if p == 1 or p == 2:
            kind = _metrics.MANHATTAN if p == 1 else _metrics.EUCLIDEAN
        elif p == math.inf:
            kind = _metrics.CHEBYSHEV
    return Metric(kind, p, 0)


def as_metric(metric: MetricLike, p: float) -> Metric:
    """A metric from its name or from the user's function."""
    if isinstance(metric, str):
        return _named_metric(metric, as_real(p, "p"))
    if not is_jitted(metric):
        raise TypeError(_UNKNOWN_METRIC.format(metric))
    return Metric(_metrics.CUSTOM, 0.0, custom_address(metric))


@twin(as_metric)
def _as_metric_compiled(metric: Any, p: Any) -> Any:
    if isinstance(metric, types.UnicodeType):
        return lambda metric, p: _named_metric(metric, as_real(p, "p"))
    if isinstance(metric, types.Dispatcher):
        return lambda metric, p: Metric(int(_metrics.CUSTOM), 0.0, wrap_custom(metric))
    raise TypeError(f"metric must be a name or an @njit function of two rows, not {metric}")
