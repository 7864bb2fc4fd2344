"""Count the work that searches do, so that users, tests and benchmarks can see who served them."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar

from numbaknn._runtime.jit import twin
from numbaknn._search.strategies import NAMES, Strategy


@dataclasses.dataclass
class SearchReport:
    """The work of some searches."""

    served: Counter[str] = dataclasses.field(default_factory=Counter)  # Queries, by strategy.
    screened: int = 0  # Pairs that went through a screen.
    rechecked: int = 0  # Pairs that got the reference distance.


_report: ContextVar[SearchReport | None] = ContextVar("report", default=None)


@contextlib.contextmanager
def search_report() -> Iterator[SearchReport]:
    """Yield a report that adds up the searches which this thread makes from Python in the block."""
    report = SearchReport()
    token = _report.set(report)
    try:
        yield report
    finally:
        _report.reset(token)


def is_reporting() -> bool:
    return _report.get() is not None


def count_served(strategy: Strategy, queries: int) -> None:
    if queries and (report := _report.get()):
        report.served[NAMES[strategy.number]] += queries


def count_pairs(screened: int, rechecked: int) -> None:
    if report := _report.get():
        report.screened += int(screened)
        report.rechecked += int(rechecked)


twin(count_served)(lambda strategy, queries: lambda strategy, queries: None)
twin(count_pairs)(lambda screened, rechecked: lambda screened, rechecked: None)
