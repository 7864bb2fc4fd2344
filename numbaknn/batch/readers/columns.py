"""Which columns of a table are features, and which must not be mistaken for them."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np

from numbaknn._api.names import summarise
from numbaknn.batch.errors import BatchError

SAMPLE_ROWS = 200
_NOT_A_FEATURE = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|idx|key|pk|#|no\.|level_0|unnamed: \d+"
    r"|__index_level_\d+__|row[\W_]?(id|no|num|number|index)?|labels?|class|target)|.*[a-z](Id|ID)"
)
WAYS_OUT = "name it with --id-column or --ignore, or choose the features with --columns"


class TableOptions(NamedTuple):
    """How to read CSV and Parquet input. Names match in any letter case, and may hold a `*`.

    The columns of a CSV file without a header are named "1", "2" and so on.

    Attributes:
        columns: The features. By default the one column of vectors, or else every other column.
        ignore: Columns to leave out.
        id_column: The column that identifies a row. Tables of results repeat it.
        label_column: The column of class labels.
        header: Whether a CSV file has a header, where that cannot be told from the file.
        decimal: A CSV file's decimal mark, where that cannot be told from the file.
        encoding: A CSV file's encoding.
        skip_empty_rows: Pass over CSV rows whose cells are all empty.
        by_position: Pair the features of two files in their order, whatever their names.
        missing_as_nan: Read a missing feature as NaN. Each job sets this from its metric.
    """

    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    id_column: str | None = None
    label_column: str | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    skip_empty_rows: bool = False
    by_position: bool = False
    missing_as_nan: bool = False

    @property
    def mentioned(self) -> list[str]:
        """The names of the columns that are not features."""
        return [name for name in (*self.ignore, self.id_column, self.label_column) if name]


class Columns(NamedTuple):
    """The names of a table's columns, and the part that each plays."""

    names: Sequence[str]
    features: Sequence[str]
    id: str | None
    label: str | None
    holds_vectors: bool  # the one feature column has a whole vector in each cell
    missing_as_nan: bool = False

    @property
    def annotations(self) -> list[str]:
        """The id and label columns, where there are any."""
        return list(dict.fromkeys(name for name in (self.id, self.label) if name))


def choose_columns(
    path: Path,
    names: Sequence[str],
    options: TableOptions,
    vectors: Collection[str],
    index: Collection[str],
) -> Columns:
    """Apply the options to a table.

    `vectors` are the columns that hold a vector in each cell, and `index` those that only number
    or name the rows.
    """
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise BatchError(f"{path}: has more than one column named '{repeated[0]}'")
    for pattern in options.columns:
        if not matching(pattern, names):
            raise BatchError(f"{path}: has no column '{pattern}', only {summarise(names)}")
    chosen = [name for pattern in options.columns for name in matching(pattern, names)]
    others = {name for pattern in options.mentioned for name in matching(pattern, names)}
    usable = [name for name in names if name not in others and name not in index]
    by_default = [name for name in usable if name in vectors] or usable
    features = [name for name in dict.fromkeys(chosen or by_default) if name not in others]
    if not features:
        raise BatchError(f"{path}: no column is left to be a feature")
    if len(features) > 1 and any(name in vectors for name in features):
        raise BatchError(f"{path}: choose one of {summarise(features)} with --columns")
    roles = (_only_match(path, name, names) for name in (options.id_column, options.label_column))
    id_column, label_column = roles
    return Columns(
        names, features, id_column, label_column, features[0] in vectors, options.missing_as_nan
    )


def matching(pattern: str, names: Sequence[str]) -> list[str]:
    """The names that `pattern` stands for. An exact match hides looser ones."""
    if pattern in names:
        return [pattern]
    return [name for name in names if plain(name) == plain(pattern)] or [
        name for name in names if fnmatchcase(plain(name), plain(pattern))
    ]


def plain(name: str) -> str:
    """A name without the differences of case and spacing that people do not mean."""
    return " ".join(name.casefold().replace("_", " ").split())


def refuse_identifiers(path: Path, features: Sequence[str], sample: np.ndarray) -> None:
    """Refuse a feature whose name, or whose values in the first rows, suggest an id or a label."""
    by_name = [name for name in features if _NOT_A_FEATURE.fullmatch(name.strip())]
    if doubtful := by_name or [features[position] for position in _id_like_columns(sample)]:
        raise BatchError(
            f"{path}: column '{doubtful[0]}' looks like an id or a label, not a feature; "
            f"{WAYS_OUT} ('*' takes all)"
        )


def _id_like_columns(sample: np.ndarray) -> list[int]:
    """Columns of distinct whole numbers that rise, dwarf the rest, or are in the minority."""
    num_rows, width = sample.shape
    if num_rows < 3 or width < 2:
        return []
    sample = np.nan_to_num(sample.astype(np.float64), posinf=0, neginf=0)
    is_whole = (sample == np.round(sample)).all(axis=0)
    is_key = is_whole & np.diff(np.sort(sample, axis=0), axis=0).all(axis=0)
    sizes = np.abs(sample).max(axis=0) * is_whole
    stands_out = sizes / 100 > np.sort(sizes)[-2]
    steps = np.diff(sample, axis=0)
    if num_rows >= 10:
        is_rare = num_rows >= 100 and 2 * is_key.sum() <= width
        is_suspect = stands_out | (steps > 0).all(axis=0) | is_rare
    else:  # so few rows fall into a pattern by chance
        is_suspect = (stands_out | (steps == 1).all(axis=0)) & (np.arange(width) == 0)
    return np.flatnonzero(is_key & is_suspect).tolist()


def _only_match(path: Path, pattern: str | None, names: Sequence[str]) -> str | None:
    matches = matching(pattern, names) if pattern else []
    if len(matches) > 1:
        raise BatchError(f"{path}: '{pattern}' could be any of {summarise(matches)}")
    return matches[0] if matches else None
