"""The classes of the training rows, which mean the same whatever format held their labels.

A label has a spelling and a meaning. The meaning of 1, "1.0", "01" and "TRUE" is the number 1.
Among text, each spelling is a class, since "1.1" and "1.10" may be two codes. Where some file holds
its labels as numbers, each meaning is.

There may be more classes than fit in memory, so they are kept in a temporary SQLite database.
"""

import logging
import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np

from numbaknn.batch.jobs.labels import Labels
from numbaknn.batch.readers.columns import plain
from numbaknn.batch.readers.numerals import TRUTH_VALUES, value_of

UNKNOWN = -1
_LOG = logging.getLogger("numbaknn")
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)(\.0+)?")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:")
# Of several encodings of one text, the usual one names the class.
_ADD = """INSERT INTO seen VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET name = excluded.name
    WHERE excluded.name = spelling AND name != spelling"""
# SQLite sorts numbers before text. The rowid of a class is its code.
_NUMBER = """CREATE TABLE classes AS SELECT * FROM seen ORDER BY meaning, spelling;
    CREATE INDEX by_spelling ON classes (spelling); CREATE INDEX by_meaning ON classes (meaning)"""
_FIND = """SELECT coalesce((SELECT rowid FROM classes WHERE spelling = ?),
    (SELECT min(rowid) FROM classes WHERE meaning = ?), ?)"""
_LOOKALIKES = "SELECT min(name), max(name) FROM classes GROUP BY look HAVING count(*) > 1 LIMIT 1"


class Classes:
    """The distinct labels, with codes in their rising order, in which "9" comes before "10"."""

    def __init__(self, labels: Labels) -> None:
        dtypes = {block.dtype for block in labels.blocks()}
        self._goes_by_meaning = any(dtype.kind in "biuf" for dtype in dtypes)
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE seen (spelling TEXT UNIQUE, meaning, name, look)")
        for block in labels.blocks():
            self._database.executemany(_ADD, map(self._entry, _distinct(block)[0]))
        self._database.executescript(_NUMBER)
        self.dtype = self._common_type(dtypes)
        # Labels such as Cat and cat may be a slip or two classes. They stay two.
        for twins in self._database.execute(_LOOKALIKES):
            _LOG.warning("labels %r and %r count as two classes", *twins)

    def close(self) -> None:
        """Remove the database."""
        self._database.close()

    def encode(self, labels: Labels) -> Iterator[np.ndarray]:
        """Stream the code of each label's class, or `UNKNOWN`."""
        for block in labels.blocks():
            names, places = _distinct(block)
            keys = ((*self._key(name), UNKNOWN) for name in names)
            yield np.array(self._ask(_FIND, keys), np.int64)[places]

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """The label of each code, in the type of the training labels."""
        distinct, places = np.unique(codes, return_inverse=True)
        names = self._ask("SELECT name FROM classes WHERE rowid = ?", zip(distinct.tolist()))
        if self.dtype.kind in "biuf":
            names = [TRUTH_VALUES.get(name, name) for name in names]
        return np.array(names, object).astype(self.dtype)[places]

    def _ask(self, question: str, cases: Iterable[tuple]) -> list:
        return [self._database.execute(question, case).fetchone()[0] for case in cases]

    def _key(self, name: str) -> tuple[str, float | str]:
        """A label's spelling, less the differences that mean nothing, and its meaning."""
        spelling = unicodedata.normalize("NFKC", name)
        if whole := _WHOLE_NUMBER.fullmatch(spelling):
            number = int(whole[1])
            return whole[1], number if abs(number) < 2**63 else float(whole[1])
        if (value := value_of(spelling)) is None:
            spelling = _in_one_form_if_a_time(spelling)
            return spelling, spelling
        if self._goes_by_meaning or spelling in TRUTH_VALUES:
            spelling = str(int(value) if value % 1 == 0 else value)
        return spelling, value

    def _entry(self, name: str) -> tuple[str, float | str, str, float | str]:
        spelling, meaning = self._key(name)
        look = plain(meaning).rstrip(".") if isinstance(meaning, str) else meaning
        return spelling, meaning, name, look

    def _common_type(self, dtypes: set[np.dtype]) -> np.dtype:
        kinds = {dtype.kind for dtype in dtypes}
        if kinds <= set("biuf") or kinds == {"M"}:
            common = np.result_type(*dtypes)
            if common.kind in "iu" and common != np.uint64:
                return np.dtype(np.int64)
            return np.dtype(np.float32) if common == np.float16 else common
        (longest,) = self._ask("SELECT max(length(name)) FROM classes", [()])
        return np.dtype((str, longest))


def _in_one_form_if_a_time(text: str) -> str:
    """Libraries write one moment with a T or a space, in some zone, and midnight as a date."""
    with suppress(ValueError):
        if _TIME.match(text):
            time = datetime.fromisoformat(text)
            in_utc = time.replace(tzinfo=None) - (time.utcoffset() or timedelta())
            return str(in_utc).removesuffix(" 00:00:00")
    return text


def _distinct(labels: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The distinct labels as text, and the place of each label among them."""
    if labels.dtype.hasobject:  # NumPy would sort them all, by Python's comparisons
        numbers = {text: number for number, text in enumerate(sorted(set(labels)))}
        return list(numbers), np.fromiter(map(numbers.__getitem__, labels), np.intp, len(labels))
    distinct, places = np.unique(labels, return_inverse=True)
    return list(map(str, distinct)), places
