"""Parquet tables, with one column of vectors or one column a feature."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from numbaknn._durable import whole_file
from numbaknn._runtime.gate import available_threads
from numbaknn._runtime.memory import ceil_div
from numbaknn.batch.budget import Budget
from numbaknn.batch.errors import BatchError, blaming
from numbaknn.batch.ranges import pieces
from numbaknn.batch.readers.binary import RawArray
from numbaknn.batch.readers.columns import (
    SAMPLE_ROWS,
    WAYS_OUT,
    Columns,
    TableOptions,
    choose_columns,
    refuse_identifiers,
)
from numbaknn.batch.readers.lookahead import map_ahead
from numbaknn.batch.readers.source import Shard, Table
from numbaknn.batch.readers.stored_array import SequentialArray, check_fits_float64
from numbaknn.batch.versions import check_result_version

_BUFFER_BYTES = 1 << 16  # without a buffer size Arrow loads a whole row group
_PAGE_BYTES = 2 << 20  # what Arrow holds for an open column: a dictionary page and a data page
_BATCH_BYTES = 1 << 20
_BAND_BYTES = 1 << 18
_THREAD_BYTES = 12 << 20  # what Arrow's allocator keeps for each thread
_COLUMN_BATCH_ROWS = 1 << 14
_SPARK_FIELDS = ["type", "size", "indices", "values"]
_SPARK_SPARSE = 0


@dataclass
class ParquetArray(SequentialArray):
    """The features of a Parquet file, decoded from the start of a row group."""

    columns: Columns
    group_starts: list[int]
    batch_rows: int
    readers: int

    @property
    def max_readers(self) -> int:
        return self.readers

    def entry_before(self, row: int) -> int:
        return self.group_starts[bisect_right(self.group_starts, row) - 1]

    def chunks_from(self, entry: int) -> Generator[np.ndarray, None, None]:
        first_group = self.group_starts.index(entry)
        with _opened(self.path) as file:
            features = self.columns.features
            for row, columns in _batches(file, features, self.batch_rows, first_group):
                if not self.columns.holds_vectors:
                    yield self._from_columns(columns, entry + row)
                elif _is_spark_vector(columns[0].type):
                    yield self._from_spark_vectors(columns[0], entry + row)
                else:
                    yield self._from_lists(getattr(columns[0], "storage", columns[0]), entry + row)

    def _from_columns(self, columns: list[pa.Array], first_row: int) -> np.ndarray:
        values = np.empty((self.width, len(columns[0])), self.dtype)
        for target, name, column in zip(values, self.columns.features, columns, strict=True):
            target[:] = _numbers(column, self, name, first_row)
        return values.T

    def _from_lists(self, lists: pa.Array, first_row: int) -> np.ndarray:
        (name,) = self.columns.features
        self._check_lengths(_lengths(lists, self.path, name, first_row), first_row)
        return _numbers(lists.flatten(), self, name, first_row, self.width)

    def _from_spark_vectors(self, vectors: pa.StructArray, first_row: int) -> np.ndarray:
        """A sparse vector lists the indices of its values, and a dense one has them in order."""
        (name,) = self.columns.features
        self._check_lengths(_lengths(vectors, self.path, name, first_row), first_row)
        values, indices = vectors.field("values"), vectors.field("indices")
        rows = pc.list_parent_indices(values).to_numpy()
        columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
        is_sparse = vectors.field("type").to_numpy()[rows] == _SPARK_SPARSE
        listed = indices.flatten().to_numpy()
        is_paired = np.array_equal(pc.list_parent_indices(indices), rows[is_sparse])
        if not is_paired or not ((listed >= 0) & (listed < self.width)).all():
            raise BatchError(f"{self.path}: column '{name}' has a sparse vector with bad indices")
        columns[is_sparse] = listed
        dense = np.zeros((len(vectors), self.width), self.dtype)
        dense[rows, columns] = values.flatten().to_numpy(zero_copy_only=False)
        return dense

    def _check_lengths(self, lengths: np.ndarray, first_row: int) -> None:
        row = int((lengths != self.width).argmax())
        if lengths[row] != self.width:
            raise BatchError(
                f"{self.path}, row {first_row + row}: has {lengths[row]} values, not {self.width}"
            )


@dataclass
class ColumnwiseArray(SequentialArray):
    """Features that are too many to be open at once, so each thread decodes one at a time.

    Every read decodes its row groups from their start, so small reads are served from a window.
    """

    columns: Columns
    group_starts: list[int]
    window_rows: int
    threads: int

    def entry_before(self, row: int) -> int:
        return row - row % self.window_rows

    def chunks_from(self, entry: int) -> Generator[np.ndarray, None, None]:
        for rows in pieces(range(entry, self.num_rows), self.window_rows):
            yield self._decode(rows.start, np.empty((len(rows), self.width), self.dtype))

    def read_into(self, start: int, out: np.ndarray) -> None:
        if len(out) < self.window_rows:
            super().read_into(start, out)
        else:
            self.release()
            self._decode(start, out)

    def _decode(self, start: int, out: np.ndarray) -> np.ndarray:
        """Store each band of rows by columns, then turn it in place while it is in the cache."""
        band_rows = _BAND_BYTES // out[0].nbytes | 17  # a power of two would thrash the cache
        in_bands, rest = np.split(out, [len(out) - len(out) % band_rows])
        bands = in_bands.reshape(-1, self.width, band_rows)

        def decode_columns(numbers: range) -> None:
            column = np.empty(len(out), self.dtype)
            with _opened(self.path) as file:
                for number in numbers:
                    self._read_column(file, self.columns.features[number], start, column)
                    bands[:, number] = column[: len(in_bands)].reshape(-1, band_rows)
                    rest[:, number] = column[len(in_bands) :]

        def turn_bands(numbers: range) -> None:
            for band in bands[numbers.start : numbers.stop]:
                band.reshape(band_rows, -1)[:] = band.copy().T

        threads = min(available_threads(), self.threads)
        for work, count in (decode_columns, self.width), (turn_bands, len(bands)):
            list(map_ahead(work, pieces(range(count), ceil_div(count, threads) or 1), threads))
        return out

    def _read_column(self, file: pq.ParquetFile, name: str, start: int, out: np.ndarray) -> None:
        group = bisect_right(self.group_starts, start) - 1
        first, stop = self.group_starts[group], start + len(out)
        for passed, (values,) in _batches(file, [name], _BATCH_BYTES // 8, group):
            row = max(first + passed, start)
            wanted = values[row - first - passed : stop - first - passed]
            out[row - start :][: len(wanted)] = _numbers(wanted, self, name, row)
            if row + len(wanted) == stop:
                return
        raise BatchError(f"{self.path}: column '{name}' ends before row {stop - 1}")


@dataclass
class ParquetTable(Table):
    """A Parquet file."""

    shape: tuple[int, int]
    dtype: np.dtype
    group_rows: list[int]
    has_small_pages: bool  # DuckDB, for one, writes a row group's column as one page
    budget: Budget

    @property
    def needs_copy(self) -> bool:
        """True where a row group can neither stream nor be decoded in a block or two."""
        group_bytes = max(self.group_rows, default=0) * self.shape[1] * self.dtype.itemsize
        return self._has_too_many_columns and group_bytes > 2 * self.budget.train_block

    def write_copy(self, copy: Path, report: Callable[[float], None]) -> None:
        (num_rows, width), writing = self.shape, threading.Lock()
        batch_bytes = min(self.scratch, _BATCH_BYTES)
        threads = min(available_threads(), self._count_readers(1, batch_bytes))

        def copy_columns(numbers: range) -> float:
            with _opened(self.path) as file:
                for number in numbers:
                    name = self.columns.features[number]
                    for row, (values,) in _batches(file, [name], batch_bytes // 8 + 1):
                        cells = _numbers(values, self, name, row).astype(self.dtype, copy=False)
                        with writing:
                            out.seek((number * num_rows + row) * self.dtype.itemsize)
                            out.write(cells.data)
            return numbers.stop / width

        with whole_file(copy, flush=False) as out:
            parts = pieces(range(width), ceil_div(width, 4 * threads))
            for fraction in map_ahead(copy_columns, parts, threads):
                report(fraction)

    def open(self, copy: Path) -> Shard:
        if self.needs_copy:
            by_columns = RawArray(copy, self.shape, self.dtype, by_columns=True)
            return Shard(self.path, by_columns, self.columns, self.path)
        starts, columns = list(accumulate(self.group_rows[:-1], initial=0)), self.columns
        if self._has_too_many_columns:
            window = self.budget.readers // (4 * self.shape[1] * self.dtype.itemsize) + 1
            threads = self._count_readers(
                1, _BATCH_BYTES + self.budget.train_block // self.shape[1]
            )
            by_turns = ColumnwiseArray(
                self.path, self.shape, self.dtype, columns, starts, window, threads
            )
            return Shard(self.path, by_turns, columns, self.path)
        # With a column a feature, a batch must be large to pay for the visit to each column.
        batch_bytes = min(self.scratch, _BATCH_BYTES * len(columns.features))
        rows = batch_bytes // (max(self.shape[1], 1) * 8) + 1
        readers = self._count_readers(len(columns.features), batch_bytes)
        array = ParquetArray(self.path, self.shape, self.dtype, columns, starts, rows, readers)
        return Shard(self.path, array, columns, self.path)

    @property
    def _has_too_many_columns(self) -> bool:
        """Whether the open pages of all the columns would not fit in memory together."""
        num_columns, room = len(self.columns.features), 8 * self.scratch
        return num_columns > 1 and num_columns * min(self._column_bytes, _PAGE_BYTES) > room

    @property
    def _column_bytes(self) -> int:
        """One column of the largest row group, both stored and decoded."""
        per_row = self.shape[1] if self.columns.holds_vectors else 1
        return 2 * max(self.group_rows, default=0) * per_row * self.dtype.itemsize

    def _count_readers(self, num_columns: int, batch_bytes: int) -> int:
        """How many threads fit, if each holds the pages of some columns and decodes a batch."""
        pages = min(self._column_bytes, _PAGE_BYTES) if self.has_small_pages else self._column_bytes
        return max(
            1, self.budget.readers // (num_columns * pages + 3 * batch_bytes + _THREAD_BYTES)
        )


def inspect_parquet(path: Path, options: TableOptions, budget: Budget) -> ParquetTable:
    """Choose the features of a Parquet file, and find their number and type."""
    with _opened(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
    check_result_version(path, (schema.metadata or {}).get(b"numbaknn"))
    group_rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    vectors = [field.name for field in schema if _vector_values(field.type) is not None]
    pandas_index = (schema.pandas_metadata or {}).get("index_columns", [])
    columns = choose_columns(path, schema.names, options, vectors, pandas_index)
    for field in map(schema.field, columns.annotations):
        if pa.types.is_nested(_storage(field.type)):
            raise BatchError(f"{path}: column '{field.name}' holds {field.type}, not single values")
    fields = [schema.field(name) for name in columns.features]
    if columns.holds_vectors:
        width = _first_length(path, fields[0].name)
        dtype = _dtype(path, fields[0].name, _vector_values(fields[0].type))
    else:
        width = len(fields)
        dtype = np.result_type(*{_dtype(path, field.name, field.type) for field in fields})
        if not options.columns:
            refuse_identifiers(path, columns.features, _sample(path, columns.features))
    if columns.missing_as_nan and dtype.kind != "f":
        dtype = np.dtype(np.float64)
    has_small_pages = (metadata.created_by or "").startswith(("parquet-", "Polars"))
    shape = (sum(group_rows), width)
    return ParquetTable(
        path, columns, budget.scratch, shape, dtype, group_rows, has_small_pages, budget
    )


def column_type(path: Path, name: str) -> pa.DataType:
    """The type of the blocks that `column_blocks` gives."""
    with _opened(path) as file:
        return _plain_type(file.schema_arrow.field(name).type)


def column_blocks(path: Path, name: str, allow_nulls: bool = False) -> Iterator[pa.Array]:
    """Stream a column of ids or labels."""
    with _opened(path) as file:
        for row, (values,) in _batches(file, [name], _COLUMN_BATCH_ROWS):
            if not allow_nulls:
                _refuse_nulls(values, path, name, row)
            if values.type == pa.uuid():
                values = pa.array([uuid and str(uuid) for uuid in values.to_pylist()], pa.string())
            yield values.cast(_plain_type(values.type))


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """One type for all the ways in which Arrow stores text, and one for bytes."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if kind in (pa.large_string(), pa.string_view(), pa.uuid()):
        return pa.string()
    kind = _storage(kind)
    is_bytes = kind in (pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind)
    return pa.binary() if is_bytes else kind


def _storage(kind: pa.DataType) -> pa.DataType:
    return getattr(kind, "storage_type", kind)  # a tensor is an extension type over a list


def _is_spark_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and [field.name for field in kind] == _SPARK_FIELDS


def _vector_values(kind: pa.DataType) -> pa.DataType | None:
    """The type of the numbers in a column of vectors. None for any other column."""
    kind = kind.field("values").type if _is_spark_vector(kind) else _storage(kind)
    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return kind.value_type if is_list and _is_number(kind.value_type) else None


def _is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def _dtype(path: Path, name: str, kind: pa.DataType) -> np.dtype:
    if pa.types.is_decimal(kind):
        return np.dtype(np.float64)
    if _is_number(kind):
        return pa.array([], kind).to_numpy(zero_copy_only=False).dtype
    raise BatchError(f"{path}: column '{name}' holds {kind}, not numbers; {WAYS_OUT}")


def _first_length(path: Path, name: str) -> int:
    with _opened(path) as file:
        for _, (vectors,) in _batches(file, [name], 1):
            return int(_lengths(getattr(vectors, "storage", vectors), path, name, 0)[0])
    return 0


def _lengths(vectors: pa.Array, path: Path, name: str, first_row: int) -> np.ndarray:
    # Flattening would drop null rows, and so shift every later row number.
    _refuse_nulls(vectors, path, name, first_row)
    if not _is_spark_vector(vectors.type):
        return vectors.value_lengths().to_numpy()
    is_sparse = pc.equal(vectors.field("type"), _SPARK_SPARSE)
    lengths = pc.if_else(is_sparse, vectors.field("size"), vectors.field("values").value_lengths())
    return lengths.fill_null(0).to_numpy()


def _sample(path: Path, names: Sequence[str]) -> np.ndarray:
    """The first rows, read a column at a time because each open column holds pages.

    A column whose statistics show a fraction is no id, and that value stands for all its rows.
    """
    with _opened(path) as file:
        fractions = _fractions(file.metadata)
        read = {
            name: values.to_numpy(zero_copy_only=False)
            for name in names
            if name not in fractions
            for _, (values,) in islice(_batches(file, [name], SAMPLE_ROWS), 1)
        }
    columns = [read.get(name, fractions.get(name, 0)) for name in names]
    return np.column_stack(np.broadcast_arrays(*columns)).astype(np.float64)


def _fractions(metadata: pq.FileMetaData) -> dict[str, float]:
    """The columns whose least value in the first row group is not whole, with that value."""
    chunks = (
        map(metadata.row_group(0).column, range(metadata.num_columns)) if metadata.num_rows else ()
    )
    return {
        chunk.path_in_schema: least
        for chunk in chunks
        if isinstance(least := getattr(chunk.statistics, "min", None), float) and least % 1 > 0
    }


def _numbers(
    values: pa.Array,
    file: ParquetArray | ColumnwiseArray | ParquetTable,
    name: str,
    first_row: int,
    per_row: int | None = None,
) -> np.ndarray:
    """A column as an array, which is 2-D if each row has `per_row` of the values."""
    if not file.columns.missing_as_nan:
        _refuse_nulls(values, file.path, name, first_row, per_row or 1)
    numbers = values.to_numpy(zero_copy_only=False)
    numbers = numbers.reshape(-1, per_row) if per_row else numbers
    check_fits_float64(numbers, file.path, first_row)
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
        pq.ParquetFile(
            path, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        ) as file,
    ):
        yield file
