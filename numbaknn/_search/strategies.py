"""The strategies of a search, and the order in which a query tries them."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple

from numbaknn._runtime.jit import formula, twin


class Strategy(NamedTuple):
    """One way to choose the rows that get the reference distance."""

    number: int  # Its place in NAMES.
    code_bits: int  # The size of the integer codes that it screens, or 0 for floats.
    walks_tree: bool
    projects: bool


NAMES = (
    "tree",
    "projection",
    "bytes",
    "shorts",
    "floats",
    "scan",
    "symmetric",
    "stream",
    "planes",
    "popcount",
    "cell_list",
    "inverted",
    "merge",
    "repeats",
)


def _strategy(
    name: str, code_bits: int = 0, walks_tree: bool = False, projects: bool = False
) -> Strategy:
    return Strategy(NAMES.index(name), code_bits, walks_tree, projects)


TREE = _strategy("tree", walks_tree=True)
PROJECTION = _strategy("projection", code_bits=8, projects=True)
BYTE_SCREEN = _strategy("bytes", code_bits=8)
SHORT_SCREEN = _strategy("shorts", code_bits=16)
FLOAT_SCREEN = _strategy("floats")
SCAN = _strategy("scan")  # It rules nothing out, and serves whatever the screens leave.
STREAM = _strategy("stream")  # Raw floats against a small side, before the ladder.
SYMMETRIC = _strategy("symmetric")  # The 8-bit or 16-bit screen, on each pair of a graph once.
PLANES, POPCOUNT = _strategy("planes"), _strategy("popcount")  # For the yes-or-no metrics.
CELL_LIST = _strategy("cell_list")  # For a radius in up to three dimensions.
INVERTED, MERGE = _strategy("inverted"), _strategy("merge")  # For sparse rows.
REPEATS = _strategy("repeats")  # The answer of an equal query.

LADDER = TREE, PROJECTION, BYTE_SCREEN, SHORT_SCREEN, FLOAT_SCREEN

_PLANNED = -1
_allowed = ContextVar("allowed", default=_PLANNED)


@formula
def uses_kd_order(strategy: Strategy) -> bool:
    return strategy.walks_tree or strategy.projects


@contextlib.contextmanager
def restricted_to(*names: str) -> Iterator[None]:
    """For tests and benchmarks: use these strategies wherever they are valid, and else the scan."""
    token = _allowed.set(sum(1 << NAMES.index(name) for name in set(names)))
    try:
        yield
    finally:
        _allowed.reset(token)


def is_planned() -> bool:
    """Whether the planner chooses the strategies, as it does outside `restricted_to`."""
    return _allowed.get() == _PLANNED


def is_allowed(strategy: Strategy) -> bool:
    return bool(_allowed.get() >> strategy.number & 1)


twin(is_planned)(lambda: lambda: True)
twin(is_allowed)(lambda strategy: lambda strategy: True)
