"""Opening the inputs of a job so that their columns agree."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

from numbaknn._api.names import Header, are_placeholders, match_columns, summarise
from numbaknn._runtime.errors import InputError
from numbaknn.batch.budget import Budget
from numbaknn.batch.errors import BatchError
from numbaknn.batch.readers import formats, index_file
from numbaknn.batch.readers.columns import TableOptions, matching
from numbaknn.batch.readers.dataset import Dataset
from numbaknn.batch.readers.locations import Location
from numbaknn.batch.readers.npy import NpzArray, open_npy
from numbaknn.batch.readers.source import Shard, Table
from numbaknn.batch.readers.sparse import UnstreamableMatrix, open_scipy
from numbaknn.batch.readers.sparse_dataset import dataset_of
from numbaknn.batch.readers.stored_array import StoredArray
from numbaknn.batch.readers.stray_results import refuse_stray_results
from numbaknn.batch.running.runner import Runner
from numbaknn.batch.running.seals import Extent
from numbaknn.batch.running.task import Task


class Opener:
    """Opens inputs, keeping in `folder` the copies that some files need."""

    def __init__(self, folder: Path, budget: Budget, runner: Runner) -> None:
        self._folder, self._budget, self._runner = folder, budget, runner
        self.open_index = functools.cache(index_file.open_index)  # checking one takes a while

    def open(
        self, inputs: Mapping[str, Sequence[Location]], options: TableOptions
    ) -> dict[str, Dataset]:
        """Open each input. Its name is also the array that is read from an .npz or HDF5 file."""
        files = {
            name: {
                self._folder / f"input-{name}-{number}.rows": self._inspect(location, name, options)
                for number, location in enumerate(locations)
            }
            for name, locations in inputs.items()
        }
        copies = {copy: file for group in files.values() for copy, file in group.items()}
        tables = [file for file in copies.values() if isinstance(file, Table)]
        formats.check_headers(tables)
        _check_names_were_found(tables, options)
        if not options.by_position:
            indexes = [file for file in copies.values() if isinstance(file, index_file.IndexArray)]
            _align_features(tables, indexes)
        tasks = [task for copy, file in copies.items() if (task := _copying_task(file, copy))]
        self._runner.run("reading", tasks)
        datasets = {
            name: dataset_of([_as_shard(file, copy) for copy, file in group.items()])
            for name, group in files.items()
        }
        for name, dataset in datasets.items():
            refuse_stray_results(dataset, {file.path for file in inputs[name] if file.listed_in})
        return datasets

    def _inspect(self, location: Location, name: str, options: TableOptions) -> Table | StoredArray:
        if location.suffix in formats.TABLE_SUFFIXES:
            return formats.open_table(location, options, self._budget)
        if location.suffix == index_file.SUFFIX:
            return self.open_index(location.path)
        array = formats.open_array(location, name)
        if isinstance(array, UnstreamableMatrix) and array.size > self._budget.total:
            raise BatchError(
                f"{array.path}: is not stored by rows, and converting it takes "
                f"{array.size // 10**6 + 1}MB; give that memory, or save the matrix's tocsr()"
            )
        return array


def _copying_task(file: Table | StoredArray, copy: Path) -> Task | None:
    """The task that copies a file whose rows cannot be read where they are."""
    size = file.path.stat().st_size
    if isinstance(file, Table) and file.needs_copy:
        return Task(
            copy, size, file.write_copy, [*map(Extent, file.beside_copy(copy))], is_bulky=True
        )
    if isinstance(file, UnstreamableMatrix) or (isinstance(file, NpzArray) and file.by_columns):
        return Task(copy, size, file.write_copy)
    return None


def _as_shard(file: Table | StoredArray, copy: Path) -> Shard:
    if isinstance(file, Table):
        return file.open(copy)
    if isinstance(file, UnstreamableMatrix):
        return Shard(file.path, open_scipy(copy))
    return Shard(file.path, open_npy(copy) if _copying_task(file, copy) else file)


def _check_names_were_found(tables: Sequence[Table], options: TableOptions) -> None:
    """A misspelt name must not leave its column among the features."""
    if not tables and (named := [*options.columns, *options.mentioned]):
        raise BatchError(
            f"there is no column '{named[0]}': only CSV and Parquet name their columns"
        )
    for name in options.mentioned:
        if not any(matching(name, table.columns.names) for table in tables):
            names = summarise(tables[0].columns.names)
            raise BatchError(f"{tables[0].path}: has no column '{name}', only {names}")


def _align_features(tables: Sequence[Table], indexes: Sequence[index_file.IndexArray]) -> None:
    """Put every table's features in the order of the first index or table that names its own."""
    named = [table for table in tables if table.has_header and not table.columns.holds_vectors]
    files: list[tuple[Header, Table | None]]
    files = [(Header(str(file.path), file.index.columns), None) for file in indexes]
    files += [(Header(str(table.path), table.columns.features), table) for table in named]
    # A file with names such as 0, 1, 2 matches any other, so it must not set the order.
    files.sort(key=lambda file: file[0].names is None or are_placeholders(file[0].names))
    for header, table in files[1:]:
        try:
            order = match_columns(header, files[0][0], "to pair them in order, pass --by-position")
        except InputError as error:
            raise BatchError(str(error)) from None
        if order and table is None:
            raise BatchError(
                f"{header.table}: has the columns of {files[0][0].table} in another order"
            )
        if order and table:
            features = [table.columns.features[position] for position in order]
            table.columns = table.columns._replace(features=features)
