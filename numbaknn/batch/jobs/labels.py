"""Class labels, from a table's column or a file of their own."""

from collections.abc import Iterable, Iterator

import numpy as np

from numbaknn.batch.errors import BatchError
from numbaknn.batch.ranges import pieces
from numbaknn.batch.readers import formats
from numbaknn.batch.readers.dataset import Dataset
from numbaknn.batch.readers.locations import Location

_BLOCK_ROWS = 1 << 14
_MISSING_AS_TEXT = ("nan", "<NA>", "NaT")  # what astype(str) makes of a missing value


class Labels:
    """The labels of a dataset's rows: those in `files`, or else its label column."""

    def __init__(self, dataset: Dataset, files: Iterable[Location]) -> None:
        self._dataset = dataset
        self._arrays = [formats.open_array(file, "labels") for file in files]
        for array in self._arrays:
            if array.width != 1:
                raise BatchError(f"{array.path}: has shape {array.shape}, not one label a row")
        count = sum(array.num_rows for array in self._arrays)
        if self._arrays and count != len(dataset):
            raise BatchError(f"{self._arrays[0].path}: has {count} labels for {len(dataset)} rows")

    @property
    def exist(self) -> bool:
        """Whether the rows have labels at all."""
        return bool(self._arrays) or self._dataset.has_column("label")

    def blocks(self) -> Iterator[np.ndarray]:
        """Stream the labels, with text as objects. Refuses a missing one."""
        row = 0
        for block, is_missing in self._array_blocks() if self._arrays else self._column_blocks():
            is_missing |= (block != block) | (block == "" if block.dtype.hasobject else False)
            if is_missing.any():
                shard, row_in_file = self._dataset.find(row + int(is_missing.argmax()))
                raise BatchError(
                    f"{shard.path}, row {row_in_file}: its label is NaN, NA, null or empty; "
                    "remove the row, or in CSV quote a class of that name"
                )
            yield block
            row += len(block)

    def _array_blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for array in self._arrays:
            for rows in pieces(range(array.num_rows), _BLOCK_ROWS):
                block = _with_text_as_objects(array.read(rows).ravel())
                yield block, np.isin(block, _MISSING_AS_TEXT if block.dtype.hasobject else [])

    def _column_blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        import pyarrow as pa

        from numbaknn.batch.readers.parquet import column_blocks

        for path, name in self._dataset.annotation_columns("label"):
            for block in column_blocks(path, name, allow_nulls=True):
                if pa.types.is_decimal(block.type) and block.type.scale > 0:
                    block = block.cast(pa.string()).cast(pa.float64())  # by text, to round once
                yield _with_text_as_objects(np.asarray(block)), np.array(block.is_null())


def _with_text_as_objects(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind not in "OSU":
        return labels
    cells = labels.tolist()
    texts = {label: _as_text(label).strip() for label in set(cells)}
    return np.fromiter(map(texts.__getitem__, cells), object, len(cells))


def _as_text(label: object) -> str:
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
