"""Choosing a reader by a file's suffix."""

from collections.abc import Callable, Sequence
from pathlib import Path

from numbaknn._api.names import summarise
from numbaknn.batch.budget import Budget
from numbaknn.batch.errors import BatchError, require
from numbaknn.batch.readers import binary, hdf5, index_file, npy, sparse
from numbaknn.batch.readers.columns import TableOptions
from numbaknn.batch.readers.locations import Location
from numbaknn.batch.readers.source import Table
from numbaknn.batch.readers.stored_array import StoredArray

CSV_SUFFIXES = (".csv", ".tsv", ".txt", ".vec")
PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = (*CSV_SUFFIXES, *PARQUET_SUFFIXES)
ARCHIVE_SUFFIXES = (".npz", *hdf5.SUFFIXES)
ARRAY_SUFFIXES = (".npy", *ARCHIVE_SUFFIXES, *binary.VECS_TYPES, *binary.BIN_TYPES, ".csr")


def open_table(location: Location, options: TableOptions, budget: Budget) -> Table:
    """Open a CSV or Parquet file."""
    require("pyarrow", "tables")
    from numbaknn.batch.readers.csv_table import inspect_csv
    from numbaknn.batch.readers.parquet import inspect_parquet

    if location.suffix in CSV_SUFFIXES:
        return inspect_csv(location.path, options, budget.scratch)
    return inspect_parquet(location.path, options, budget)


def check_headers(tables: Sequence[Table]) -> None:
    """Refuse what several tables show to be a header, though each alone took it for a row."""
    if len(tables) > 1:
        from numbaknn.batch.readers.csv_table import refuse_shared_first_row

        refuse_shared_first_row(tables)


def open_array(location: Location, usual_member: str) -> StoredArray:
    """Open an array. In a file of several, it is `usual_member` unless the location names one."""
    path, suffix = location.path, location.suffix
    if location.compression and suffix not in CSV_SUFFIXES:
        raise BatchError(f"{path}: must be decompressed first; only CSV is read compressed")
    if suffix == ".npy":
        return npy.open_npy(path)
    if suffix in binary.VECS_TYPES:
        return binary.open_vecs(path, binary.VECS_TYPES[suffix])
    if suffix in binary.BIN_TYPES:
        array = binary.open_bin(path, binary.BIN_TYPES[suffix])
        array.check_size()
        return array
    if suffix == ".csr":
        return sparse.open_csr(path)
    if (
        suffix == ".npz"
        and not location.member
        and {*list_members(location)} >= sparse.SCIPY_MEMBERS
    ):
        return sparse.open_scipy(path)
    if suffix in ARCHIVE_SUFFIXES:
        open_member: Callable[[Path, str], StoredArray]
        open_member = npy.open_npz if suffix == ".npz" else hdf5.open_hdf5
        return open_member(path, _choose_member(location, usual_member))
    if suffix in TABLE_SUFFIXES:
        raise BatchError(f"{path}: is a table, where one of {' '.join(ARRAY_SUFFIXES)} is needed")
    known = " ".join((*ARRAY_SUFFIXES, *TABLE_SUFFIXES, index_file.SUFFIX))
    raise BatchError(f"{path}: the suffix must tell the format, and be one of {known}")


def list_members(location: Location) -> list[str]:
    """The names of the arrays in an .npz or HDF5 file."""
    return (npy.npz_members if location.suffix == ".npz" else hdf5.hdf5_members)(location.path)


def files_read(location: Location, usual_member: str) -> list[Path]:
    """Every file that holds some of a location's values."""
    if location.suffix not in hdf5.SUFFIXES:
        return [location.path]
    member = _choose_member(location, usual_member)
    return [location.path, *hdf5.files_behind(location.path, member)]


def _choose_member(location: Location, usual: str) -> str:
    members = list_members(location)
    member = (location.member or (members[0] if len(members) == 1 else usual)).lstrip("/")
    if member not in members:
        raise BatchError(
            f"{location.path}: has no array '{member}'; name one of [{summarise(members)}] "
            f"as in {location.path.name}:NAME"
        )
    return member
