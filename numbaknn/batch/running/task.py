"""The unit of work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numba

Report: TypeAlias = Callable[[float], None]


class Task(NamedTuple):
    """Work that is done once the file `product` exists."""

    product: Path
    size: float  # its weight in the progress bar
    work: Callable[[Path, Report], None]  # writes the product, reporting the fraction done

    def run(self, report: Report, threads: int | None) -> None:
        """Do the work, unless it has been done."""
        if not self.product.exists():
            with using_threads(threads):
                self.work(self.product, report)


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Limit the threads that Numba uses for calls from this thread."""
    if threads is None:
        yield
        return
    before = numba.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    try:
        yield
    finally:
        numba.set_num_threads(before)
