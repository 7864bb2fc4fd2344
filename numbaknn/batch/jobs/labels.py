"""Class labels, from a table's column or a file of their own."""

import logging
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from numbaknn.batch.errors import BatchError
from numbaknn.batch.ranges import pieces
from numbaknn.batch.readers import formats
from numbaknn.batch.readers.columns import plain
from numbaknn.batch.readers.dataset import Dataset, take_from
from numbaknn.batch.readers.locations import Location
from numbaknn.batch.readers.numerals import any_numeral

_LOG = logging.getLogger("numbaknn")
_BLOCK_ROWS = 1 << 14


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

    def distinct(self) -> set[Any]:
        """Every label that occurs. Refuses a missing one."""
        labels, row = set(), 0
        for block in map(np.asarray, self._blocks()):
            if (is_nan := block != block).any():
                shard, row_in_file = self._dataset.find(row + int(is_nan.argmax()))
                raise BatchError(f"{shard.path}, row {row_in_file}: its label is NaN")
            labels.update(block.tolist())
            row += len(block)
        return labels

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The labels of the given rows."""
        return take_from(self._blocks(), rows)

    def _blocks(self) -> Iterator[Any]:
        if not self._arrays:
            yield from self._dataset.column("label")
        for array in self._arrays:
            for rows in pieces(range(array.num_rows), _BLOCK_ROWS):
                labels = array.read(rows).ravel()
                yield np.strings.decode(labels) if labels.dtype.kind == "S" else labels


class Classes:
    """The distinct labels in rising order, in which the text "9" comes before "10"."""

    def __init__(self, labels: set[Any]) -> None:
        # Of several encodings of one text, the usual one comes last and names the class.
        usual_last = sorted(labels, key=lambda label: (label == _spelling(label), str(label)))
        names = {_spelling(label): label for label in usual_last}
        ordered = sorted(names, key=lambda spelling: (_meaning(spelling), str(spelling)))
        self.labels = np.array([names[spelling] for spelling in ordered])
        self._by_spelling = {spelling: code for code, spelling in enumerate(ordered)}
        self._by_meaning = {_meaning(spelling): code for code, spelling in enumerate(ordered)}

    def warn_of_lookalikes(self) -> None:
        """Labels such as Cat and cat may be a slip or two classes. They stay two."""
        seen: dict[Any, Any] = {}
        for label in self._by_spelling:
            is_text, value = _meaning(label)
            twin = seen.setdefault(plain(value).rstrip(".") if is_text else value, label)
            if twin != label:
                _LOG.warning("labels %r and %r count as two classes", twin, label)
                return

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """Each label's place among the classes, or -1. Files may spell one class 1 and "1.0"."""
        values = labels.tolist()
        codes = {label: self._code(_spelling(label)) for label in set(values)}
        return np.array([codes[label] for label in values], np.int64)

    def _code(self, spelling: Any) -> int:
        return self._by_spelling.get(spelling, self._by_meaning.get(_meaning(spelling), -1))


def _spelling(label: Any) -> Any:
    """A label without the differences that Unicode says mean nothing."""
    return unicodedata.normalize("NFKC", label) if isinstance(label, str) else label


def _meaning(label: Any) -> tuple[bool, Any]:
    """Whether a label is text, and its value."""
    if isinstance(label, str) and (number := any_numeral(label)):
        return False, float(number)
    return (False, label) if isinstance(label, int | float) else (True, str(label))
