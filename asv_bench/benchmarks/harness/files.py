"""Rows saved in each format, and loaded whole by that format's own library."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .availability import require


class Format(NamedTuple):
    suffix: str
    save: Callable
    load: Callable


def _save_fvecs(path, rows):
    widths = np.full((len(rows), 1), rows.shape[1], np.int32)
    np.hstack([widths.view(np.float32), rows]).tofile(path)


def _load_fvecs(path):
    values = np.fromfile(path, np.float32)
    return values.reshape(-1, values[:1].view(np.int32)[0] + 1)[:, 1:]


def _save_lists(path, rows):
    arrow = require("pyarrow")
    vectors = arrow.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
    require("pyarrow.parquet").write_table(arrow.table({"vector": vectors}), path, 20_000)


def _load_lists(path):
    vectors = require("pyarrow.parquet").read_table(path)["vector"].combine_chunks()
    return vectors.flatten().to_numpy().reshape(len(vectors), -1)


def _in_columns(suffix, module, write, read):
    def save(path, rows):
        table = require("pyarrow.table")(list(rows.T), [f"x{n}" for n in range(rows.shape[1])])
        require(f"{module}.{write}")(table, path)

    def load(path):
        return np.array([column.to_numpy() for column in require(f"{module}.{read}")(path)]).T

    return Format(suffix, save, load)


def _save_hdf5(path, rows):
    with require("h5py.File")(path, "w") as file:
        file["rows"] = rows


def _load_hdf5(path):
    with require("h5py.File")(path) as file:
        return file["rows"][:]


FORMATS = {
    "npy": Format("npy", np.save, np.load),
    "fvecs": Format("fvecs", _save_fvecs, _load_fvecs),
    "hdf5": Format("hdf5", _save_hdf5, _load_hdf5),
    "parquet": Format("parquet", _save_lists, _load_lists),
    "columns": _in_columns("parquet", "pyarrow.parquet", "write_table", "read_table"),
    "csv": _in_columns("csv", "pyarrow.csv", "write_csv", "read_csv"),
}


class Folder:
    """A folder that vanishes with this object."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()

    def path(self, name):
        return Path(self._folder.name, name)

    def saved(self, data, name="npy"):
        """The paths of the queries and the training rows, in the format `name`."""
        paths = [self.path(f"{role}.{FORMATS[name].suffix}") for role in ("queries", "train")]
        for path, rows in zip(paths, data.rows, strict=True):
            FORMATS[name].save(path, rows)
        return paths
