"""Check the numbers that users pass, such as k and radius."""

import numbers
from typing import Any

import numpy as np
from numba.core import types

from numbaknn._runtime.jit import twin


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
