"""The unit of work."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from numbaknn._runtime.gate import limit_threads
from numbaknn.batch.running.seals import Extent, is_intact, seal

Report: TypeAlias = Callable[[float], None]


class Task(NamedTuple):
    """Work that is done once the file `product` is sealed."""

    product: Path
    size: float  # its weight in the progress bar
    work: Callable[[Path, Report], None]  # writes the product, reporting the fraction done
    also_writes: Sequence[Extent] = ()  # sealed with the product

    def run(self, report: Report, threads: int | None) -> None:
        """Do the work, unless it has been done and its files are undamaged."""
        if not is_intact(self.product, self.also_writes):
            with limit_threads(threads):
                self.work(self.product, report)
            seal(self.product, self.also_writes)
