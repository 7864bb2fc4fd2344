"""Many sparse files as one run of numbered rows, which stay sparse in memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from numbaknn._rows.sparse import SparseRows
from numbaknn.batch.ranges import pieces
from numbaknn.batch.readers.dataset import Dataset, LoadedRows
from numbaknn.batch.readers.lookahead import map_ahead
from numbaknn.batch.readers.source import Shard
from numbaknn.batch.readers.sparse import SparseArray


class SparseDataset(Dataset):
    """A dataset whose blocks are `SparseRows`."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        super().__init__(shards)
        self.row_bytes = max(shard.vectors.row_bytes for shard in self.shards)  # type: ignore[attr-defined]

    def read(self, rows: range) -> LoadedRows:
        parts: list[Any] = []
        for shard, start, count in self._runs(rows):
            parts.append(shard.vectors.read_sparse(range(start, start + count)))  # type: ignore[attr-defined]
        return LoadedRows(self, rows, self.joined(parts))

    def blocks(self, rows: range, size: int) -> Iterator[LoadedRows]:
        return map_ahead(self.read, pieces(rows, size), depth=1)

    def joined(self, parts: list[Any]) -> Any:
        if len(parts) == 1 and parts[0].dtype == self.dtype:
            return parts[0]
        empty = SparseRows(np.empty(0, self.dtype), np.empty(0, np.int32), [0], (0, self.width))
        return SparseRows.concatenate([empty, *parts])


def dataset_of(shards: Sequence[Shard]) -> Dataset:
    """Sparse shards among dense ones are read in their dense form."""
    is_sparse = all(isinstance(shard.vectors, SparseArray) for shard in shards)
    return (SparseDataset if is_sparse else Dataset)(shards)
