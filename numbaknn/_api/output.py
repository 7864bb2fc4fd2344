"""The array that receives a matrix: a new one, or the caller's `out`."""

from typing import Any

import numpy as np
from numba import from_dtype
from numba.core import types

from numbaknn._rows.container import Container, ContainerType
from numbaknn._runtime.compat import as_dtype
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import Array, address_of, allocate, check_result_fits
from numbaknn._runtime.optional import is_none


def result_type(X: Array, X_train: Array) -> Any:
    """float32 when both inputs are float32 or float16, and otherwise float64."""
    return np.float32 if X.dtype.char in "fe" and X_train.dtype.char in "fe" else np.float64


def _compiled_result_type(X: Any, X_train: Any) -> Any:
    return result_type(np.empty(0, as_dtype(X.dtype)), np.empty(0, as_dtype(X_train.dtype)))


@twin(result_type)
def _result_type_compiled(X: Any, X_train: Any) -> Any:
    dtype = _compiled_result_type(X, X_train)
    return lambda X, X_train: dtype


@driver
def _new_matrix(X: Array, X_train: Array, queries: int, itemsize: int) -> Array:
    advice = "use distance_blocks, or pass a memory map as out"
    check_result_fits(float(itemsize) * queries * len(X_train), advice)
    return allocate((queries, len(X_train)), result_type(X, X_train))


@driver
def _checked(out: Array, X: Array, X_train: Array, queries: int) -> Array:
    if out.ndim != X.ndim or out.size != queries * len(X_train) or out.shape[-1] != len(X_train):
        raise InputError("out must have the result's shape, {} x {}", queries, len(X_train))
    if _overlaps(out, X) or _overlaps(out, X_train):
        raise InputError("out shares memory with an input")
    return out


def _overlaps(left: Array, right: Array) -> bool:
    arrays = right.arrays if isinstance(right, Container) else [right]
    return any(np.may_share_memory(left, array) for array in arrays)


@driver
def _extent(array: Array) -> tuple[int, int]:
    low = high = address_of(array)
    for axis in range(array.ndim):
        reach = (array.shape[axis] - 1) * array.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high + array.itemsize if array.size else low


@twin(_overlaps)
def _overlaps_compiled(left: Any, right: Any) -> Any:
    if isinstance(right, ContainerType):  # Only its values can have the type of `out`.
        return lambda left, right: _overlaps(left, right.parts[0])
    return lambda left, right: (
        max(_extent(left)[0], _extent(right)[0]) < min(_extent(left)[1], _extent(right)[1])
    )


def _check_type(out: Any, dtype: np.dtype[Any]) -> None:
    if not isinstance(out, np.ndarray) or out.dtype != dtype:
        raise TypeError(
            f"out must be a {dtype} array, not {getattr(out, 'dtype', type(out).__name__)}"
        )
    if not out.flags.writeable:
        raise InputError("out is read-only")


def _check_compiled_type(out: Any, dtype: Any) -> None:
    if not (isinstance(out, types.Array) and out.dtype == dtype and out.mutable):
        raise TypeError(f"out must be a writable {dtype} array, not {out}")


def output_for(out: Array | None, X: Array, X_train: Array, queries: int) -> Array:
    """The array to fill. It is 1-D only if the caller's is."""
    dtype = np.dtype(result_type(X, X_train))
    if out is None:
        return _new_matrix(X, X_train, queries, dtype.itemsize)
    _check_type(out, dtype)
    return _checked(out, X, X_train, queries)


@twin(output_for)
def _output_for_compiled(out: Any, X: Any, X_train: Any, queries: Any) -> Any:
    dtype = from_dtype(_compiled_result_type(X, X_train))
    itemsize = dtype.bitwidth // 8
    if is_none(out):
        return lambda out, X, X_train, queries: _new_matrix(X, X_train, queries, itemsize)
    _check_compiled_type(out, dtype)
    return lambda out, X, X_train, queries: _checked(out, X, X_train, queries)


@driver
def _new_condensed(X: Array, itemsize: int) -> Array:
    check_result_fits(itemsize / 2 * len(X) * (len(X) - 1), "pass a memory map as out")
    return allocate((len(X) * (len(X) - 1) // 2,), result_type(X, X))


@driver
def _checked_condensed(out: Array, X: Array) -> Array:
    if out.ndim != 1 or out.size != len(X) * (len(X) - 1) // 2:
        raise InputError("out must be 1-D, of length {}", len(X) * (len(X) - 1) // 2)
    if _overlaps(out, X):
        raise InputError("out shares memory with an input")
    return out


def condensed_output_for(out: Array | None, X: Array) -> Array:
    """The array to fill with one cell for each pair of rows."""
    dtype = np.dtype(result_type(X, X))
    if out is None:
        return _new_condensed(X, dtype.itemsize)
    _check_type(out, dtype)
    return _checked_condensed(out, X)


@twin(condensed_output_for)
def _condensed_output_for_compiled(out: Any, X: Any) -> Any:
    dtype = from_dtype(_compiled_result_type(X, X))
    itemsize = dtype.bitwidth // 8
    if is_none(out):
        return lambda out, X: _new_condensed(X, itemsize)
    _check_compiled_type(out, dtype)
    return lambda out, X: _checked_condensed(out, X)
