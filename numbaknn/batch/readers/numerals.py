"""How a number may be spelt: with either decimal mark, and with or without thousands separators.

The patterns suit both Python's `re` and Arrow.
"""

import re

TYPOGRAPHY = {"\N{MINUS SIGN}": "-", "\xa0": " ", "\u202f": " ", "\u2019": "'"}
THOUSANDS_SEPARATORS = {".": ", '", ",": ". '"}  # by decimal mark
TRUTH_VALUES = {"True": 1, "TRUE": 1, "true": 1, "False": 0, "FALSE": 0, "false": 0}


def _pattern(mark: str) -> str:
    groups = "|".join(f"(?:[{gap}][0-9]{{3}})+" for gap in THOUSANDS_SEPARATORS[mark])
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{groups}))"
    return f"[+-]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


PATTERNS = {mark: _pattern(mark) for mark in THOUSANDS_SEPARATORS}
_ANY_NUMERAL = re.compile("|".join([*PATTERNS.values(), *TRUTH_VALUES]))
_TYPOGRAPHY = str.maketrans(TYPOGRAPHY)


def is_numeral(text: str) -> bool:
    """Whether `text` spells a number with either decimal mark, or a truth value."""
    return bool(_ANY_NUMERAL.fullmatch(text.translate(_TYPOGRAPHY)))


def value_of(text: str) -> float | None:
    """The number that one piece of text spells, with a decimal point in case of doubt."""
    if not is_numeral(text):
        return None
    text = text.translate(_TYPOGRAPHY)
    for mark, pattern in PATTERNS.items():
        if re.fullmatch(pattern, text):
            return float(re.sub(f"[{THOUSANDS_SEPARATORS[mark]}]", "", text).replace(",", "."))
    return TRUTH_VALUES[text]
