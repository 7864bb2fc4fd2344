"""The unit of work."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from numbaknn._durable import flush_to_disk
from numbaknn._runtime.gate import limit_threads
from numbaknn.batch.running.seals import Extent, is_intact, seal

Report: TypeAlias = Callable[[float], None]


class Task(NamedTuple):
    """Work that is done once the file `product` is sealed."""

    product: Path
    size: float  # its weight in the progress bar
    work: Callable[[Path, Report], None]  # writes the product, reporting the fraction done
    also_writes: Sequence[Extent] = ()  # sealed with the product
    is_bulky: bool = False  # saving costs as much as the work, which so leaves its files unflushed

    def run(self, report: Report, threads: int | None) -> bool:
        """Do the work, unless it has been saved and is undamaged. True if `save` is needed."""
        if is_intact(self.product, self.also_writes):
            return False
        with limit_threads(threads):
            self.work(self.product, report)
        return True

    def save(self) -> None:
        """Make the finished work count in later runs."""
        if self.is_bulky:
            for path in (self.product, *(extent.path for extent in self.also_writes)):
                with path.open("r+b") as file:
                    flush_to_disk(file)
        seal(self.product, self.also_writes)
