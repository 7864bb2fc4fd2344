"""Check `radius`: one number, or one for each query."""

import numbers
from typing import Any

import numpy as np
from numba.core import types

from numbaknn._api.arrays import ArrayLike
from numbaknn._api.scalars import as_real
from numbaknn._metrics.metric import KernelMetric
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import Array


def _as_floats(radius: ArrayLike, queries: int) -> Array:
    if isinstance(radius, numbers.Real):
        return np.array([radius], np.float64)
    radii = np.asarray(radius)
    if radii.dtype.kind not in "iuf" or np.ma.is_masked(radius):
        raise TypeError(f"radius must be a number, or one for each query, not {radius!r}")
    if radii.ndim:
        _check_shape(radii, queries)
    return np.require(radii.ravel(), np.float64, ("C", "A", "W"))


@twin(_as_floats)
def _as_floats_compiled(radius: Any, queries: Any) -> Any:
    def convert(radius: Array, queries: int) -> Array:
        _check_shape(radius, queries)
        return radius.astype(np.float64).ravel()

    if not isinstance(radius, types.Array):
        return lambda radius, queries: np.full(1, as_real(radius, "radius"))
    if not isinstance(radius.dtype, types.Integer | types.Float):
        raise TypeError(f"radius must be a number, or one for each query, not {radius}")
    return convert


@driver
def _check_shape(radii: Array, queries: int) -> None:
    if radii.ndim != 1 or radii.size != queries:
        raise InputError("radius must be a number, or 1-D with one for each of {} queries", queries)


@driver
def as_radii(radius: ArrayLike, metric: KernelMetric, queries: int) -> Array:
    """A contiguous float64 array of one radius for all the queries, or of one for each."""
    radii = _as_floats(radius, queries)
    least = 0.0 if radii.size == 0 else radii[0] if radii.size == 1 else radii.min()
    if least != least or (least < 0 and not metric.traits.can_be_negative):
        raise InputError("radius must be a number that is not negative, not {}", float(least))
    return radii
