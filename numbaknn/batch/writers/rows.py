"""Tables of results about numbered rows, which carry the user's ids."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import BinaryIO

import numpy as np

from numbaknn.batch.comparison import Comparison
from numbaknn.batch.readers.dataset import take_from

TABLE_SUFFIXES = (".csv", ".parquet")


def check_ids(comparison: Comparison) -> None:
    """Read the ids through, so that a bad one is refused before the work and not after it."""
    for dataset in (
        [comparison.train] if comparison.is_one_set else [comparison.train, comparison.queries]
    ):
        if dataset.has_column("id"):
            deque(dataset.column("id"), maxlen=0)


def write_rows(
    file: BinaryIO, suffix: str, batches: Iterable[Mapping[str, np.ndarray]], comparison: Comparison
) -> None:
    """Write a table. Its columns "query" and "neighbor" get the ids of the rows they number."""
    from numbaknn.batch.writers.tables import write_table

    numbered = {"query": comparison.queries, "neighbor": comparison.train}
    with_ids = {name: dataset for name, dataset in numbered.items() if dataset.has_column("id")}

    def ids_of(batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {
            f"{name}_id": take_from(dataset.column("id"), batch[name])
            for name, dataset in with_ids.items()
            if name in batch
        }

    labelled = ({**batch, **ids_of(batch)} for batch in batches)
    write_table(file, suffix, labelled, comparison.budget.row_group)
