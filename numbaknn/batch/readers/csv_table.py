"""CSV files, which are parsed once into plain rows because text cannot be read from the middle.

Arrow parses a chunk of lines. Its answer stands only if it made one row of ordinary numbers from
every line. Otherwise the chunk is read cell by cell, which forgives untidiness and names faults.
"""

import csv
import io
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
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
)
from numbaknn.batch.readers.csv_layout import Layout, Record, find_layout, records
from numbaknn.batch.readers.lookahead import map_ahead
from numbaknn.batch.readers.numerals import any_numeral, find_decimal, numeral
from numbaknn.batch.readers.source import Shard, Table
from numbaknn.batch.readers.stored_array import LARGEST_EXACT_INTEGER

_LOG = logging.getLogger("numbaknn")
_COPY_TYPE = np.dtype("<f8")
_MAX_LINES_IN_A_CELL = 1000
_MAX_THREADS = 4  # each holds a chunk, and one thread must read and write for them all


class _Rows(NamedTuple):
    features: np.ndarray
    annotations: dict[str, pa.Array]


class _Chunk(NamedTuple):
    text: str
    num_lines: int
    rows: _Rows | None  # Arrow's answer, if it stands


@dataclass
class CsvTable(Table):
    """A text file of rows."""

    layout: Layout
    options: TableOptions
    decimal: str | None  # None until a number shows it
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
            whole_file(copy) as features,
            whole_file(_notes_beside(copy)) as notes_file,
            pq.ParquetWriter(notes_file, schema) as annotations,
        ):
            for rows in self.parse(report):
                features.write(np.ascontiguousarray(rows.features, _COPY_TYPE).data)
                if rows.annotations:
                    annotations.write_table(pa.table(rows.annotations, schema))

    def open(self, copy: Path) -> Shard:
        width = len(self.columns.features)
        shape = (copy.stat().st_size // (width * _COPY_TYPE.itemsize), width)
        vectors = RawArray(copy, shape, _COPY_TYPE)
        return Shard(self.path, vectors, self.columns, _notes_beside(copy))

    def parse(self, report: Callable[[float], None]) -> Iterator[_Rows]:
        """Stream the rows, reporting the fraction of the file that has been read."""
        self._first_empty_line, size = None, self.path.stat().st_size
        with _opened(self.path, self.options) as file:
            line = len(list(islice(file, self.layout.lines_above))) + 1
            texts = iter(lambda: _read_chunk(file, self.scratch // 2), "")
            threads = min(numba.get_num_threads(), _MAX_THREADS)
            for chunk in map_ahead(self._parse_chunk, texts, threads):
                rows = None if self._first_empty_line else chunk.rows
                yield rows or self._parse_with_care(chunk.text, line)
                line += chunk.num_lines
                report(file.buffer.tell() / size)
        if self._first_empty_line:
            _LOG.warning(
                "%s: left out the empty rows from line %d", self.path, self._first_empty_line
            )

    @cached_property
    def positions(self) -> dict[str, int]:
        """The place of each column in a row."""
        return {name: position for position, name in enumerate(self.layout.names)}

    def settle_decimal(self, rows: Iterable[Record]) -> None:
        """Learn the decimal mark from some rows, unless it is known."""
        cells = (
            (row.line, row.cells[self.positions[name]])
            for row in rows
            if len(row.cells) >= len(self.layout.names)
            for name in self.columns.features
        )
        self.decimal = self.decimal or find_decimal(self.path, cells, self.layout.delimiter)

    def _parse_with_arrow(self, text: bytes) -> pa.Table:
        padding = [f"\0{number}" for number in range(self.layout.padding)]
        types = dict.fromkeys(self.columns.features, pa.float64())
        types |= dict.fromkeys(self.columns.annotations, pa.string()) | dict.fromkeys(
            padding, pa.null()
        )
        names = self.layout.names + padding
        return arrow_csv.read_csv(
            pa.py_buffer(text),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(text), column_names=names),
            arrow_csv.ParseOptions(delimiter=self.layout.delimiter),
            arrow_csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                decimal_point=self.decimal or "\x01",  # so that the first mark is read with care
            ),
        )

    def _parse_chunk(self, text: str) -> _Chunk:
        encoded = text.encode()
        num_lines = int(np.count_nonzero(np.frombuffer(encoded, np.uint8) == ord("\n")))
        return _Chunk(text, num_lines, self._parse_fast(encoded, num_lines))

    def _parse_fast(self, text: bytes, num_lines: int) -> _Rows | None:
        try:
            table = self._parse_with_arrow(text)
        except pa.ArrowInvalid:
            return None
        if len(table) != num_lines:
            return None
        (batch,) = table.select(self.columns.features).combine_chunks().to_batches()
        features = batch.to_tensor(null_to_nan=True).to_numpy()
        annotations = {
            name: pc.utf8_trim_whitespace(table[name]) for name in self.columns.annotations
        }
        is_ordinary = np.abs(features).max() < LARGEST_EXACT_INTEGER  # NaN fails as well
        lacks_label = (
            self.columns.label and pc.any(pc.equal(annotations[self.columns.label], "")).as_py()
        )
        return _Rows(features, annotations) if is_ordinary and not lacks_label else None

    def _parse_with_care(self, chunk: str, first_line: int) -> _Rows:
        def rows() -> Iterator[Record]:
            return records(self.path, io.StringIO(chunk), self.layout.delimiter, first_line)

        self.settle_decimal(rows())
        features = []
        annotations: dict[str, list[str]] = {name: [] for name in self.columns.annotations}
        for row in filter(self._holds_data, rows()):
            features.append(np.array([self._number(row, name) for name in self.columns.features]))
            for name, values in annotations.items():
                values.append(self._cell(row, name, may_be_empty=name != self.columns.label))
        return _Rows(
            np.array(features),
            {name: pa.array(annotations[name], "string") for name in annotations},
        )

    def _holds_data(self, row: Record) -> bool:
        """Blank lines are not rows. A row of empty cells may be one, unless it ends the file."""
        width = len(self.layout.names)
        if not row.width:
            if len(row.cells) >= min(width, 2) and not self.options.skip_empty_rows:
                self._first_empty_line = self._first_empty_line or row.line
            return False
        if self._first_empty_line:
            raise BatchError(
                f"{self.path}, line {self._first_empty_line}: every cell is empty; if this is a "
                "gap and not a row with missing values, pass --skip-empty-rows"
            )
        if row.width > width or len(row.cells) < width:
            raise BatchError(f"{self.path}, line {row.line}: has width {row.width}, not {width}")
        return True

    def _cell(self, row: Record, name: str, may_be_empty: bool = False) -> str:
        cell = row.cells[self.positions[name]]
        if not cell and not may_be_empty:
            raise BatchError(f"{self.path}, line {row.line}: column '{name}' is empty")
        return cell

    def _number(self, row: Record, name: str) -> float:
        cell = self._cell(row, name)
        if text := numeral(cell, self.decimal or "."):
            value = float(text)
            if math.isfinite(value) and not (text.lstrip("+-").isdigit() and int(text) != value):
                return value
            fault = "is more than float64 can hold"
        elif any_numeral(cell):
            fault = f"does not have the decimal mark '{self.decimal}' (see --decimal)"
        else:
            fault = f"is not a number; if the column is not a feature, {WAYS_OUT}"
        raise BatchError(f"{self.path}, line {row.line}: {cell[:40]!r} in column '{name}' {fault}")


def inspect_csv(path: Path, options: TableOptions, scratch: int) -> CsvTable:
    """Choose the features of a CSV file from its first lines."""
    with _opened(path, options) as file:
        layout, rows = find_layout(path, _first_lines(file), options)
    candidates = [name for name in layout.names if name not in layout.unnamed]
    columns = choose_columns(path, layout.names, candidates, options)
    table = CsvTable(path, columns, scratch, layout, options, options.decimal)
    table.settle_decimal(rows)
    if not options.columns:
        places = [table.positions[name] for name in columns.features]
        sample = [
            [float(numeral(row.cells[place], table.decimal or ".") or "nan") for place in places]
            for row in rows
            if len(row.cells) >= len(layout.names)
        ]
        refuse_identifiers(path, columns.features, np.reshape(sample, (-1, len(places))))
    return table


def _first_lines(file: TextIO) -> list[str]:
    """Fewer of them in a wide file, since each cell becomes a Python object."""
    lines = list(islice(file, 20))
    return lines + file.readlines(1 << 18)[: SAMPLE_ROWS - len(lines)]


def _read_chunk(file: TextIO, size: int) -> str:
    """About `size` characters of whole records, each ending in a newline."""
    chunk = file.read(size) + file.readline()
    if '"' in chunk and chunk.count('"') % 2:  # the cut fell within a quoted cell
        for line in islice(iter(file.readline, ""), _MAX_LINES_IN_A_CELL):
            chunk += line
            if line.count('"') % 2:
                break
    return chunk if chunk.endswith("\n") or not chunk else chunk + "\n"


def _notes_beside(copy: Path) -> Path:
    return copy.with_suffix(".parquet")


@contextmanager
def _opened(path: Path, options: TableOptions) -> Iterator[TextIO]:
    try:
        with blaming(path, LookupError, csv.Error), path.open(encoding=options.encoding) as file:
            yield file
    except UnicodeError as error:
        encoding = options.encoding.removesuffix("-sig")
        raise BatchError(
            f"{path}: is not {encoding} text; name its encoding, as in --encoding cp1252 or utf-16"
        ) from error
