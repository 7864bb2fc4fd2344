"""Finding the table in a CSV file: its separator, header and first row.

A wrong guess at the header would shift every row number, so a doubtful one is refused.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean, mode
from typing import NamedTuple

from numbaknn.batch.errors import BatchError
from numbaknn.batch.readers.columns import TableOptions, plain
from numbaknn.batch.readers.numerals import any_numeral

# What programs write in place of a number, and digits among signs or units. Neither is a name.
_BROKEN_NUMBER = re.compile(
    r"(?i:[+-]?(nan|inf|infinity))|NA|N/A|n/a|NULL|null|None|<NA>|#[A-Z/0]+[!?]?|[\W\d]*\d[\W\d]*"
)
_COMMENTS = ("# ", "sep=")


class Record(NamedTuple):
    """The cells of one row, and the line on which it begins."""

    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells, less the empty ones at the end."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return width


class Layout(NamedTuple):
    """Where and how a file holds its table."""

    delimiter: str
    has_header: bool
    names: list[str]
    unnamed: list[str]  # the made-up names of an index column and of empty columns
    padding: int  # empty cells at the end of each row
    lines_above: int  # the title and the header


def records(path: Path, lines: Iterable[str], delimiter: str, first_line: int) -> Iterator[Record]:
    """Split lines into records."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter == " ", strict=True)
    line = first_line
    try:
        for cells in reader:
            yield Record(line, [cell.strip() for cell in cells])
            line = first_line + reader.line_num
    except csv.Error as error:
        raise BatchError(f"{path}, line {line}: a quote is out of place ({error})") from error


def find_layout(path: Path, lines: list[str], options: TableOptions) -> tuple[Layout, list[Record]]:
    """Work out the layout from the first lines. Also returns the rows of data among them."""
    delimiter = _find_delimiter(path, lines)
    rows = _sample_rows(lines, delimiter)
    if not rows:
        raise BatchError(f"{path}: is empty")
    num_titles = _count_titles(path, rows, options)
    first, *data = rows[num_titles:]
    has_header = _is_header(path, first, data, options)
    if has_header:
        cells = first.cells[: first.width]
        names = [cell.removeprefix("# ") or f"Unnamed: {n}" for n, cell in enumerate(cells)]
        unnamed = [names[n] for n, cell in enumerate(cells) if not cell and _is_spare(n, data)]
        lines_above = first.line + sum(cell.count("\n") for cell in cells)
    else:
        data = [first, *data]
        names = [str(n + 1) for n in range(mode(row.width for row in data))]
        unnamed, lines_above = [], rows[num_titles - 1].line if num_titles else 0
    padding = max(mode(len(row.cells) for row in data or [first]) - len(names), 0)
    return Layout(delimiter, has_header, names, unnamed, padding, lines_above), data


def _sample_rows(lines: list[str], delimiter: str) -> list[Record]:
    """The rows that are not empty. Not strict, as the sample may end within a quoted cell."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter == " ")
    rows, line = [], 1
    for cells in reader:
        rows.append(Record(line, [cell.strip() for cell in cells]))
        line = reader.line_num + 1
    return [row for row in rows if row.width]


def _find_delimiter(path: Path, lines: list[str]) -> str:
    """Of the separators that split most rows, the one that leaves the largest share of numbers."""
    shares = {}
    for delimiter in "\t;|, ":
        try:
            rows = _sample_rows(lines[-20:], delimiter)
        except csv.Error:  # a wide row is one overlong cell under the wrong separator
            continue
        if rows and mode(len(row.cells) for row in reversed(rows)) > 1:
            cells = [cell for row in rows for cell in row.cells if cell]
            shares[delimiter] = fmean(bool(any_numeral(cell)) for cell in cells)
    return max(shares, key=shares.__getitem__, default=",")


def _count_titles(path: Path, rows: list[Record], options: TableOptions) -> int:
    """Titles are short rows above a header. Straight above data, a short row may be bad data."""
    usual = mode(_num_filled(row) for row in reversed(rows))
    count = next(n for n, row in enumerate(rows) if _is_full(row, usual, rows[n + 1 : n + 2]))
    if options.header or (options.header is None and _has_only_names(rows[count])):
        return count
    for number, row in enumerate(rows[:count]):
        if row.cells[0].startswith(_COMMENTS):
            continue
        if not _is_name(row.cells[0]) or _num_filled(row) > 1:
            return number
        if options.header is None and not _is_header(path, rows[count], rows[count + 1 :], options):
            raise BatchError(
                f"{path}, line {row.line}: {row.cells[0][:40]!r} may be a title or a broken row; "
                "if it is a title, pass --no-header"
            )
    return count


def _is_full(row: Record, usual: int, below: list[Record]) -> bool:
    filled = _num_filled(row)
    is_under_header = any(_has_only_names(other) and _num_filled(other) > filled for other in below)
    return filled >= usual or (2 * filled > usual and not is_under_header)


def _is_header(path: Path, first: Record, data: list[Record], options: TableOptions) -> bool:
    if options.header is not None:
        return options.header
    named = {plain(name) for name in (*options.columns, *options.mentioned) if _is_name(name)}
    if _has_only_names(first) or named & {plain(cell) for cell in first.cells}:
        return True
    numbers = [cell for cell in first.cells if any_numeral(cell)]
    counts_up = len(numbers) > 1 and any(
        numbers == [str(n + start) for n in range(len(numbers))] for start in (0, 1)
    )
    if counts_up and not first.cells[0]:  # pandas' default names, after its index column
        return True
    below = data[0].cells if data else []
    odd = [a for a, b in zip(first.cells, below, strict=False) if _is_name(a) and not _is_name(b)]
    if odd or (counts_up and numbers[0] == "0"):
        cause = f"has '{odd[0]}' among numbers" if odd else "counts 0, 1, ..."
        raise BatchError(
            f"{path}, line {first.line}: {cause}, so it may be a header or data; "
            "pass --header or --no-header"
        )
    return False


def _is_name(cell: str) -> bool:
    return bool(cell) and not (any_numeral(cell) or _BROKEN_NUMBER.fullmatch(cell))


def _has_only_names(row: Record) -> bool:
    return all(_is_name(cell) for cell in row.cells if cell)


def _num_filled(row: Record) -> int:
    return sum(map(bool, row.cells))


def _is_spare(position: int, data: list[Record]) -> bool:
    """Whether a column without a name is the index that pandas and R write, or is empty."""
    return position == 0 or not any(any(row.cells[position : position + 1]) for row in data)
