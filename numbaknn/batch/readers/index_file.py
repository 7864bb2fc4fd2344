"""A file that `Index.save` or the `index` job has written."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from numbaknn._index.stored import HeldSegment
from numbaknn._runtime.errors import InputError
from numbaknn.batch.errors import BatchError
from numbaknn.batch.readers.stored_array import StoredArray
from numbaknn.index import Index

SUFFIX = ".index"


@dataclass
class IndexArray(StoredArray):
    """An index's rows, by number. `search` uses the index itself, and other jobs read the rows."""

    _index: Index | None = field(default=None, repr=False, compare=False)

    @property
    def index(self) -> Index:
        if self._index is None:
            self._index = _load(self.path)
        return self._index

    def read_into(self, start: int, out: np.ndarray) -> None:
        members: list[HeldSegment] = self.index._contents.members()
        if len(self.index) < self.num_rows or not isinstance(members[0].rows, np.ndarray):
            raise BatchError(
                f"{self.path}: has removed, sparse or packed rows, so it can only be the one TRAIN "
                "of a search, whose output is not HDF5"
            )
        for member in members:
            offset = member.segment.first_number - start
            rows = member.rows[max(0, -offset) : max(0, len(out) - offset)]
            out[max(0, offset) :][: len(rows)] = rows

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_index": None}


def open_index(path: Path) -> IndexArray:
    index = _load(path)
    model, members = index._contents.form.model, index._contents.members()
    dtype = np.result_type(*{member.rows.dtype for member in members} or [model.dtype])
    return IndexArray(path, (index.next_number, model.shape[1]), dtype, index)


def _load(path: Path) -> Index:
    try:
        return Index.load(path)
    except InputError as error:
        raise BatchError(str(error)) from None
