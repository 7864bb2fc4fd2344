"""Let `@njit` code build, receive and use a class whose whole state is the tuple `_state`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from numba import typeof
from numba.extending import (
    intrinsic,
    overload,
    overload_method,
    typeof_impl,
)

from numbaknn._runtime.compat import forget_signatures_of_other_releases, imputils, refresh_types
from numbaknn._runtime.holders import HolderType, hold_last_argument
from numbaknn._runtime.jit import TWIN_OPTIONS, without_keyword_only


class InstanceType(HolderType):
    attribute = "_state"

    def __init__(self, name: str, state: Any) -> None:
        self.held = state
        super().__init__(f"{name}({state})")


@imputils.lower_constant(InstanceType)
def _refuse_global(context: Any, builder: Any, instance: InstanceType, value: Any) -> Any:
    raise TypeError(f"pass the {type(value).__name__} to the @njit function as an argument")


def accept_instances(cls: Any) -> None:
    """Let instances be passed to `@njit` code."""

    @typeof_impl.register(cls)
    def type_of(instance: Any, context: Any) -> InstanceType:
        # Numba looks for this attribute first, and inspecting the state on each call is slow.
        instance._numba_type_ = InstanceType(cls.__name__, typeof(instance._state))
        return instance._numba_type_


def compile_class(cls: Any, constructor: Callable[[Any], Any], methods: tuple[str, ...]) -> None:
    """`constructor` makes the compiled constructor, given a function from a state to an instance.

    `len` works on instances too.
    """
    accept_instances(cls)

    @intrinsic
    def wrap(_: Any, state: Any) -> Any:
        return InstanceType(cls.__name__, state)(state), hold_last_argument

    options = {"jit_options": TWIN_OPTIONS, "strict": False}
    overload(cls, **options)(_always(constructor(wrap)))
    overload(len, **options)(lambda self: cls.__len__ if isinstance(self, InstanceType) else None)
    for name in methods:
        method = without_keyword_only(inspect.unwrap(getattr(cls, name)))
        overload_method(InstanceType, name, **options)(_always(method))
    refresh_types()  # The lazy import may have come from a function being compiled.


def _always(function: Any) -> Any:
    """An overload that has the signature of `function`, and chooses it for all types."""
    return functools.wraps(function)(lambda *arguments, **keywords: function)


forget_signatures_of_other_releases()
