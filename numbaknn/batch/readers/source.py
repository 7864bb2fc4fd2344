"""What every input file offers, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from numbaknn.batch.readers.columns import Columns
from numbaknn.batch.readers.stored_array import StoredArray


class Shard(NamedTuple):
    """One input file, ready to be read in any order."""

    path: Path
    vectors: StoredArray
    columns: Columns | None = None
    annotations: Path | None = None  # the Parquet file that holds the id and label columns


@dataclass
class Table(ABC):
    """A file with named columns. Some must be copied to plain rows before they can stream."""

    path: Path
    columns: Columns
    scratch: int  # bytes to decode at a time

    @property
    def has_header(self) -> bool:
        """Whether the columns' names are the file's own."""
        return True

    @property
    @abstractmethod
    def needs_copy(self) -> bool:
        """Whether `write_copy` must come before `open`."""

    @abstractmethod
    def write_copy(self, copy: Path, report: Callable[[float], None]) -> None:
        """Write the features to the file `copy`, reporting the fraction done."""

    def beside_copy(self, copy: Path) -> list[Path]:
        """The other files that `write_copy` writes."""
        return []

    @abstractmethod
    def open(self, copy: Path) -> Shard:
        """The table as a shard."""
