"""The one rule for matching the columns of two tables, for Python calls and the command alike."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from numbaknn._runtime.errors import InputError

# What pandas, Polars, DuckDB, Spark and R put before a number, to call a column that has no name.
_PLACEHOLDER_PREFIXES = "", "column_", "column", "_c", "V"
# A hyphen separates only between words: -1 is not 1, and CD4- is not CD4.
_SEPARATOR = re.compile(r"[\s_.()\[\]]|(?<=[^\W_])-(?=[^\W_])")


class Header(NamedTuple):
    """The names of a table's columns, and what a message calls that table."""

    table: str
    names: Sequence[str] | None


def match_columns(found: Header, wanted: Header, advice: str) -> list[int] | None:
    """For each column of `wanted`, its position in `found`. None if they pair up as they stand.

    Names match exactly, or else apart from letter case and separators. A table without names, or
    with placeholders such as 0, 1, 2, goes by position, and the caller compares the widths.
    Any other difference raises `InputError`, ending in `advice` on how to go by position.
    """
    if found.names is None or wanted.names is None or list(found.names) == list(wanted.names):
        return None
    positions = _positions(found.names, wanted.names)
    if len(positions) == len(found.names) == len(wanted.names):
        order = [positions[name] for name in wanted.names]
        return None if order == sorted(order) else order
    placeholders = are_placeholders(found.names), are_placeholders(wanted.names)
    if all(placeholders) or (any(placeholders) and not positions):
        return None
    paired = {found.names[position] for position in positions.values()}
    faults = _faults(found, paired) + _faults(wanted, set(positions))
    message = "the columns of {} and {} do not match: {}; {}"
    raise InputError(message, found.table, wanted.table, ", and ".join(faults), advice)


def summarise(names: Sequence[str]) -> str:
    """A list of names that is short enough for a message."""
    return ", ".join(names if len(names) <= 6 else [*names[:3], "...", *names[-2:]])


def _positions(found: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
    """Where each wanted name is found, leaving out those with no partner or with several."""
    positions: dict[str, int] = {}
    for key in str, _loosely:
        taken = set(positions.values())
        offers = _unique({at: key(name) for at, name in enumerate(found) if at not in taken})
        needs = _unique({at: key(name) for at, name in enumerate(wanted) if name not in positions})
        positions |= {wanted[at]: offers[need] for need, at in needs.items() if need in offers}
    return positions


def _unique(keys: dict[int, str]) -> dict[str, int]:
    """The position of each key that occurs once."""
    counts = Counter(keys.values())
    return {key: position for position, key in keys.items() if counts[key] == 1}


def _loosely(name: str) -> str:
    """One spelling for `sepal length`, `Sepal.Length` and `SepalLength`. 1.5 is still not 15."""
    words = _SEPARATOR.sub(" ", unicodedata.normalize("NFKC", name).casefold())
    return " ".join(re.findall(r"\d+|\S", words))


def are_placeholders(names: Sequence[str]) -> bool:
    """Whether the names only count the columns, from 0 or from 1. DuckDB pads with zeros."""
    unpadded = [re.sub(r"(?<!\d)0+(?=\d)", "", name) for name in names]
    return any(
        all(name == f"{prefix}{number}" for number, name in enumerate(unpadded, first))
        for prefix in _PLACEHOLDER_PREFIXES
        for first in (0, 1)
    )


def _faults(header: Header, paired: set[str]) -> list[str]:
    """In words, the columns of one table that found no partner."""
    counts = Counter(header.names)
    repeated = [repr(name) for name, count in counts.items() if count > 1]
    unpaired = [repr(name) for name, count in counts.items() if count == 1 and name not in paired]
    wordings = ("repeats", repeated), ("has the unmatched", unpaired)
    return [f"{header.table} {verb} {summarise(names)}" for verb, names in wordings if names]
