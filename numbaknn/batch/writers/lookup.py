"""Looking up values by row number in a file of any size.

The file is mapped one segment at a time. So only the pages with wanted rows are read, and no more
than a segment of them counts as the job's memory.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from numbaknn.batch.writers.npz import write_values


class IntegerLookup:
    """An int64 for each row, kept in the file `path`."""

    def __init__(self, path: Path, blocks: Iterable[np.ndarray], segment_bytes: int) -> None:
        with path.open("wb") as file:
            write_values(file, blocks, "<i8")
            num_rows = file.tell() // 8
        self._path = path
        self._starts = np.append(np.arange(0, num_rows, segment_bytes // 8 + 1), num_rows)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The values of the given rows, in an array of the same shape."""
        values = np.empty(rows.size, np.int64)
        for segment, places, offsets in by_segment(rows.ravel(), self._starts):
            start, stop = self._starts[segment : segment + 2]
            values[places] = np.memmap(self._path, "<i8", "r", 8 * start, stop - start)[offsets]
        return values.reshape(rows.shape)


def by_segment(
    rows: np.ndarray, starts: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each segment that holds some of `rows`, their places in `rows`, and their places in it.

    `starts` holds the first row of each segment, and then the number of all rows.
    """
    order = np.argsort(rows)
    bounds = np.searchsorted(rows[order], starts).tolist()
    for segment, (low, high) in enumerate(pairwise(bounds)):
        if low < high:
            yield segment, order[low:high], rows[order[low:high]] - starts[segment]
