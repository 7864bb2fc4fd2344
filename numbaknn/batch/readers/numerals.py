"""Numbers as text, with either decimal mark and with or without thousands separators."""

import re
from collections.abc import Iterable
from pathlib import Path

from numbaknn.batch.errors import BatchError

_TYPOGRAPHY = str.maketrans({"\N{MINUS SIGN}": "-", "\xa0": " ", "\u202f": " ", "\u2019": "'"})
_GRAMMARS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?[0-9])"
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?P<gap>[{other} '])[0-9]{{3}}(?:(?P=gap)[0-9]{{3}})*)"
        rf"(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?"
    )
    for mark, other in (".,", ",.")
}


def numeral(text: str, decimal: str) -> str | None:
    """`text` as Python spells it, if it is a number with that decimal mark."""
    text = text if text.isascii() else text.translate(_TYPOGRAPHY)
    match = _GRAMMARS[decimal].fullmatch(text)
    return match and text.replace(match["gap"] or " ", "").replace(",", ".")


def any_numeral(text: str) -> str | None:
    """`text` as Python spells it, if it is a number with either decimal mark."""
    return numeral(text, ".") or numeral(text, ",")


def find_decimal(path: Path, cells: Iterable[tuple[int, str]], delimiter: str) -> str | None:
    """The decimal mark in `cells`, which are (line, text) pairs. None if they have no marks."""
    doubtful = []
    for line, text in cells:
        if "." in text or "," in text:
            marks = [mark for mark in _GRAMMARS if numeral(text, mark)]
            if len(marks) == 1:
                return marks[0]
            if marks:
                doubtful.append((line, text))
    for line, text in doubtful:
        if "," in text or delimiter == ";":
            raise BatchError(
                f"{path}, line {line}: the mark in '{text}' may set off decimals or thousands; "
                "name the decimal mark with --decimal"
            )
    return "." if doubtful else None
