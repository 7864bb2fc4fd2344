"""Refusing a result that lies among shards, in a format that would let it pass for one.

A sign counts only where some other file lacks it, since distances can serve as features.
"""

import re
from collections.abc import Callable, Iterator, Set
from itertools import chain
from pathlib import Path

import numpy as np

from numbaknn.batch.errors import BatchError
from numbaknn.batch.readers.columns import SAMPLE_ROWS
from numbaknn.batch.readers.dataset import Dataset
from numbaknn.batch.readers.npy import has_result_mark
from numbaknn.batch.readers.source import Shard
from numbaknn.batch.readers.sparse import SparseArray

_RESULT_NAME = re.compile(
    r"(.*[\W_])?(dists?|distances?|indices|neighbou?rs|(ground)?truth|gt)([\W_].*|\d*)"
    r"|(matrix|out|output|results?)[\W_]?\d*",
    re.IGNORECASE,
)
_SAMPLE_VALUES = 1 << 15
_UNLIKELY = 1e-3

_FILE_SIGNS: dict[str, Callable[[Path], bool]] = {
    "may hold a search's row numbers": lambda path: path.suffix.lower() in (".ivecs", ".ibin"),
    "was written by a distances job": has_result_mark,
    "has the name of a result": lambda path: bool(_RESULT_NAME.fullmatch(path.stem)),
}


def refuse_stray_results(dataset: Dataset, listed: Set[Path]) -> None:
    """Refuse a shard that is like a result where others are not, unless it is among `listed`."""
    if len(dataset.shards) < 2 or {shard.path for shard in dataset.shards} <= listed:
        return
    for shard, sign in chain(_suspect_files(dataset.shards), _suspect_rows(dataset.shards)):
        if shard.path not in listed:
            raise BatchError(
                f"{shard.path}: {sign}, unlike the other shards; if it is a result, move it, "
                "and if it holds vectors, name the shards in an @list"
            )


def _suspect_files(shards: list[Shard]) -> Iterator[tuple[Shard, str]]:
    for sign, test in _FILE_SIGNS.items():
        having = [shard for shard in shards if test(shard.path)]
        if len(having) < len(shards):
            yield from ((shard, sign) for shard in having)


def _suspect_rows(shards: list[Shard]) -> Iterator[tuple[Shard, str]]:
    """Files whose paths differ only in their numbers are a series, and one speaks for them all."""
    series = {re.sub(r"\d+", "0", str(shard.path)): shard for shard in reversed(shards)}
    dense = [shard for shard in series.values() if not isinstance(shard.vectors, SparseArray)]
    signs = [_row_signs(_first_rows(shard)) for shard in dense] if len(dense) > 1 else []
    for sign in signs[0] if signs else ():
        # Laplace's estimate of how often a row of true vectors shows the sign.
        share = min((found[sign].sum() + 1) / (len(found[sign]) + 2) for found in signs)
        for shard, found in zip(dense, signs, strict=True):
            if found[sign].all() and share < 0.5 and share ** len(found[sign]) < _UNLIKELY:
                yield shard, sign


def _first_rows(shard: Shard) -> np.ndarray:
    vectors = shard.vectors
    size = min(vectors.num_rows, SAMPLE_ROWS, _SAMPLE_VALUES // vectors.width + 3)
    rows = vectors.read(range(size))
    vectors.release()
    return rows.astype(np.float64)


def _row_signs(rows: np.ndarray) -> dict[str, np.ndarray]:
    """For each sign of a result, the rows that show it."""
    ordered, size = np.sort(rows), min(rows.shape)
    are_distinct = (ordered[:, 1:] != ordered[:, :-1]).all(axis=1)
    are_whole, not_negative = (rows == np.floor(rows)).all(axis=1), ordered[:, 0] >= 0
    are_sorted = (ordered == rows).all(axis=1) & (ordered[:, 0] < ordered[:, -1])
    corner = rows[:size, :size]
    is_mirrored = size > 2 and np.array_equal(corner, corner.T) and not corner.trace()
    return {
        "holds what look like row numbers": are_distinct & are_whole & not_negative,
        "has each row in order, as neighbours' distances are": are_sorted,
        "is symmetric, as a distance matrix is": np.full(len(rows), is_mirrored and corner.any()),
        # Places on a map, in up to three columns, may well be split by their sign.
        "has no negative value, as a distance matrix": not_negative & (rows.shape[1] > 3),
    }
