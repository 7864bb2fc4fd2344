"""Opening the inputs of a job so that their columns agree."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from numbaknn.batch.budget import Budget
from numbaknn.batch.errors import BatchError
from numbaknn.batch.readers import formats
from numbaknn.batch.readers.columns import TableOptions, matching, plain, summarise
from numbaknn.batch.readers.dataset import Dataset
from numbaknn.batch.readers.locations import Location
from numbaknn.batch.readers.source import Shard, Table
from numbaknn.batch.readers.stored_array import StoredArray
from numbaknn.batch.running.runner import Runner
from numbaknn.batch.running.task import Task


class Opener:
    """Opens inputs, keeping in `folder` the copies that some tables need."""

    def __init__(self, folder: Path, budget: Budget, runner: Runner) -> None:
        self._folder, self._budget, self._runner = folder, budget, runner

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
        tables = {
            copy: file
            for group in files.values()
            for copy, file in group.items()
            if isinstance(file, Table)
        }
        _check_names_were_found(list(tables.values()), options)
        _align_features(list(tables.values()))
        self._copy(tables)
        return {
            name: Dataset([_as_shard(file, copy) for copy, file in group.items()])
            for name, group in files.items()
        }

    def _inspect(self, location: Location, name: str, options: TableOptions) -> Table | StoredArray:
        if location.suffix in formats.TABLE_SUFFIXES:
            return formats.open_table(location, options, self._budget.scratch)
        return formats.open_array(location, name)

    def _copy(self, tables: Mapping[Path, Table]) -> None:
        tasks = [
            Task(copy, table.path.stat().st_size, table.write_copy)
            for copy, table in tables.items()
            if table.needs_copy
        ]
        self._runner.run("reading", tasks)


def _as_shard(file: Table | StoredArray, copy: Path) -> Shard:
    return file.open(copy) if isinstance(file, Table) else Shard(file.path, file)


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


def _align_features(tables: Sequence[Table]) -> None:
    """Put every table's features in the order of the first's, if they share any names."""
    named = [table for table in tables if table.has_header]
    for table in named[1:]:
        wanted = [plain(name) for name in named[0].columns.features]
        found = [plain(name) for name in table.columns.features]
        if found == wanted or set(found).isdisjoint(wanted):
            continue
        if sorted(found) != sorted(wanted) or len(set(found)) < len(found):
            unshared = summarise(sorted(set(found) ^ set(wanted)) or found)
            raise BatchError(f"{table.path}: differs from {named[0].path} in columns {unshared}")
        spelling = dict(zip(found, table.columns.features, strict=True))
        table.columns = table.columns._replace(features=[spelling[name] for name in wanted])
