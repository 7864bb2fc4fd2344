"""The users' ids, which tables of results repeat beside the row numbers."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from numbaknn.batch.readers.dataset import Dataset
from numbaknn.batch.readers.parquet import column_blocks, column_type
from numbaknn.batch.writers.lookup import by_segment
from numbaknn.batch.writers.tables import joined


class IdLookup:
    """A dataset's ids in their own type, kept in the Arrow file `path` as `lookup` describes."""

    def __init__(self, path: Path, dataset: Dataset, segment_bytes: int) -> None:
        columns = dataset.annotation_columns("id")
        self._path = path
        self._type = _common_type({column_type(*column) for column in columns})
        sizes = [0]
        with pa.ipc.new_file(str(path), pa.schema({"id": self._type})) as writer:
            for segment in joined(self._blocks(columns), segment_bytes):
                writer.write_batch(pa.record_batch({"id": segment["id"].combine_chunks()}))
                sizes.append(len(segment))
        self._starts = np.cumsum(sizes)

    def take(self, rows: np.ndarray) -> pa.Array:
        """The ids of the given rows."""
        ids, all_places = [pa.array([], self._type)], [np.empty(0, np.int64)]
        for segment, places, offsets in by_segment(rows, self._starts):
            with pa.memory_map(str(self._path)) as file:
                ids.append(pa.ipc.open_file(file).get_batch(segment)["id"].take(offsets))
            all_places.append(places)
        return pa.concat_arrays(ids).take(np.argsort(np.concatenate(all_places)))

    def _blocks(self, columns: list[tuple[Path, str]]) -> Iterator[pa.Table]:
        for path, name in columns:
            for block in column_blocks(path, name):
                yield pa.table({"id": block.cast(self._type)})


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    """A type that changes no id, where shards differ."""
    if len(kinds) == 1:
        return kinds.pop()
    if all(pa.types.is_integer(kind) and kind != pa.uint64() for kind in kinds):
        return pa.int64()
    return pa.binary() if kinds == {pa.binary(), pa.string()} else pa.string()
