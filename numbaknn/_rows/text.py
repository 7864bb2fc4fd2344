"""Rows from delimited text. Plain numerals are converted, and other cells are kept as text.

Cells are split as Arrow splits them: a quote opens only at the start of a cell, is doubled within
it, and may be followed by more text. docs/guarantees.md shows that the rounding is correct.
"""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._runtime.jit import entry_kernel, inline

TEXT, SKIPPED = -1, -2  # The roles of columns that are not features.
_NEWLINE, _SPACE, _QUOTE, _PLUS, _MINUS, _ZERO, _E, _CAPITAL_E = b'\n "+-0eE'
_LEAST_POWER, _MOST_POWER = -280, 15
_FULL = 10**17  # One more digit still fits an int64.
_SLACK = 2.0**-70


class Records(NamedTuple):
    """The features of some records, and the cells that were kept as text."""

    numbers: np.ndarray  # NaN where a feature was kept as text.
    cells: np.ndarray  # The number of each such cell, counting along the records.
    offsets: np.ndarray  # Where each begins in `texts`, and where the last ends.
    texts: np.ndarray


def _split_power(exponent: int) -> tuple[float, float]:
    """A power of ten as its first 24 bits, and the rest."""
    above, below = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
    fraction, scale = math.frexp(above / below)
    high = math.ldexp(round(fraction * 2**24), scale - 24)
    top, bottom = high.as_integer_ratio()
    return high, (above * bottom - top * below) / (below * bottom)


_POWERS = np.array([_split_power(exponent) for exponent in range(_LEAST_POWER, _MOST_POWER + 1)])


def parse_records(
    data: bytes, count: int, delimiter: str, mark: str, roles: np.ndarray
) -> Records | None:
    """Parse `count` records that each end in a newline. None unless all of them are full rows.

    `roles` has for each column its place among the features, or else `TEXT` or `SKIPPED`.
    """
    num_cells = count * len(roles)
    if not num_cells <= len(data) < 2**31 or not data.endswith(b"\n"):
        return None
    numbers, text = np.empty((count, roles.max() + 1)), np.frombuffer(data, np.uint8)
    cells, offsets = np.empty((2, num_cells + 1), np.int32)
    texts = np.empty(len(data), np.uint8)
    kept = _parse(text, ord(delimiter), ord(mark), roles, numbers, cells, offsets, texts)
    return Records(numbers, cells[:kept], offsets[: kept + 1], texts) if kept >= 0 else None


@entry_kernel
def _parse(
    text: np.ndarray,
    delimiter: int,
    mark: int,
    roles: np.ndarray,
    numbers: np.ndarray,
    cells: np.ndarray,
    offsets: np.ndarray,
    texts: np.ndarray,
) -> int:
    """Returns how many cells were kept as text, or -1."""
    at = kept = offsets[0] = 0
    for row in range(len(numbers)):
        if at == len(text):
            return -1
        for column in range(len(roles)):
            if column:
                if _byte(text, at) != delimiter:
                    return -1
                at += 1
            role = roles[column]
            if role >= 0:
                value, end = _read_numeral(text, at, delimiter, mark)
                numbers[row, role] = value
                if not math.isnan(value):
                    at = end
                    continue
            at, size = _copy_cell(text, at, delimiter, texts, offsets[kept])
            if at < 0:
                return -1
            if role != SKIPPED:
                cells[kept], offsets[kept + 1] = row * len(roles) + column, size
                kept += 1
        while _byte(text, at) == delimiter:  # Empty cells may pad a row.
            at += 1
        if _byte(text, at) != _NEWLINE:
            return -1
        at += 1
    return kept if at == len(text) else -1


@inline
def _byte(text: np.ndarray, at: int) -> int:
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@inline
def _copy_cell(
    text: np.ndarray, at: int, delimiter: int, out: np.ndarray, size: int
) -> tuple[int, int]:
    """Append a cell to `out`. Returns where both end, or -1 if its quote is never closed."""
    is_quoted = _byte(text, at) == _QUOTE
    at += is_quoted
    while _byte(text, at) != _NEWLINE and (is_quoted or _byte(text, at) != delimiter):
        byte, at = _byte(text, at), at + 1
        if is_quoted and byte == _QUOTE:
            is_quoted = _byte(text, at) == _QUOTE
            if not is_quoted:
                continue
            at += 1
        out[size] = byte
        size += 1
    return -1 if is_quoted else at, size


@inline
def _read_numeral(text: np.ndarray, at: int, delimiter: int, mark: int) -> tuple[float, int]:
    """The value of a cell and where it ends. NaN unless it is a plain numeral."""
    is_quoted = _byte(text, at) == _QUOTE
    sign, first = _read_sign(text, _skip_spaces(text, at + is_quoted, delimiter))
    digits, exponent, at = _read_digits(text, first, 0)
    num_digits, is_cut = at - first, exponent > 0
    if _byte(text, at) == mark and (is_quoted or mark != delimiter):
        digits, num_cut, end = _read_digits(text, at + 1, digits)
        num_digits, exponent = num_digits + end - at - 1, exponent + num_cut - (end - at - 1)
        at, is_cut = end, is_cut or num_cut > 0
    if _byte(text, at) == _E or _byte(text, at) == _CAPITAL_E:
        direction, first = _read_sign(text, at + 1)
        power, _, at = _read_digits(text, first, 0)
        num_digits, exponent = min(num_digits, at - first), exponent + direction * power
    at = _skip_spaces(text, at, delimiter)
    if not num_digits or (is_quoted and _byte(text, at) != _QUOTE):
        return math.nan, at
    at += is_quoted
    if _byte(text, at) != delimiter and _byte(text, at) != _NEWLINE:
        return math.nan, at
    return sign * _nearest_float(digits, exponent, is_cut), at


@inline
def _skip_spaces(text: np.ndarray, at: int, delimiter: int) -> int:
    while _byte(text, at) == _SPACE and delimiter != _SPACE:
        at += 1
    return at


@inline
def _read_sign(text: np.ndarray, at: int) -> tuple[int, int]:
    is_minus, is_plus = _byte(text, at) == _MINUS, _byte(text, at) == _PLUS
    return 1 - 2 * is_minus, at + is_minus + is_plus


@inline
def _read_digits(text: np.ndarray, at: int, digits: int) -> tuple[int, int, int]:
    """Append to `digits` as many as fit. Also returns how many did not, and where they end."""
    num_cut = 0
    while _ZERO <= _byte(text, at) <= _ZERO + 9:
        if digits < _FULL:
            digits = 10 * digits + _byte(text, at) - _ZERO
        else:
            num_cut += 1
        at += 1
    return digits, num_cut, at


@inline
def _nearest_float(digits: int, exponent: int, is_cut: bool) -> float:
    """`digits * 10**exponent`, or NaN if in doubt, or if it may be an integer that was rounded."""
    if not _LEAST_POWER <= exponent <= _MOST_POWER:
        return math.nan
    high, low = _POWERS[exponent - _LEAST_POWER, 0], _POWERS[exponent - _LEAST_POWER, 1]
    leading = np.float64(np.float32(digits))
    head = leading * high
    tail = leading * low + (digits - int(leading)) * (high + low)
    slack = head * _SLACK + 2 * is_cut * high
    value = head + (tail - slack)
    return value if value == head + (tail + slack) and value < 2.0**53 else math.nan
