"""Finding the table in a CSV file from its first rows: its separator, header and first row.

A wrong guess at the header would shift every row number, so a doubtful one is refused.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, mode
from typing import NamedTuple

from numbaknn.batch.errors import BatchError
from numbaknn.batch.readers.columns import SAMPLE_ROWS, TableOptions, plain
from numbaknn.batch.readers.csv_numbers import VECTOR
from numbaknn.batch.readers.csv_records import Record, RecordReader, Row, opened_text, split_cells
from numbaknn.batch.readers.numerals import is_numeral
from numbaknn.batch.readers.numeric_header import stands_apart

# What programs write in place of a number, and digits among signs or units. Neither is a name.
_BROKEN_NUMBER = re.compile(
    r"(?i:[+-]?(nan|inf|infinity))|NA|N/A|n/a|NULL|null|None|<NA>|#[A-Z/0]+[!?]?|[\W\d]*\d[\W\d]*"
)
_COMMENT = re.compile(r"#( |$)|sep=.$")
_DELIMITERS = "\t;|, "
_FEW_ROWS = 20  # enough to tell the separator
_SAMPLE_CHARACTERS = 1 << 18  # a wide file gives fewer rows, as each cell becomes a Python object


class Layout(NamedTuple):
    """Where and how a file holds its table."""

    delimiter: str
    has_header: bool
    names: list[str]
    unnamed: list[str]  # the made-up names of an index column and of empty columns
    padding: int  # empty cells at the end of each row
    first_line: int  # the line after the title and the header


def find_layout(path: Path, options: TableOptions) -> tuple[Layout, list[Row]]:
    """Work out the layout from the first rows. Also returns the rows of data among them."""
    samples = {mark: _first_records(path, options.encoding, mark) for mark in _DELIMITERS}
    delimiter = _find_delimiter(samples)
    rows = _split(samples[delimiter], delimiter)
    if not rows:
        raise BatchError(f"{path}: is empty")
    num_comments = _count_comments(rows)
    num_above = num_comments + _count_titles(path, rows[num_comments:], options)
    header, data = None, rows[num_above:]
    if _is_header(path, data[0], data[1:], options):
        header, data, num_above = data[0].cells[: data[0].width], data[1:], num_above + 1
    width = mode(row.width for row in data) if data else 0
    if header is None and num_comments and options.header is None:
        header = _header_in_comment(rows[num_comments - 1], delimiter, width)
    if header and len(header) == width - 1 and _begin_with_row_names(data):
        header = ["", *header]  # R's write.table gives its row names no heading
    if header:
        names = [cell.removeprefix("# ") or f"Unnamed: {n}" for n, cell in enumerate(header)]
        unnamed = [names[n] for n, cell in enumerate(header) if not cell and _is_spare(n, data)]
    else:
        names, unnamed = [str(n + 1) for n in range(width)], []
    padding = max(mode(len(row.cells) for row in data) - len(names), 0) if data else 0
    first_line = rows[num_above - 1].record.next_line if num_above else 1
    return Layout(delimiter, bool(header), names, unnamed, padding, first_line), data


def is_vector(cell: str) -> bool:
    """Whether a cell holds a list of numbers."""
    return bool(re.match(VECTOR, cell))


def _first_records(path: Path, encoding: str, delimiter: str) -> list[Record]:
    """The first records that are not blank."""
    records, size = [], 0
    with opened_text(path, encoding) as (file, _):
        for record in RecordReader(path, file, delimiter, first_line=1):
            records += [record] if record.text.strip() else []
            size += len(record.text)
            if len(records) >= (SAMPLE_ROWS if size < _SAMPLE_CHARACTERS else _FEW_ROWS):
                break
    return records


def _split(records: Sequence[Record], delimiter: str) -> list[Row]:
    """The rows that are not empty."""
    cells = split_cells([record.text for record in records], delimiter).to_pylist()
    return [row for row in map(Row, records, cells) if row.width]


def _find_delimiter(samples: dict[str, list[Record]]) -> str:
    """Of the separators that split most rows, the one that leaves the largest share of numbers."""
    shares = {}
    for delimiter, records in samples.items():
        rows = _split([r for r in records if not _COMMENT.match(r.text)][-_FEW_ROWS:], delimiter)
        if rows and any(map(is_vector, rows[-1].cells)):
            return delimiter
        if rows and mode(len(row.cells) for row in reversed(rows)) > 1:
            shares[delimiter] = fmean(is_numeral(c) for row in rows for c in row.cells if c)
    return max(shares, key=shares.__getitem__, default=",")


def _count_comments(rows: list[Row]) -> int:
    """The rows at the top that are surely not part of the table."""
    last = rows[-1]
    for number, row in enumerate(rows[:-1]):
        # Among word vectors, "#" may be a word, and word2vec's first line gives the shape.
        has_words = not is_numeral(last.cells[0])
        is_shape = row.width == 2 < last.width and row.cells[1] == str(last.width - 1)
        is_data = row.width == last.width and all(map(is_numeral, row.cells[1 : row.width]))
        is_comment = _COMMENT.match(row.record.text) and not (has_words and is_data)
        if not (is_comment or (has_words and is_shape and row.cells[0].isdigit())):
            return number
    return len(rows) - 1


def _header_in_comment(comment: Row, delimiter: str, width: int) -> list[str] | None:
    """The names that `np.savetxt(header=...)` wrote, whatever it put between the numbers."""
    text = comment.record.text
    for mark in (delimiter, ",") if text.startswith("# ") else ():
        (names,) = split_cells([text.removeprefix("# ")], mark).to_pylist()
        if len(names) == len(set(names)) == width:
            return names
    return None


def _count_titles(path: Path, rows: list[Row], options: TableOptions) -> int:
    """Titles are short rows above a header. Straight above data, a short row may be bad data."""
    usual = mode(_num_filled(row) for row in reversed(rows))
    count = next(n for n, row in enumerate(rows) if _is_full(row, usual, rows[n + 1 : n + 2]))
    if options.header or (options.header is None and _has_only_names(rows[count])):
        return count
    for number, row in enumerate(rows[:count]):
        if not _is_name(row.cells[0]) or _num_filled(row) > 1:
            return number
        if options.header is None and not _is_header(path, rows[count], rows[count + 1 :], options):
            raise BatchError(
                f"{path}, line {row.record.line}: {row.cells[0][:40]!r} may be a title or a "
                "broken row; if it is a title, pass --no-header"
            )
    return count


def _is_full(row: Row, usual: int, below: list[Row]) -> bool:
    """Whether a row has enough cells to be the header or the first row of data."""
    filled = _num_filled(row)
    is_above_header = any(_has_only_names(other) and _num_filled(other) > filled for other in below)
    is_r_header = filled == usual - 1 and row.record.text.startswith('"') and _has_only_names(row)
    return filled >= usual or ((2 * filled > usual or is_r_header) and not is_above_header)


def _is_header(path: Path, first: Row, data: list[Row], options: TableOptions) -> bool:
    if options.header is not None:
        return options.header
    named = {plain(name) for name in (*options.columns, *options.mentioned) if _is_name(name)}
    if _has_only_names(first) or named & {plain(cell) for cell in first.cells}:
        return True
    numbers = [cell for cell in first.cells if is_numeral(cell)]
    counts_up = len(numbers) > 1 and any(
        numbers == [str(n + start) for n in range(len(numbers))] for start in (0, 1)
    )
    is_apart = stands_apart(first, data)
    is_above_index = not first.cells[0] and (counts_up or _is_numbered(data))
    if is_above_index and (counts_up or is_apart):  # pandas and R give their index no name
        return True
    below = data[0].cells if data else []
    odd = [a for a, b in zip(first.cells, below, strict=False) if _is_name(a) and not _is_name(b)]
    if odd:
        cause = f"has '{odd[0][:40]}' among numbers"
    elif counts_up and numbers[0] == "0":
        cause = "counts 0, 1, ..."
    elif is_apart:
        cause = "has numbers unlike those below it"
    else:
        return False
    raise header_question(path, first.record.line, cause)


def header_question(path: Path, line: int, cause: str) -> BatchError:
    """The error for a first row that only the user can settle."""
    return BatchError(
        f"{path}, line {line}: {cause}, so it may be a header or data; pass --header or --no-header"
    )


def _begin_with_row_names(data: list[Row]) -> bool:
    names = {row.cells[0] for row in data}
    are_text = all(row.record.text.startswith('"') or _is_name(row.cells[0]) for row in data)
    return len(names) == len(data) and (are_text or _is_numbered(data))


def _is_numbered(data: list[Row]) -> bool:
    """Whether the first column numbers the rows, from 0 or from 1."""
    column = [row.cells[0] for row in data]
    return any(column == [str(start + n) for n in range(len(data))] for start in (0, 1))


def _is_name(cell: str) -> bool:
    is_value = is_numeral(cell) or is_vector(cell) or _BROKEN_NUMBER.fullmatch(cell)
    return bool(cell) and not is_value


def _has_only_names(row: Row) -> bool:
    return all(_is_name(cell) for cell in row.cells if cell)


def _num_filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _is_spare(position: int, data: list[Row]) -> bool:
    """Whether a column without a name is the index that pandas and R write, or is empty."""
    return position == 0 or not any(any(row.cells[position : position + 1]) for row in data)
