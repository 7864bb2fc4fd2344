"""From the text of cells to numbers, a whole array at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from numbaknn.batch.readers.numerals import (
    PATTERNS,
    THOUSANDS_SEPARATORS,
    TRUTH_VALUES,
    TYPOGRAPHY,
)
from numbaknn.batch.readers.stored_array import LARGEST_EXACT_INTEGER

# A list as Python, NumPy, DuckDB, JSON or PostgreSQL writes it. NumPy abridges long ones by "...".
VECTOR = r"^[\[{](?:[-+.,\s0-9eE()]|np\.[a-z]+|nan|inf)*[\]}]$"


def to_floats(cells: pa.Array, decimal: str) -> np.ndarray:
    """The value of each cell, or NaN where it is not a number that float64 can hold."""
    cells = _in_ascii(cells)
    texts = pc.if_else(_is_number(cells, decimal), cells, None)
    for noise in THOUSANDS_SEPARATORS[decimal] + "+":
        texts = pc.replace_substring(texts, noise, "")
    texts = pc.replace_substring(texts, ",", ".")
    spellings, truths = pa.array(TRUTH_VALUES), pa.array(TRUTH_VALUES.values(), pa.float64())
    values = pc.coalesce(texts.cast(pa.float64()), truths.take(pc.index_in(cells, spellings)))
    numbers = values.to_numpy(zero_copy_only=False, writable=True)
    for place in np.flatnonzero(np.abs(numbers) >= LARGEST_EXACT_INTEGER).tolist():
        text, number = texts[place].as_py(), float(numbers[place])
        if np.isinf(number) or (text.lstrip("-").isdigit() and int(text) != number):
            numbers[place] = np.nan
    return numbers


def split_vectors(cells: pa.Array) -> pa.ListArray:
    """The texts of the numbers in cells such as "[0.1, 0.2]". Any other cell gives one."""
    inner = pc.utf8_trim(pc.replace_substring_regex(cells, r"np\.\w+\(|\)", ""), "[]{} \n")
    lists = pc.split_pattern_regex(inner, r"\s*,\s*|\s+")
    whole = pa.ListArray.from_arrays(np.arange(len(cells) + 1, dtype=np.int32), cells)
    return pc.if_else(pc.match_substring_regex(cells, r"(?s)^[\[{].*[\]}]$"), lists, whole)


def certain_mark(cells: pa.Array) -> str | None:
    """The decimal mark of the first cell that is a number with only one of the two."""
    point, comma = (_is_number(_in_ascii(cells), mark) for mark in ".,")
    place = pc.xor(point, comma).index(True).as_py()
    return None if place < 0 else "." if point[place].as_py() else ","


def first_doubtful(cells: pa.Array, marks: str) -> int | None:
    """The place of the first cell, such as 1,234, in which one of `marks` may be either kind."""
    has_mark = pc.match_substring_regex(cells, f"[{marks}]")
    place = pc.and_(has_mark, _is_number(_in_ascii(cells), ".")).index(True).as_py()
    return None if place < 0 else place


def _is_number(cells: pa.Array, decimal: str) -> pa.BooleanArray:
    return pc.match_substring_regex(cells, f"^{PATTERNS[decimal]}$")


def _in_ascii(cells: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        for character, plain in TYPOGRAPHY.items():
            cells = pc.replace_substring(cells, character, plain)
    return cells
