"""From the lines of a text file to records, and from records to cells.

A record is one line, unless a quoted cell holds line breaks. This module finds where each record
ends, so that every line is accounted for however the file is cut into chunks. Arrow alone splits
records into cells.
"""

import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from numbaknn.batch.errors import BatchError, blaming
from numbaknn.batch.readers.locations import Location
from numbaknn.batch.readers.numerals import is_numeral

_LINE_BREAK = "\uffff"  # stands for one within a cell, so that each record is a single line
_QUOTED = '"(?:[^"]|"")*'  # a quoted cell, up to its closing quote
_ESCAPED_QUOTE = '\\"'  # R's write.table and Spark write this where others double the quote
_SPACES = re.compile(f' *( {_QUOTED}")| *( )')
_MAX_RECORD_CHARACTERS = 1 << 22


class Record(NamedTuple):
    """The text of one row."""

    line: int
    text: str
    has_stray_quote: bool = False  # it opens a quote that is best read as a plain character

    @property
    def next_line(self) -> int:
        """The line on which the next record begins."""
        return self.line + self.text.count(_LINE_BREAK) + 1


class Row(NamedTuple):
    """One record of the sample, and its cells."""

    record: Record
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells, less the empty ones at the end."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return width


class TextChunk(NamedTuple):
    """Consecutive records, joined by newlines, and the line on which each begins."""

    text: str
    lines: np.ndarray


class RecordReader:
    """Reads the records of a file, from the line `first_line` on."""

    def __init__(self, path: Path, file: io.TextIOWrapper, delimiter: str, first_line: int) -> None:
        self._path, self._file, self._delimiter = path, file, delimiter
        self._ahead: deque[str] = deque()  # lines that are read but not yet used
        self._line = first_line
        for _ in range(first_line - 1):
            file.readline()
        # As in Arrow, a quote opens only at the start of a cell, and text may follow its end.
        plain, gap = f'[^"{delimiter}][^{delimiter}]*', f"[{delimiter}]"
        self._ends_in_quotes = re.compile(f'^(?:(?:{_QUOTED}")?(?:{plain})?{gap})*{_QUOTED}$')
        tidy_cell = f'(?:{_QUOTED}" *|{plain})?'
        self._is_tidy = re.compile(f"(?:{tidy_cell}{gap})*{tidy_cell}").fullmatch

    def __iter__(self) -> Iterator[Record]:
        while self._peek(0) is not None:
            yield self._next_record()

    def chunks(self, size: int) -> Iterator[TextChunk]:
        """Stream the records, about `size` characters at a time."""
        while text := self._file.read(size) + self._file.readline():
            text = text.replace("\ufeff", "").removesuffix("\n")
            if self._is_a_record_a_line(text):
                first, self._line = self._line, self._line + text.count("\n") + 1
                yield TextChunk(text, np.arange(first, self._line))
                continue
            self._ahead.extend(text.split("\n"))
            records = []
            while self._ahead:
                records.append(self._next_record())
            yield self._as_chunk(records)

    def _is_a_record_a_line(self, text: str) -> bool:
        """Whether these lines can go to Arrow as they stand."""
        if self._delimiter == " " and any(gap in f"\n{text}\n" for gap in ("  ", " \n", "\n ")):
            return False
        if '"' not in text:
            return True
        if _ESCAPED_QUOTE in text:
            return False
        lines = pc.split_pattern(pa.array([text]), "\n").flatten()
        return not pc.any(pc.match_substring_regex(lines, self._ends_in_quotes.pattern)).as_py()

    def _as_chunk(self, records: Sequence[Record]) -> TextChunk:
        # Files separated by spaces or tabs, such as word vectors, often quote nothing.
        for record in records if self._delimiter not in " \t" else ():
            if record.has_stray_quote:
                raise BatchError(f"{self._path}, line {record.line}: a quote is out of place")
        lines = np.array([record.line for record in records])
        return TextChunk("\n".join(record.text for record in records), lines)

    def _next_record(self) -> Record:
        line = self._ahead[0]
        if _ESCAPED_QUOTE in line and not self._is_tidy(line):
            doubled = line.replace(_ESCAPED_QUOTE, '""')
            self._ahead[0] = doubled if self._is_tidy(doubled) else line
        num_lines = self._count_lines_of_record()
        text = _LINE_BREAK.join([self._ahead.popleft() for _ in range(num_lines or 1)])
        if num_lines is None:
            text = self._delimiter.join(map(_quoted, text.split(self._delimiter)))
        if self._delimiter == " ":  # any run of spaces is one separator
            text = (_SPACES.sub(r"\1\2", " " + text) if "  " in text else text).strip(" ")
        record = Record(self._line, text, has_stray_quote=num_lines is None)
        self._line += num_lines or 1
        return record

    def _count_lines_of_record(self) -> int | None:
        """None where the first line opens a quote that would swallow the rows below it."""
        first = self._ahead[0]
        if '"' not in first or not self._ends_in_quotes.match(first):
            return 1
        lines, size = [first], 0
        while size < _MAX_RECORD_CHARACTERS and (line := self._peek(len(lines))) is not None:
            if size == len(lines) - 1 and self._are_both_rows(first, line):  # only blanks between
                return None
            lines.append(line)
            size += len(line) + 1
            if '"' in line and not self._ends_in_quotes.match('"' + _LINE_BREAK + line):
                return len(lines) if self._is_tidy(_LINE_BREAK.join(lines)) else None
        return None

    def _are_both_rows(self, line: str, other: str) -> bool:
        """Whether, quotes aside, two lines have as many cells and numbers in the same places."""
        ours, theirs = (
            [is_numeral(cell.strip()) for cell in text.split(self._delimiter.strip(" ") or None)]
            for text in (line, other)
        )
        shared = sum(map(bool.__and__, ours, theirs))
        return len(ours) == len(theirs) and shared >= max(sum(ours) - 1, 1)

    def _peek(self, place: int) -> str | None:
        while len(self._ahead) <= place:
            if not (line := self._file.readline()):
                return None
            self._ahead.append(line.replace("\ufeff", "").removesuffix("\n"))
        return self._ahead[place]


def split_cells(texts: Sequence[str], delimiter: str, nulls: Sequence[str] = ()) -> pa.ListArray:
    """The tidied cells of each record, however many it has. Unquoted `nulls` become null."""
    groups, group_places, places = [], [], np.arange(len(texts))
    while len(places):  # Arrow reads the records of one width at a time
        rows, others = _split_like_first([texts[n] for n in places.tolist()], delimiter, nulls)
        groups.append(rows)
        group_places.append(np.delete(places, others))
        places = places[others]
    if not groups:
        return pa.array([], pa.list_(pa.string()))
    return pa.concat_arrays(groups).take(np.argsort(np.concatenate(group_places)))


def tidy(cells: pa.Array) -> pa.Array:
    """Cells with their line breaks, and without the spaces around them."""
    return pc.utf8_trim_whitespace(pc.replace_substring(cells, _LINE_BREAK, "\n"))


@contextmanager
def opened_text(path: Path, encoding: str) -> Iterator[tuple[io.TextIOWrapper, pa.NativeFile]]:
    """A file's text, decompressed if need be, and the file itself."""
    try:
        with blaming(path, LookupError, OSError, pa.ArrowInvalid), pa.OSFile(str(path)) as raw:
            stream = pa.input_stream(raw, Location(path).compression)
            yield io.TextIOWrapper(stream, encoding), raw
    except UnicodeError as error:
        raise BatchError(
            f"{path}: is not {encoding.removesuffix('-sig')} text; "
            "name its encoding, as in --encoding cp1252 or utf-16"
        ) from error


def _split_like_first(
    texts: Sequence[str], delimiter: str, nulls: Sequence[str]
) -> tuple[pa.ListArray, np.ndarray]:
    """The cells of the records that are as wide as the first, and the places of the others."""
    others = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        others.append(row.number - 1)
        return "skip"

    blank = " " if delimiter != " " else "\t"  # Arrow would pass over an empty line
    data = "".join(f"{text or blank}\n" for text in texts).encode()
    names = (f"f{number}" for number in count())
    types = dict(zip(names, [pa.string()] * (texts[0].count(delimiter) + 1), strict=False))
    table = arrow_csv.read_csv(
        pa.py_buffer(data),
        arrow_csv.ReadOptions(
            use_threads=False, block_size=len(data) + 1, autogenerate_column_names=True
        ),
        arrow_csv.ParseOptions(delimiter=delimiter, invalid_row_handler=set_aside),
        arrow_csv.ConvertOptions(
            column_types=types,
            null_values=list(nulls),
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    by_columns = pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks])
    order = np.arange(len(by_columns), dtype=np.int32).reshape(table.num_columns, -1).T.ravel()
    starts = np.arange(0, len(order) + 1, table.num_columns, dtype=np.int32)
    return pa.ListArray.from_arrays(starts, tidy(by_columns.take(order))), np.array(others, int)


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if '"' in cell else cell
