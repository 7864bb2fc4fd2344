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
_COMPRESSIONS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bz2",
    ".zst": "zstd",
    ".lz4": "lz4",
    ".br": "brotli",
}
_CROP = re.compile(r"\.crop_nb_\d+$")  # big-ann adds it to the name of a part of a set
_WITH_MEMBER = re.compile(r"(.+\.(?:hdf5|h5|npz)):(.+)", re.IGNORECASE)


class Location(NamedTuple):
    """A file, and the array within it if the file can hold several."""

    path: Path
    member: str | None = None
    listed_in: Path | None = None  # the @list that names it

    @property
    def suffix(self) -> str:
        """The ending that tells the format."""
        name = self.path.stem if self.compression else self.path.name
        return Path(_CROP.sub("", name)).suffix.lower()

    @property
    def compression(self) -> str | None:
        """Arrow's name for the way in which the whole file is compressed."""
        return _COMPRESSIONS.get(self.path.suffix.lower())


def locate(files: Files) -> list[Location]:
    """List the files of one input in the order in which their rows are numbered.

    A sequence or an `@list` keeps its order. A folder or a pattern is sorted by name, with
    numbers compared as numbers.
    """
    locations = [location for entry in _entries(files) for location in _expand(entry)]
    if not locations:
        raise BatchError(f"{files}: names no files")
    return _by_one_name(locations)


def would_find(files: Files, path: Path) -> bool:
    """Whether `path`, once it exists, will be among the files of a folder or pattern in `files`."""
    for entry in map(expand_home, _entries(files)):
        if entry.is_dir() and path.resolve().is_relative_to(entry.resolve()):
            return not any(map(_is_hidden, path.resolve().relative_to(entry.resolve()).parts))
        if not entry.exists() and path.absolute().match(str(entry.absolute())):
            return True
    return False


def expand_home(name: PathLike) -> Path:
    """A path with its leading ~ expanded, unless the ~ begins the name of a folder that exists."""
    path = Path(name)
    is_literal = not path.parts or (path.parts[0] != "~" and Path(path.parts[0]).exists())
    return path if is_literal else Path(os.path.expanduser(name))


def natural_order(path: Path) -> tuple[list[int | str], str]:
    """A key that sorts part-2 before part-10."""
    name = path.as_posix()
    parts = re.split(r"(\d+)", name)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], name


def _entries(files: Files) -> list[str]:
    return [
        os.fspath(entry) for entry in ([files] if isinstance(files, str | os.PathLike) else files)
    ]


def _expand(entry: str) -> list[Location]:
    if not entry.startswith("@") or Path(entry).exists():
        return _find(entry)
    path = expand_home(entry[1:])
    with blaming(path, OSError, UnicodeError):
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
    found = (location for line in lines if line for location in _find(str(path.parent / line)))
    return [location._replace(listed_in=path) for location in found]


def _find(entry: str) -> list[Location]:
    match = _WITH_MEMBER.fullmatch(entry)
    name, member = match.groups() if match else (entry, None)
    paths = sorted(_matching_files(expand_home(name)), key=natural_order)
    if not paths:
        raise BatchError(f"{name}: no such file")
    # Absolute, because Dask workers have their own working directories.
    return [Location(path.absolute(), member) for path in paths]


def _by_one_name(locations: list[Location]) -> list[Location]:
    """Where links lead to a file under several names, keep the name that passes fewest links."""

    def count_links(location: Location) -> int:
        return sum(path.is_symlink() for path in (location.path, *location.path.parents))

    names: dict[tuple[Path, str | None], Path] = {}
    for location in sorted(locations, key=count_links):
        names.setdefault((location.path.resolve(), location.member), location.path)
    return [file for file in locations if names[file.path.resolve(), file.member] == file.path]


def _matching_files(path: Path) -> Iterable[Path]:
    if path.is_dir():
        return _files_below(path, frozenset())
    if path.is_file():
        return [path]
    if path.exists():
        raise BatchError(f"{path}: is a pipe or a device; jobs read their input more than once")
    matches = map(Path, glob.glob(str(path), recursive=True))
    return [match for match in matches if not match.is_dir() and not _in_checkpoint(match)]


def _files_below(folder: Path, above: frozenset[Path]) -> Iterable[Path]:
    if folder.resolve() in above:  # a link has led round in a circle
        return
    for path in folder.iterdir():
        if not _is_hidden(path.name):
            yield from _files_below(path, above | {folder.resolve()}) if path.is_dir() else [path]


def _is_hidden(name: str) -> bool:
    """Spark, Dask and macOS leave files such as _SUCCESS and .DS_Store beside the data."""
    return name.startswith((".", "_")) or name.endswith(CHECKPOINT_SUFFIX)


def _in_checkpoint(path: Path) -> bool:
    return any(folder.suffix == CHECKPOINT_SUFFIX for folder in path.parents)
