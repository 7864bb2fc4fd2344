"""CSV files, which are parsed once into plain rows because text cannot be read from the middle.

Arrow splits the cells. It converts a chunk of plain numbers as it goes; any other chunk it reads
as text, which is then cleaned and cast. A chunk gives the same rows either way.
"""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from numbaknn._durable import whole_file
from numbaknn._runtime.gate import available_threads
from numbaknn.batch.errors import BatchError
from numbaknn.batch.readers.binary import RawArray
from numbaknn.batch.readers.columns import (
    WAYS_OUT,
    TableOptions,
    choose_columns,
    refuse_identifiers,
)
from numbaknn.batch.readers.csv_layout import Layout, find_layout, header_question, is_vector
from numbaknn.batch.readers.csv_numbers import (
    certain_mark,
    first_doubtful,
    split_vectors,
    to_floats,
)
from numbaknn.batch.readers.csv_records import (
    RecordReader,
    TextChunk,
    opened_text,
    split_cells,
    tidy,
)
from numbaknn.batch.readers.lookahead import map_ahead
from numbaknn.batch.readers.numerals import PATTERNS, is_numeral
from numbaknn.batch.readers.source import Shard, Table
from numbaknn.batch.readers.stored_array import LARGEST_EXACT_INTEGER

_LOG = logging.getLogger("numbaknn")
_COPY_TYPE = np.dtype("<f8")
_MAX_THREADS = 4  # each holds a chunk, and one thread must read and write for them all
# What R, pandas, Polars, spreadsheets and databases write for a missing value. Quoted, it is text.
_MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")


class _Parsed(NamedTuple):
    features: np.ndarray
    annotations: dict[str, pa.Array]


class _Cells(NamedTuple):
    """The text of some rows."""

    values: pa.Array
    starts: np.ndarray  # of each row, among the values
    lines: np.ndarray

    def columns(self, places: Sequence[int]) -> pa.Array:
        """Some cells of every row, one row after another."""
        return self.values.take((self.starts[:, None] + np.array(places, np.int32)).ravel())


@dataclass
class CsvTable(Table):
    """A text file of rows."""

    layout: Layout
    options: TableOptions
    width: int
    decimal: str | None  # None where the first rows do not show it
    opening: Sequence[int] = ()  # hashes of the first rows, if the first could be a header
    _first_empty_line: int | None = None

    @property
    def has_header(self) -> bool:
        return self.layout.has_header

    @property
    def needs_copy(self) -> bool:
        return True

    def write_copy(self, copy: Path, report: Callable[[float], None]) -> None:
        schema = pa.schema([(name, pa.string()) for name in self.columns.annotations])
        with (
            whole_file(copy, flush=False) as features,
            whole_file(_annotations_beside(copy), flush=False) as annotations_file,
            pq.ParquetWriter(annotations_file, schema) as annotations,
        ):
            for rows in self.parse(report):
                features.write(np.ascontiguousarray(rows.features, _COPY_TYPE).data)
                if rows.annotations:
                    annotations.write_table(pa.table(rows.annotations, schema))

    def beside_copy(self, copy: Path) -> list[Path]:
        return [_annotations_beside(copy)]

    def open(self, copy: Path) -> Shard:
        shape = (copy.stat().st_size // (self.width * _COPY_TYPE.itemsize), self.width)
        vectors = RawArray(copy, shape, _COPY_TYPE)
        return Shard(self.path, vectors, self.columns, _annotations_beside(copy))

    def parse(self, report: Callable[[float], None]) -> Iterator[_Parsed]:
        """Stream the rows, reporting the fraction of the file that has been read."""
        self.decimal = self.decimal or self._find_decimal()
        self._first_empty_line = None
        threads = min(available_threads(), _MAX_THREADS)
        attempts = map_ahead(
            lambda chunk: (chunk, self._convert_plain(chunk)), self._chunks(report), threads
        )
        for chunk, rows in attempts:
            yield rows if rows and not self._first_empty_line else self._convert_text(chunk)
        if self._first_empty_line:
            _LOG.warning(
                "%s: left out the empty rows from line %d", self.path, self._first_empty_line
            )

    def places(self, names: Sequence[str]) -> list[int]:
        """Where some columns are in a row."""
        places = {name: place for place, name in enumerate(self.layout.names)}
        return [places[name] for name in names]

    def _chunks(self, report: Callable[[float], None]) -> Iterator[TextChunk]:
        with opened_text(self.path, self.options.encoding) as (file, raw):
            reader = RecordReader(self.path, file, self.layout.delimiter, self.layout.first_line)
            for chunk in reader.chunks(self.scratch // 2 + 1):
                yield chunk
                report(raw.tell() / raw.size())

    def _find_decimal(self) -> str:
        """Read on until a number shows the decimal mark."""
        delimiter, doubt = self.layout.delimiter, None
        # Where semicolons separate the cells, a point may well set off thousands.
        doubtful_marks = ".," if delimiter == ";" else ","
        for chunk in self._chunks(lambda fraction: None):
            may_have_comma = "," in chunk.text and (delimiter != "," or '"' in chunk.text)
            if "." not in chunk.text and not may_have_comma:
                continue
            self._first_empty_line = None
            cells = self._split(chunk)
            texts = cells.columns(self.places(self.columns.features))
            if mark := certain_mark(texts):
                return mark
            if not doubt and (place := first_doubtful(texts, doubtful_marks)) is not None:
                doubt = f"line {cells.lines[place // self.width]}: the mark in '{texts[place]}'"
        if doubt:
            raise BatchError(
                f"{self.path}, {doubt} may set off decimals or thousands; "
                "name the decimal mark with --decimal"
            )
        return "."

    def _convert_plain(self, chunk: TextChunk) -> _Parsed | None:
        """The rows of a chunk, if each record is a full row of plain, finite numbers."""
        padding = [f"\0{number}" for number in range(self.layout.padding)]
        types = dict.fromkeys(self.columns.features, pa.float64())
        types |= dict.fromkeys(self.columns.annotations, pa.string())
        types |= dict.fromkeys(padding, pa.null())
        data, names = chunk.text.encode(), self.layout.names + padding
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(data),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                arrow_csv.ParseOptions(delimiter=self.layout.delimiter),
                arrow_csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=[""],
                    decimal_point=self.decimal,
                ),
            ).combine_chunks()
        except pa.ArrowInvalid:
            return None
        if len(table) != len(chunk.lines) or self.columns.holds_vectors:
            return None
        (batch,) = table.to_batches()
        features = batch.select(self.columns.features).to_tensor(null_to_nan=True).to_numpy()
        annotations = {name: tidy(batch[name]) for name in self.columns.annotations}
        label = self.columns.label
        if label and pc.any(pc.is_in(annotations[label], pa.array(["", *_MISSING]))).as_py():
            return None
        known = np.nan_to_num(features) if self.columns.missing_as_nan else features
        is_plain = np.abs(known).max() < LARGEST_EXACT_INTEGER  # NaN fails as well
        return _Parsed(features, annotations) if is_plain else None

    def _convert_text(self, chunk: TextChunk) -> _Parsed:
        cells = self._split(chunk)
        names = self.columns.annotations
        annotations = {name: cells.columns(self.places([name])) for name in names}
        features = self._numbers(cells)
        if label := self.columns.label:
            if (row := annotations[label].index("").as_py()) >= 0:
                raise self._fault(cells.lines[row], f"column '{label}' is empty")
            if pc.any(pc.is_in(annotations[label], pa.array(_MISSING))).as_py():
                with_nulls = split_cells(chunk.text.split("\n"), self.layout.delimiter, _MISSING)
                labels = cells._replace(values=with_nulls.flatten()).columns(self.places([label]))
                annotations[label] = labels
        return _Parsed(features, annotations)

    def _split(self, chunk: TextChunk) -> _Cells:
        """The rows of a chunk, without its empty records. Refuses a row of another width."""
        records = split_cells(chunk.text.split("\n"), self.layout.delimiter)
        values, starts = records.flatten(), records.offsets.to_numpy()[:-1]
        lengths, width = records.value_lengths().to_numpy(), len(self.layout.names)
        is_filled = pc.not_equal(values, "").to_numpy(zero_copy_only=False)
        ends = np.maximum.reduceat(is_filled * np.arange(1, len(values) + 1, dtype="i4"), starts)
        widths = np.maximum(ends - starts, 0)  # without the empty cells at the end
        # A blank line is not a row, unless the table has one column.
        self._refuse_gaps(chunk.lines[(widths == 0) & (lengths >= min(width, 2))], chunk, widths)
        is_ragged = (widths > 0) & ((widths > width) | (lengths < width))
        if is_ragged.any():
            row = is_ragged.argmax()
            raise self._fault(chunk.lines[row], f"has width {widths[row]}, not {width}")
        return _Cells(values, starts[widths > 0], chunk.lines[widths > 0])

    def _refuse_gaps(self, empty_lines: np.ndarray, chunk: TextChunk, widths: np.ndarray) -> None:
        """A row of empty cells may be a row of missing values, unless only such rows follow."""
        if len(empty_lines) and not self.options.skip_empty_rows:
            self._first_empty_line = self._first_empty_line or int(empty_lines[0])
        if self._first_empty_line and widths[chunk.lines > self._first_empty_line].any():
            raise self._fault(
                self._first_empty_line,
                "every cell is empty; if this is a gap and not a row with missing values, "
                "pass --skip-empty-rows",
            )

    def _numbers(self, cells: _Cells) -> np.ndarray:
        names = self.columns.features
        texts = cells.columns(self.places(names))
        if self.columns.holds_vectors:
            vectors = split_vectors(texts)
            lengths, texts = vectors.value_lengths().to_numpy(), vectors.flatten()
            for row in np.flatnonzero(lengths != self.width)[:1]:
                fault = f"column '{names[0]}' has {lengths[row]} values, not {self.width}"
                raise self._fault(cells.lines[row], fault)
        numbers = to_floats(texts, self.decimal or ".")
        is_bad = np.isnan(numbers)
        if self.columns.missing_as_nan:
            is_bad &= ~pc.is_in(texts, pa.array(["", *_MISSING])).to_numpy(zero_copy_only=False)
        for place in np.flatnonzero(is_bad)[:1].tolist():
            fault = self._describe(texts[place].as_py(), names[place % len(names)])
            raise self._fault(cells.lines[place // self.width], fault)
        return numbers.reshape(-1, self.width)

    def _describe(self, cell: str, name: str) -> str:
        """Why a cell gave no number."""
        if not cell:
            return f"column '{name}' is empty"
        if cell == "..." and self.columns.holds_vectors:
            fault = "stands for values that NumPy left out; save the vectors as lists"
        elif not is_numeral(cell):
            fault = f"is not a number; if the column is not a feature, {WAYS_OUT}"
        elif re.fullmatch(PATTERNS[self.decimal or "."], cell):
            fault = "is more than float64 can hold"
        else:
            fault = f"does not have the decimal mark '{self.decimal}' (see --decimal)"
        return f"{cell[:40]!r} in column '{name}' {fault}"

    def _fault(self, line: int, cause: str) -> BatchError:
        return BatchError(f"{self.path}, line {line}: {cause}")


def inspect_csv(path: Path, options: TableOptions, scratch: int) -> CsvTable:
    """Choose the features of a CSV file from its first rows."""
    layout, rows = find_layout(path, options)
    sample = [row.cells for row in rows if row.width <= len(layout.names) <= len(row.cells)]
    first_row = dict(zip(layout.names, sample[0], strict=False)) if sample else {}
    vectors = [name for name, cell in first_row.items() if is_vector(cell)]
    columns = choose_columns(path, layout.names, options, vectors, layout.unnamed)
    if columns.holds_vectors:
        width = len(split_vectors(pa.array([first_row[columns.features[0]]]))[0])
        return CsvTable(path, columns, scratch, layout, options, width, ".")
    table = CsvTable(path, columns, scratch, layout, options, len(columns.features), None)
    places = table.places(columns.features)
    texts = pa.array([cells[place] for cells in sample for place in places], pa.string())
    table.decimal = options.decimal or certain_mark(texts)
    if not table.decimal and layout.delimiter != ";" and first_doubtful(texts, ",") is None:
        table.decimal = None if first_doubtful(texts, ".") is None else "."
    has_distinct_cells = len({first_row.get(name) for name in columns.features}) == len(places) > 1
    if options.header is None and not layout.has_header and has_distinct_cells:
        table.opening = [hash(tuple(cells)) for cells in sample]
    if not options.columns:
        numbers = to_floats(texts, table.decimal or ".")
        refuse_identifiers(path, columns.features, numbers.reshape(-1, len(places)))
    return table


def refuse_shared_first_row(tables: Sequence[Table]) -> None:
    """Files that begin with one row of numbers, and share no more, probably have it as a header."""
    seen: dict[int, CsvTable] = {}
    for table in tables:
        if isinstance(table, CsvTable) and len(table.opening) > 1:
            other = seen.setdefault(table.opening[0], table)
            if set(table.opening[1:]).isdisjoint(other.opening):
                cause = f"is also the first row of {other.path}"
                raise header_question(table.path, table.layout.first_line, cause)


def _annotations_beside(copy: Path) -> Path:
    return copy.with_suffix(".parquet")
