"""A case of the peer comparison, and the speed that it should reach."""

from collections.abc import Callable
from typing import NamedTuple

from .contests import Contest


class Target(NamedTuple):
    """Met when our time is at most the best rival's divided by `speedup`, plus `seconds`."""

    speedup: float | None = None
    seconds: float = 0


class Case(NamedTuple):
    name: str
    work: str
    target: Target
    build: Callable[[], Contest]


def case(name, work, target, build):
    return Case(name, work, target if isinstance(target, Target) else Target(target), build)
