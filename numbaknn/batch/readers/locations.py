"""From what the user typed to an ordered list of files."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from numbaknn.batch.errors import BatchError, blaming

PathLike: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = PathLike | Sequence[PathLike]

CHECKPOINT_SUFFIX = ".checkpoint"
_WITH_MEMBER = re.compile(r"(.+\.(?:hdf5|h5|npz)):(.+)", re.IGNORECASE)


class Location(NamedTuple):
    """A file, and the array within it if the file can hold several."""

    path: Path
    member: str | None = None

    @property
    def suffix(self) -> str:
        """The ending that tells the format."""
        return self.path.suffix.lower()


def locate(files: Files) -> list[Location]:
    """List the files of one input in the order in which their rows are numbered.

    A sequence or an `@list` keeps its order. A folder or a pattern is sorted by name, with
    numbers compared as numbers.
    """
    entries = [files] if isinstance(files, str | os.PathLike) else files
    locations = [location for entry in entries for location in _expand(os.fspath(entry))]
    if not locations:
        raise BatchError(f"{files}: names no files")
    return locations


def _expand(entry: str) -> list[Location]:
    if entry.startswith("@") and not Path(entry).exists():
        return _read_list(Path(entry[1:]))
    match = _WITH_MEMBER.fullmatch(entry)
    name, member = match.groups() if match else (entry, None)
    paths = sorted(_matching_files(Path(name).expanduser()), key=_natural_order)
    if not paths:
        raise BatchError(f"{name}: no such file")
    # Absolute, because Dask workers have their own working directories.
    return [Location(path.absolute(), member) for path in paths]


def _read_list(path: Path) -> list[Location]:
    with blaming(path, OSError, UnicodeError):
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
    return [location for line in lines if line for location in _expand(str(path.parent / line))]


def _matching_files(path: Path) -> Iterable[Path]:
    if path.is_dir():
        return _files_below(path)
    if path.is_file():
        return [path]
    if path.exists():
        raise BatchError(f"{path}: is a pipe or a device; jobs read their input more than once")
    matches = map(Path, glob.glob(str(path), recursive=True))
    return [match for match in matches if not match.is_dir() and not _in_checkpoint(match)]


def _files_below(folder: Path) -> Iterable[Path]:
    for path in folder.iterdir():
        # Spark, Dask and macOS leave files such as _SUCCESS and .DS_Store beside the data.
        if not path.name.startswith((".", "_")) and path.suffix != CHECKPOINT_SUFFIX:
            yield from _files_below(path) if path.is_dir() else [path]


def _in_checkpoint(path: Path) -> bool:
    return any(folder.suffix == CHECKPOINT_SUFFIX for folder in path.parents)


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    name = path.as_posix()
    parts = re.split(r"(\d+)", name)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], name
