"""The folder, beside the output, that holds a job's finished work until the output is whole.

    OUT.checkpoint/
        lock          held while a run is alive
        job.json      the version, the options, the inputs' stamps, and the name of the work folder
        work-<hex>/   plan.json, copies of tables (input-*), the tasks' products (part-*),
                      and a seal for each (*.crc)

Each job has its own work folder, so a Dask task left over from an abandoned job cannot write
into its successor's.
"""

import json
import logging
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from numbaknn._durable import DRAFT_SUFFIX, flush_folder, whole_file
from numbaknn.batch.comparison import Comparison
from numbaknn.batch.errors import BatchError
from numbaknn.batch.readers.locations import CHECKPOINT_SUFFIX
from numbaknn.batch.running import version_1
from numbaknn.batch.running.lock import holding_lock
from numbaknn.batch.running.seals import Extent, checksum, is_intact, seal, seal_of
from numbaknn.batch.versions import CHECKPOINT_VERSION

_LOG = logging.getLogger("numbaknn")
_HAS_CHANGE_TIME = os.name == "posix"
_MANIFEST_TYPES = {"version": int, "options": dict, "stamps": list, "folder": str}


def stamp(path: Path) -> list[int | str]:
    """What changes when a file does. Programs can put the mtime back, but not the ctime.

    On Windows the ctime is the time of creation, so there the file is read for its checksum.
    """
    status = path.stat()
    marks: list[int | str] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return marks if _HAS_CHANGE_TIME else [*marks, checksum(Extent(path)).decode()]


class Checkpoint:
    """The saved work of the job that writes `output` from `inputs`."""

    def __init__(self, output: Path, inputs: Sequence[Path]) -> None:
        self.output = output
        self._inputs = inputs
        self._stamps = [stamp(path) for path in inputs]
        self._root = output.with_name(output.name + CHECKPOINT_SUFFIX)
        self._manifest = self._root / "job.json"
        self.folder = self._root / f"work-{uuid.uuid4().hex[:12]}"
        self._version_1_copies: dict[Path, bytes] | None = None

    @contextmanager
    def held(self, options: Mapping[str, Any], restart: bool) -> Iterator[None]:
        """Take the folder for one run. Success removes it."""
        with self._locked():
            self._resume_or_begin(json.loads(json.dumps(options)), restart)
            try:
                yield
            except (ValueError, TypeError):  # bad input, so the same command would fail again
                if not _has_parts(self.folder):
                    self._clear()
                raise
            self._clear()

    def part(self, name: str) -> Path:
        """Where a task leaves its product."""
        return self.folder / f"part-{name}"

    def upgrade(self, comparison: Comparison) -> None:
        """Keep what can be trusted of version 1's work. Call it once the inputs are open."""
        if self._version_1_copies is None:
            return
        copies = version_1.checksums_of_copies(self.folder)
        if copies == self._version_1_copies and version_1.measures_as_before(comparison):
            version_1.seal_search_parts(self.folder)
        else:
            self._discard_parts()
        plan = self.folder / "plan.json"
        sizes = _read_json(plan).values()
        if sizes and all(isinstance(size, int) and size > 0 for size in sizes):
            seal(plan)
        upgraded = {"version": CHECKPOINT_VERSION, "stamps": self._stamps}
        _write_json(self._manifest, _read_json(self._manifest) | upgraded)

    def plan(self, make: Callable[[], dict[str, int]]) -> dict[str, int]:
        """The job's division into tasks. A resumed job keeps the one that it began with."""
        path = self.folder / "plan.json"
        if is_intact(path) and _read_json(path).keys() == make().keys():
            return _read_json(path)
        _write_json(path, plan := make())
        if not is_intact(path):  # or else the lost plan was this one, and its parts still serve
            self._discard_parts()
            seal(path)
        return plan

    @contextmanager
    def writing_output(self) -> Iterator[BinaryIO]:
        """Write the output, which appears only if all goes well."""
        with whole_file(self.output, drafts=self.folder) as file:
            yield file
            self._check_inputs_unchanged()
        flush_folder(self.output.parent)

    def move_to_output(self, path: Path) -> None:
        """Make a finished file in the work folder the output."""
        self._check_inputs_unchanged()
        path.replace(self.output)
        flush_folder(self.output.parent)

    def _check_inputs_unchanged(self) -> None:
        for path, before in zip(self._inputs, self._stamps, strict=True):
            if stamp(path) != before:
                raise BatchError(f"{path}: changed while it was being read; run the job again")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._root.mkdir(exist_ok=True)
        lock = self._root / "lock"
        try:
            with holding_lock(lock):
                try:
                    yield
                finally:
                    if not self._manifest.exists():
                        with suppress(OSError):  # Windows refuses, and removes the file on release
                            lock.unlink()
        except filelock.Timeout as error:
            raise BatchError(f"{self.output}: another run is writing it") from error
        finally:
            with suppress(OSError):  # it stays unless it is empty
                self._root.rmdir()

    def _resume_or_begin(self, options: dict[str, Any], restart: bool) -> None:
        saved = self._read_manifest() if self._manifest.exists() and not restart else None
        if saved and self._can_resume(saved, options):
            self.folder = self._root / Path(saved["folder"]).name
            for draft in self.folder.glob(f"*{DRAFT_SUFFIX}"):
                with suppress(OSError):
                    draft.unlink()
            if saved["version"] == 1:
                self._note_version_1_copies()
            _LOG.info("resuming from %s", self._root)
            return
        self._clear()
        self.folder.mkdir()
        job = {"options": options, "stamps": self._stamps, "folder": self.folder.name}
        _write_json(self._manifest, {"version": CHECKPOINT_VERSION} | job)

    def _read_manifest(self) -> dict[str, Any] | None:
        saved = _read_json(self._manifest)
        if isinstance(saved.get("version"), int) and saved["version"] > CHECKPOINT_VERSION:
            raise BatchError(f"{self._root}: is from a later numbaknn; upgrade, or pass --restart")
        if {name: type(value) for name, value in saved.items()} == _MANIFEST_TYPES:
            return saved
        _LOG.warning("starting afresh, because %s is damaged", self._manifest)
        return None

    def _note_version_1_copies(self) -> None:
        """Note the tables' copies. If they are made again alike, the parts came from these rows."""
        self._version_1_copies = version_1.checksums_of_copies(self.folder)
        if any(seal_of(copy).exists() for copy in self._version_1_copies):
            self._discard_parts()  # an interrupted upgrade has already replaced the old copies

    def _can_resume(self, saved: dict[str, Any], options: dict[str, Any]) -> bool:
        """Work for other options is not thrown away unasked, since a typo may be the cause."""
        folder = self._root / saved["folder"]
        changed = [name for name in options if saved["options"].get(name) != options[name]]
        if changed and _has_parts(folder):
            raise BatchError(
                f"{self._root}: holds unfinished work that differs in {', '.join(changed)}; "
                "run the earlier command to finish it, or pass --restart to discard it"
            )
        stamps = [marks[:3] for marks in self._stamps] if saved["version"] == 1 else self._stamps
        if not changed and saved["stamps"] != stamps:
            _LOG.info("starting afresh, because an input has changed since the last run")
        return not changed and saved["stamps"] == stamps and folder.is_dir()

    def _discard_parts(self) -> None:
        for part in self.folder.glob("part-*"):
            part.unlink(missing_ok=True)

    def _clear(self) -> None:
        """Remove our own files, the manifest first so that half a removal is never resumed."""
        for path in [self._manifest, *self._root.glob(f"*{DRAFT_SUFFIX}")]:
            path.unlink(missing_ok=True)
        for folder in self._root.glob("work-" + "[0-9a-f]" * 12):
            shutil.rmtree(folder, ignore_errors=True)


def _has_parts(folder: Path) -> bool:
    return any(folder.glob("part-*"))


def _write_json(path: Path, content: Mapping[str, Any]) -> None:
    with whole_file(path) as file:
        file.write(json.dumps(content, indent=1).encode())


def _read_json(path: Path) -> dict[str, Any]:
    """The content of a file, or nothing if it is lost or damaged."""
    with suppress(ValueError, FileNotFoundError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}
