"""The signs that a first row of numbers names the columns, as wavelengths or years do.

No sign is proof, so each only leads to a question. Each is one that ordinary rows show in well
under one file in a hundred.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from numbaknn.batch.readers.csv_numbers import certain_mark, to_floats
from numbaknn.batch.readers.csv_records import Row
from numbaknn.batch.readers.numerals import is_numeral

_ENOUGH_COLUMNS = 64
_ENOUGH_ROWS = 10  # to know what is usual in a column
_YEARS = range(1800, 2200)


class _Sample(NamedTuple):
    """The first row, and then the rows below it."""

    values: np.ndarray
    decimals: np.ndarray  # for each row, its digits after the decimal marks


def stands_apart(first: Row, data: Sequence[Row]) -> bool:
    """Whether a row's numbers differ from those below in their values or their spelling."""
    places = [place for place, cell in enumerate(first.cells) if is_numeral(cell)]
    places = places[:_ENOUGH_COLUMNS]
    # A row that repeats one value, such as 0, says nothing of how the others are written.
    below = [
        row
        for row in data
        if len(row.cells) == len(first.cells)
        and (len(places) < 2 or len({row.cells[place] for place in places}) > 1)
    ]
    if not places or not below:
        return False
    if _is_quoted(first, places) and not any(_is_quoted(row, places) for row in below):
        return True
    sample = _sample([row.cells[place] for row in [first, *below] for place in places], len(places))
    names = sample.values[0]
    if (num_distinct := len(set(names))) < len(names) and (num_distinct < 2 or not names.all()):
        return False
    with np.errstate(all="ignore"):
        return any(sign(sample) for sign in _SIGNS)


def _is_quoted(row: Row, places: Sequence[int]) -> bool:
    """R quotes names and not numbers. Spreadsheets quote numbers that hold a comma."""
    cells = (row.cells[place] for place in places)
    return all("," not in cell and f'"{cell}"' in row.record.text for cell in cells)


def _sample(cells: list[str], width: int) -> _Sample:
    texts = pa.array(cells, pa.string())
    mark = certain_mark(texts) or "."
    fractions = pc.replace_substring_regex(texts, rf"^[^{mark}]*[{mark}]?|[eE].*", "")
    decimals = pc.binary_length(fractions).to_numpy().reshape(-1, width).sum(axis=1)
    return _Sample(to_floats(texts, mark).reshape(-1, width), decimals)


def _has_other_precision(sample: _Sample) -> bool:
    own, others = sample.decimals[0], sample.decimals[1:]
    if own == 0 and others.all() and sample.values[1:].size >= 6:
        return True
    margin, usual = 3 if len(others) >= _ENOUGH_ROWS else 12, np.median(others)
    is_shorter = own <= min(others.min() - margin, usual / 1.5)
    return bool(is_shorter or own >= max(others.max() + margin, usual * 1.5))


def _has_pattern_of_its_own(sample: _Sample) -> bool:
    values, steps, width = sample.values, np.diff(sample.values), sample.values.shape[1]
    rises, falls = (steps > 0).all(axis=1), (steps < 0).all(axis=1)
    # Rounding makes even steps differ a little, which chance would imitate in three columns.
    is_even = np.isclose(steps, steps[:, :1], 0.07 if width > 3 else 1e-6, 0).all(axis=1)
    patterns = [
        is_even & (rises | falls) & (width > 2),
        (values % 5 == 0).all(axis=1) & rises & (width > 2),
        rises & (width > 5),
        falls & (width > 6),
    ]
    return values[1:].size >= 6 and any(rows[0] and not rows[1:].any() for rows in patterns)


def _counts_columns_or_years(sample: _Sample) -> bool:
    start, counts_up = sample.values[0, 0], (np.diff(sample.values) == 1).all(axis=1)
    is_rare = len(counts_up) > _ENOUGH_ROWS and counts_up[1:].mean() < 0.1
    return bool(counts_up[0] and is_rare and (start == 1 or start in _YEARS))


def _is_out_of_range(sample: _Sample) -> bool:
    names, below = sample.values[0], sample.values[1:]
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    num_far = np.count_nonzero(np.abs(2 * names - low - high) > 3 * (high - low))
    needed = len(names) / 2 if len(below) >= 3 * _ENOUGH_ROWS else len(names)
    return bool(len(below) >= _ENOUGH_ROWS and num_far >= max(needed, 2))


_SIGNS: list[Callable[[_Sample], bool]] = [
    _has_other_precision,
    _has_pattern_of_its_own,
    _counts_columns_or_years,
    _is_out_of_range,
]
