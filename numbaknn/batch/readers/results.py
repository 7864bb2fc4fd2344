"""Reading a file of neighbours back, whether ours or another tool's."""

from typing import NamedTuple

import numpy as np

from numbaknn.batch.errors import BatchError
from numbaknn.batch.readers import binary, formats, hdf5
from numbaknn.batch.readers.dataset import Dataset
from numbaknn.batch.readers.locations import Location
from numbaknn.batch.readers.stored_array import StoredArray

TABLE_COLUMNS = ("query", "neighbor", "distance")


class Result(NamedTuple):
    """Each query's neighbours, nearest first, and their distances if the file has them."""

    indices: StoredArray
    distances: StoredArray | None


def open_result(location: Location) -> Result:
    """Open neighbours that are stored as arrays."""
    # big-ann gives its ground truth any name, such as gt100.bin or deep-10M.
    if location.suffix == ".ibin" or location.suffix not in formats.ARRAY_SUFFIXES:
        return _open_ground_truth(location)
    member = "neighbors" if location.suffix in hdf5.SUFFIXES else "indices"
    indices = formats.open_array(location, member)
    if len(indices.shape) != 2 or indices.dtype.kind not in "iu":
        raise BatchError(f"{location.path}: holds {indices.dtype} {indices.shape}, not row numbers")
    is_archive = location.suffix in formats.ARCHIVE_SUFFIXES
    if is_archive and "distances" in formats.list_members(location):
        distances = formats.open_array(Location(location.path), "distances")
        return Result(indices, distances if distances.shape == indices.shape else None)
    return Result(indices, None)


def _open_ground_truth(location: Location) -> Result:
    indices = binary.open_bin(location.path, "<i4")
    distances = binary.RawArray(location.path, indices.shape, np.dtype("<f4"), indices.end)
    if location.path.stat().st_size <= indices.end:
        indices.check_size()
        return Result(indices, None)
    distances.check_size()
    return Result(indices, distances)


def table_as_result(pairs: Dataset) -> Result:
    """View a table of `TABLE_COLUMNS`, with a row for each neighbour, as arrays."""
    queries = pairs.read(pairs.rows[: 1 << 16]).values[:, 0]
    k = int(np.count_nonzero(queries == 0)) or 1
    if len(pairs) % k:
        raise BatchError(f"{pairs.path}: does not list {k} neighbours for every query")
    shape = (len(pairs) // k, k)
    return Result(
        _Folded(pairs, "neighbor", shape, np.int64), _Folded(pairs, "distance", shape, np.float64)
    )


class _Folded(StoredArray):
    """One column of a table of pairs, with a row for each query."""

    def __init__(self, pairs: Dataset, column: str, shape: tuple[int, int], dtype: type) -> None:
        super().__init__(pairs.path, shape, np.dtype(dtype))
        self._pairs, self._column = pairs.clone(), TABLE_COLUMNS.index(column)

    def read_into(self, start: int, out: np.ndarray) -> None:
        stop = start + len(out)
        cells = self._pairs.read(range(start * self.width, stop * self.width)).values
        cells = cells.reshape(len(out), self.width, len(TABLE_COLUMNS))
        if (cells[:, :, 0] != np.arange(start, stop)[:, None]).any():
            raise BatchError(
                f"{self.path}: does not list {self.width} neighbours a query, in order"
            )
        out[:] = cells[:, :, self._column]
