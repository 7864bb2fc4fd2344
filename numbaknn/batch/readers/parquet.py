"""Parquet tables, with one list column or one column a feature."""

from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from numbaknn.batch.durable import whole_file
from numbaknn.batch.errors import BatchError, blaming
from numbaknn.batch.readers.binary import RawArray
from numbaknn.batch.readers.columns import (
    SAMPLE_ROWS,
    WAYS_OUT,
    TableOptions,
    choose_columns,
    refuse_identifiers,
    summarise,
)
from numbaknn.batch.readers.source import Shard, Table
from numbaknn.batch.readers.stored_array import SequentialArray, check_fits_float64
from numbaknn.batch.versions import check_result_version

_BUFFER_BYTES = 1 << 16  # without a buffer size Arrow loads a whole row group
_PAGE_BYTES = 2 << 20  # what Arrow holds for an open column: a dictionary page and a data page
_COLUMN_BATCH_ROWS = 1 << 14


@dataclass
class ParquetArray(SequentialArray):
    """The features of a Parquet file, decoded from the start of a row group."""

    features: Sequence[str]
    group_starts: list[int]
    batch_rows: int

    def entry_before(self, row: int) -> int:
        return self.group_starts[bisect_right(self.group_starts, row) - 1]

    def chunks_from(self, entry: int) -> Generator[np.ndarray, None, None]:
        first_group = self.group_starts.index(entry)
        with _opened(self.path) as file:
            for row, columns in _batches(file, self.features, self.batch_rows, first_group):
                if _is_list(columns[0].type):
                    yield self._from_lists(getattr(columns[0], "storage", columns[0]), entry + row)
                else:
                    yield self._from_columns(columns, entry + row)

    def _from_columns(self, columns: list[pa.Array], first_row: int) -> np.ndarray:
        values = np.empty((self.width, len(columns[0])), self.dtype)
        for target, name, column in zip(values, self.features, columns, strict=True):
            target[:] = _numbers(column, self.path, name, first_row)
        return values.T

    def _from_lists(self, lists: pa.Array, first_row: int) -> np.ndarray:
        # Flattening would drop null rows, and so shift every later row number.
        _refuse_nulls(lists, self.path, self.features[0], first_row)
        lengths = lists.value_lengths().to_numpy()
        row = int((lengths != self.width).argmax())
        if lengths[row] != self.width:
            raise BatchError(
                f"{self.path}, row {first_row + row}: has {lengths[row]} values, not {self.width}"
            )
        return _numbers(lists.flatten(), self.path, self.features[0], first_row, self.width)


@dataclass
class ParquetTable(Table):
    """A Parquet file."""

    shape: tuple[int, int]
    dtype: np.dtype
    group_rows: list[int]

    @property
    def needs_copy(self) -> bool:
        """True where the open pages of all the columns would not fit in memory together."""
        num_columns = len(self.columns.features)
        column_bytes = min(2 * max(self.group_rows, default=0) * self.dtype.itemsize, _PAGE_BYTES)
        return num_columns > 1 and num_columns * column_bytes > 8 * self.scratch

    def write_copy(self, copy: Path, report: Callable[[float], None]) -> None:
        with _opened(self.path) as file, whole_file(copy) as out:
            for number, name in enumerate(self.columns.features):
                for row, (values,) in _batches(file, [name], self.scratch // 8 + 1):
                    out.write(_numbers(values, self.path, name, row).astype(self.dtype).data)
                report((number + 1) / self.shape[1])

    def open(self, copy: Path) -> Shard:
        if self.needs_copy:
            by_columns = RawArray(copy, self.shape, self.dtype, by_columns=True)
            return Shard(self.path, by_columns, self.columns, self.path)
        starts = list(accumulate(self.group_rows[:-1], initial=0))
        batch_rows = self.scratch // (max(self.shape[1], 1) * 8) + 1
        array = ParquetArray(
            self.path, self.shape, self.dtype, self.columns.features, starts, batch_rows
        )
        return Shard(self.path, array, self.columns, self.path)


def inspect_parquet(path: Path, options: TableOptions, scratch: int) -> ParquetTable:
    """Choose the features of a Parquet file, and find their number and type."""
    with _opened(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
    check_result_version(path, (schema.metadata or {}).get(b"numbaknn"))
    group_rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    columns = choose_columns(path, schema.names, _candidates(schema), options)
    for field in map(schema.field, columns.annotations):
        if pa.types.is_nested(_storage(field.type)):
            raise BatchError(f"{path}: column '{field.name}' holds {field.type}, not single values")
    fields = [schema.field(name) for name in columns.features]
    if not any(_is_list(field.type) for field in fields):
        width = len(fields)
        dtype = np.result_type(*{_dtype(path, field.name, field.type) for field in fields})
        if not options.columns:
            refuse_identifiers(path, columns.features, _sample(path, columns.features))
    elif len(fields) == 1:
        width = _first_length(path, fields[0].name)
        dtype = _dtype(path, fields[0].name, _storage(fields[0].type).value_type)
    else:
        raise BatchError(f"{path}: choose one of {summarise(columns.features)} with --columns")
    return ParquetTable(path, columns, scratch, (sum(group_rows), width), dtype, group_rows)


def column_blocks(columns: Sequence[tuple[Path, str]]) -> Iterator[pa.Array]:
    """Stream ids or labels from a column of each of some files, as text if any holds text."""
    kinds = {pq.read_schema(path).field(name).type for path, name in columns}
    as_text = len(kinds) > 1 and not kinds.isdisjoint([pa.string(), pa.large_string()])
    for path, name in columns:
        with _opened(path) as file:
            for row, (values,) in _batches(file, [name], _COLUMN_BATCH_ROWS):
                _refuse_nulls(values, path, name, row)
                if values.type == pa.uuid():
                    values = pa.array(map(str, values.to_pylist()))
                yield values.cast(pa.string()) if as_text else values


def _candidates(schema: pa.Schema) -> list[str]:
    pandas_index = (schema.pandas_metadata or {}).get("index_columns", [])
    lists = [field.name for field in schema if _is_list(field.type)]
    return lists or [name for name in schema.names if name not in pandas_index]


def _storage(kind: pa.DataType) -> pa.DataType:
    return getattr(kind, "storage_type", kind)  # a tensor is an extension type over a list


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(_storage(kind), pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _dtype(path: Path, name: str, kind: pa.DataType) -> np.dtype:
    if pa.types.is_decimal(kind):
        return np.dtype(np.float64)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return pa.array([], kind).to_numpy(zero_copy_only=False).dtype
    raise BatchError(f"{path}: column '{name}' holds {kind}, not numbers; {WAYS_OUT}")


def _first_length(path: Path, name: str) -> int:
    with _opened(path) as file:
        for _, (lists,) in _batches(file, [name], 1):
            _refuse_nulls(lists, path, name, 0)
            return len(getattr(lists, "storage", lists)[0])
    return 0


def _sample(path: Path, names: Sequence[str]) -> np.ndarray:
    """The first rows, read a column at a time because each open column holds pages."""
    with _opened(path) as file:
        columns = [
            values.to_numpy(zero_copy_only=False)
            for name in names
            for _, (values,) in islice(_batches(file, [name], SAMPLE_ROWS), 1)
        ]
    return np.array(columns, np.float64, ndmin=2).T


def _numbers(
    values: pa.Array, path: Path, name: str, first_row: int, per_row: int | None = None
) -> np.ndarray:
    """A column as an array, which is 2-D if each row has `per_row` of the values."""
    _refuse_nulls(values, path, name, first_row, per_row or 1)
    numbers = values.to_numpy(zero_copy_only=False)
    numbers = numbers.reshape(-1, per_row) if per_row else numbers
    check_fits_float64(numbers, path, first_row)
    return numbers


def _refuse_nulls(
    values: pa.Array, path: Path, name: str, first_row: int, per_row: int = 1
) -> None:
    if values.null_count:
        row = first_row + values.is_null().index(True).as_py() // per_row
        raise BatchError(f"{path}, row {row}: column '{name}' holds a null")


def _batches(
    file: pq.ParquetFile, names: Sequence[str], batch_rows: int, first_group: int = 0
) -> Iterator[tuple[int, list[pa.Array]]]:
    """Stream the named columns, each batch with the count of rows streamed before it."""
    row = 0
    # A reader for each row group, because one reader keeps all the groups that it has passed.
    for group in range(first_group, file.num_row_groups):
        for batch in file.iter_batches(batch_rows, [group], names, use_threads=False):
            yield row, batch.select(names).columns
            row += len(batch)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with (
        blaming(path, pa.ArrowException, OSError),
        pq.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file,
    ):
        yield file
