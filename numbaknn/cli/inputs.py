"""Telling QUERIES from TRAIN where the shell has expanded a pattern into many arguments."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

from numbaknn.batch.errors import BatchError
from numbaknn.batch.readers.locations import Files, natural_order


def split_inputs(paths: Sequence[str]) -> tuple[Files, Files | None]:
    """The queries and the training rows, or the one input and None.

    More than two paths must fall into two folders, or else into one or two numbered series.
    """
    if len(paths) <= 2:
        return paths[0], paths[1] if len(paths) == 2 else None
    folders = _runs(paths, lambda path: str(Path(path).parent))
    series = _runs(paths, lambda path: re.sub(r"\d+", "0", path))
    if len(folders) == 2 and len(series) > 1:
        return folders[0], folders[1]
    if len(series) == 2 or (len(series) == 1 and len(folders) != 2):
        return series[0], series[1] if len(series) == 2 else None
    raise BatchError(
        f"cannot tell which of these {len(paths)} files are the queries; "
        'put each pattern in quotes, as in "part-*.npy"'
    )


def _runs(paths: Sequence[str], key: Callable[[str], str]) -> list[list[str]]:
    """A shell puts part-10 before part-2. Such a run gets the order of the quoted pattern."""
    runs = [list(run) for _, run in groupby(paths, key)]
    return [
        sorted(run, key=lambda path: natural_order(Path(path))) if _is_sorted(run) else run
        for run in runs
    ]


def _is_sorted(run: list[str]) -> bool:
    """Most locales sort without regard to case and punctuation."""
    return run in (sorted(run), sorted(run, key=lambda path: re.sub(r"[\W_]", "", path).casefold()))
