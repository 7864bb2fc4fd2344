"""The formats in which a search's neighbours can be saved."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from numbaknn.batch.comparison import Comparison
from numbaknn.batch.errors import BatchError, require
from numbaknn.batch.ranges import pieces
from numbaknn.batch.readers import hdf5
from numbaknn.batch.readers.dataset import Dataset
from numbaknn.batch.readers.sparse_dataset import SparseDataset
from numbaknn.batch.writers.npz import StreamedArray, write_npz, write_values
from numbaknn.neighbors import Neighbors

_BIG_ANN_DISTANCES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "euclidean": np.square,
    "sqeuclidean": np.positive,
    "cosine": lambda distances: 1 - distances,
    "inner_product": np.negative,
}
_BIG_ANN_SUFFIXES = (".bin", ".gt")
_INT32_SUFFIXES = (".ivecs", ".ibin", *_BIG_ANN_SUFFIXES)


class SearchResult(NamedTuple):
    """A finished search. `batches` streams its (queries, neighbours) afresh at each call."""

    comparison: Comparison
    k: int
    batches: Callable[[], Iterator[tuple[range, Neighbors]]]

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the whole result."""
        return len(self.comparison.queries), self.k

    def indices(self) -> Iterator[np.ndarray]:
        """Stream the neighbours' row numbers."""
        return (neighbors.indices for _, neighbors in self.batches())

    def distances(self) -> Iterator[np.ndarray]:
        """Stream the neighbours' distances."""
        return (neighbors.distances for _, neighbors in self.batches())


def check_format_fits(output: Path, comparison: Comparison) -> None:
    """Refuse, before the search, a format that could not hold its result."""
    suffix = output.suffix.lower()
    if suffix in _INT32_SUFFIXES and max(len(comparison.train), len(comparison.queries)) > 2**31:
        raise BatchError(f"{output}: this format numbers at most 2^31 rows; use .npz or .parquet")
    conventions = dict.fromkeys(_BIG_ANN_SUFFIXES, tuple(_BIG_ANN_DISTANCES))
    conventions |= dict.fromkeys(hdf5.SUFFIXES, tuple(hdf5.METRIC_NAMES))
    if comparison.metric not in conventions.get(suffix, [comparison.metric]):
        metrics = ", ".join(conventions[suffix])
        raise BatchError(f"{output}: this format defines only {metrics}; use .npz or .parquet")
    inputs = comparison.queries, comparison.train
    if suffix in hdf5.SUFFIXES and any(isinstance(rows, SparseDataset) for rows in inputs):
        raise BatchError(f"{output}: this format holds the rows as dense arrays; use .npz or .bin")
    if suffix in hdf5.SUFFIXES and comparison.metric == "hamming":
        for dataset in inputs:
            chunks = () if dataset.dtype == bool else _vectors(dataset, comparison).chunks
            if any(((chunk != 0) & (chunk != 1)).any() for chunk in chunks):
                cause = f"a Hamming set holds only 0 and 1, and {dataset.path} has other values"
                raise BatchError(f"{output}: {cause}; use .npz or .parquet")


def _write_npz(file: BinaryIO, found: SearchResult) -> None:
    distances = StreamedArray(found.shape, np.dtype("<f8"), found.distances())
    indices = StreamedArray(found.shape, np.dtype("<i8"), found.indices())
    write_npz(file, {"distances": distances, "indices": indices})


def as_rows(found: SearchResult) -> Iterator[dict[str, np.ndarray]]:
    """The columns of a table with a row for each neighbour, in batches."""
    return (
        {
            "query": np.arange(rows.start, rows.stop).repeat(found.k),
            "rank": np.tile(np.arange(1, found.k + 1), len(rows)),
            "neighbor": neighbors.indices.ravel(),
            "distance": neighbors.distances.ravel(),
        }
        for rows, neighbors in found.batches()
    )


def _write_ivecs(file: BinaryIO, found: SearchResult) -> None:
    write_values(file, (np.insert(rows, 0, found.k, axis=1) for rows in found.indices()), "<i4")


def _write_ibin(file: BinaryIO, found: SearchResult) -> None:
    write_values(file, [np.array(found.shape)], "<u4")
    write_values(file, found.indices(), "<i4")


def _write_big_ann(file: BinaryIO, found: SearchResult) -> None:
    _write_ibin(file, found)
    try:
        with np.errstate(over="raise"):
            write_values(
                file,
                map(_BIG_ANN_DISTANCES[str(found.comparison.metric)], found.distances()),
                "<f4",
            )
    except FloatingPointError as error:
        raise BatchError("a distance is too large for this format's float32; use .npz") from error


def _write_ann_benchmarks(file: BinaryIO, found: SearchResult) -> None:
    comparison = found.comparison
    are_bits = comparison.metric == "hamming"
    with require("h5py", "hdf5").File(file, "w") as root:
        root.attrs.update(
            type="dense",
            distance=hdf5.METRIC_NAMES[str(comparison.metric)],
            dimension=comparison.train.width,
            point_type="bit" if are_bits else "float",
        )
        for name, array in {
            "train": _vectors(comparison.train, comparison, are_bits),
            "test": _vectors(comparison.queries, comparison, are_bits),
            "neighbors": StreamedArray(found.shape, np.dtype("<i8"), found.indices()),
            "distances": StreamedArray(found.shape, np.dtype("<f8"), found.distances()),
        }.items():
            dataset, row = root.create_dataset(name, array.shape, array.dtype), 0
            for chunk in array.chunks:
                dataset[row : row + len(chunk)] = chunk
                row += len(chunk)


def _vectors(dataset: Dataset, comparison: Comparison, as_bools: bool = False) -> StreamedArray:
    ranges = pieces(dataset.rows, comparison.budget.scratch // dataset.row_bytes + 1)
    dtype = np.dtype(bool) if as_bools else dataset.dtype
    chunks = (dataset.read(rows).values.astype(dtype, copy=False) for rows in ranges)
    return StreamedArray((len(dataset), dataset.width), dtype, chunks)


ARRAY_WRITERS: dict[str, Callable[[BinaryIO, SearchResult], None]] = {
    ".npz": _write_npz,
    ".ivecs": _write_ivecs,
    ".ibin": _write_ibin,
    **dict.fromkeys(_BIG_ANN_SUFFIXES, _write_big_ann),
    **dict.fromkeys(hdf5.SUFFIXES, _write_ann_benchmarks),
}
