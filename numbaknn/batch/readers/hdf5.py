"""HDF5 datasets, as in the files of ann-benchmarks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from numbaknn.batch.errors import BatchError, blaming, require
from numbaknn.batch.readers.binary import RawArray
from numbaknn.batch.readers.stored_array import StoredArray

SUFFIXES = (".hdf5", ".h5")
METRIC_NAMES = {"euclidean": "euclidean", "cosine": "angular", "hamming": "hamming"}  # ours: theirs


@dataclass
class Hdf5Array(StoredArray):
    """One dataset. `metric` is the distance that the file says it is meant for."""

    member: str
    metric: str | None
    plain: RawArray | None  # the same values, where they can be read without the library

    @property
    def is_plain(self) -> bool:
        return self.plain is not None

    def read_into(self, start: int, out: np.ndarray) -> None:
        if self.plain:
            self.plain.read_into(start, out)
            return
        with _opened(self.path) as file:
            dataset, rows = file[self.member], np.s_[start : start + len(out)]
            target = out.reshape(len(out), *self.shape[1:])
            if self.dtype.kind in "OS":
                target[:] = dataset.asstr("utf-8")[rows]
            else:
                dataset.read_direct(target, rows)


def hdf5_members(path: Path) -> list[str]:
    """The names of the datasets in a file, at any depth."""
    names: list[str] = []
    with _opened(path) as file:
        file.visit_links(names.append)
        # A broken link is listed too, so that no other array is taken in its place.
        return [
            name for name in names if file.get(name) is None or getattr(file[name], "shape", None)
        ]


def files_behind(path: Path, member: str) -> list[Path]:
    """The other files that hold a dataset's values, through a link or as a virtual dataset."""
    with _opened(path) as file:
        dataset = file[member]
        home = Path(dataset.file.filename)
        sources = [s.file_name for s in dataset.virtual_sources()] if dataset.is_virtual else []
    files = dict.fromkeys([home, *(home.parent / name for name in sources if name != ".")])
    for other in files:
        if not other.exists():  # HDF5 would fill its rows with zeros
            raise BatchError(f"{path}: '{member}' is stored in {other}, which is missing")
    return [other for other in files if not other.samefile(path)]


def open_hdf5(path: Path, member: str) -> Hdf5Array:
    """Open one dataset."""
    with _opened(path) as file:
        if _text_attribute(file, "type") == "sparse":
            raise BatchError(f"{path}: holds sparse sets, and numbaknn searches dense vectors")
        dataset, metric = file[member], _text_attribute(file, "distance")
        dtype = np.dtype(object) if dataset.dtype.kind in "OS" else dataset.dtype
        ours = {theirs: ours for ours, theirs in METRIC_NAMES.items()}
        metric = metric and ours.get(metric, metric)
        return Hdf5Array(path, dataset.shape, dtype, member, metric, _as_plain(dataset))


def _as_plain(dataset: Any) -> RawArray | None:
    """A dataset that lies in one piece in its file, with its numbers stored as NumPy's are."""
    stored, dtype = dataset.id, dataset.dtype
    if dtype.kind not in "iuf" or stored.get_offset() is None or not stored.get_storage_size():
        return None
    if stored.get_type() != require("h5py", "hdf5").h5t.py_create(dtype):
        return None
    return RawArray(Path(dataset.file.filename), dataset.shape, dtype, stored.get_offset())


def _text_attribute(file: Any, name: str) -> str | None:
    value = file.attrs.get(name)
    value = value.decode() if isinstance(value, bytes) else value
    return value if isinstance(value, str) else None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    h5py = require("h5py", "hdf5")
    with blaming(path, OSError, RuntimeError, TypeError, KeyError), h5py.File(path, "r") as file:
        yield file
