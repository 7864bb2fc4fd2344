"""Tables of results about numbered rows, which carry the user's ids."""

from collections.abc import Iterable, Mapping
from typing import BinaryIO

import numpy as np

from numbaknn.batch.readers.dataset import Dataset, take_from

TABLE_SUFFIXES = (".csv", ".parquet")


def write_rows(
    file: BinaryIO,
    suffix: str,
    batches: Iterable[Mapping[str, np.ndarray]],
    numbered: Mapping[str, Dataset],
) -> None:
    """Write a table. `numbered` says which columns hold row numbers, and of which dataset.

    Each of those gets a column of ids, if its dataset has them.
    """
    from numbaknn.batch.writers.tables import write_table

    with_ids = {name: dataset for name, dataset in numbered.items() if dataset.has_column("id")}

    def ids_of(batch: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {
            f"{name}_id": take_from(dataset.column("id"), batch[name])
            for name, dataset in with_ids.items()
        }

    write_table(file, suffix, ({**batch, **ids_of(batch)} for batch in batches))
