"""Tables of results about numbered rows, which carry the user's ids."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from numbaknn.batch.comparison import Comparison

TABLE_SUFFIXES = (".csv", ".parquet")


class RowWriter:
    """Writes a table. Its "query", "neighbor" and "group" get the ids of the rows they number.

    The ids are copied into `folder` at once, so that a bad one is refused before the work.
    """

    def __init__(self, suffix: str, comparison: Comparison, folder: Path) -> None:
        from numbaknn.batch.writers.ids import IdLookup  # here, because Arrow is optional

        self._suffix, self._budget = suffix, comparison.budget
        self._ids: dict[str, IdLookup] = {}
        for name, dataset in {"query": comparison.queries, "neighbor": comparison.train}.items():
            if comparison.is_one_set and self._ids:
                self._ids[name] = self._ids["query"]
            elif dataset.has_column("id"):
                self._ids[name] = IdLookup(folder / f"{name}-ids", dataset, self._budget.lookup)
        if "neighbor" in self._ids:
            self._ids["group"] = self._ids["neighbor"]

    def write(self, file: BinaryIO, batches: Iterable[Mapping[str, np.ndarray]]) -> None:
        """Write batches of named columns. There must be at least one, though it may be empty."""
        from numbaknn.batch.writers.tables import write_table

        write_table(file, self._suffix, map(self._with_ids, batches), self._budget.row_group)

    def _with_ids(self, batch: Mapping[str, np.ndarray]) -> dict[str, Any]:
        numbered = [name for name in self._ids if name in batch]
        return {**batch, **{f"{name}_id": self._ids[name].take(batch[name]) for name in numbered}}
