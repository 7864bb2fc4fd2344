"""Arguments that may be None, in Python and in compiled code."""

from typing import Any

from numba.core import types

from numbaknn._runtime.jit import twin


def is_none(argument: Any) -> bool:
    """Whether a Numba type stands for None."""
    return argument is None or isinstance(argument, types.NoneType | types.Omitted)


def either(value: Any, default: Any) -> Any:
    """`value`, or `default` if that is None. Numba cannot give one variable both types."""
    return default if value is None else value


@twin(either)
def _either_compiled(value: Any, default: Any) -> Any:
    return (lambda value, default: default) if is_none(value) else lambda value, default: value
