"""The folder, beside the output, that holds a job's finished work until the output is whole.

    OUT.checkpoint/
        lock          held while a run is alive
        job.json      the version, the options, the inputs' stamps, and the name of the work folder
        work-<hex>/   plan.json, copies of tables (input-*), and the tasks' products (part-*)

Each job has its own work folder, so a Dask task left over from an abandoned job cannot write
into its successor's.
"""

import json
import logging
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from numbaknn.batch.durable import DRAFT_SUFFIX, flush_folder, whole_file
from numbaknn.batch.errors import BatchError
from numbaknn.batch.readers.locations import CHECKPOINT_SUFFIX
from numbaknn.batch.versions import CHECKPOINT_VERSION

_LOG = logging.getLogger("numbaknn")


def stamp(path: Path) -> list[int]:
    """What changes when a file does. Programs can put the mtime back, but not the ctime."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


class Checkpoint:
    """The saved work of the job that writes `output` from `inputs`."""

    def __init__(self, output: Path, inputs: Sequence[Path]) -> None:
        self.output = output
        self._inputs = inputs
        self._stamps = [stamp(path) for path in inputs]
        self._root = output.with_name(output.name + CHECKPOINT_SUFFIX)
        self._manifest = self._root / "job.json"
        self.folder = self._root / f"work-{uuid.uuid4().hex[:12]}"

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

    def plan(self, make: Callable[[], dict[str, int]]) -> dict[str, int]:
        """The job's division into tasks. A resumed job keeps the one that it began with."""
        path = self.folder / "plan.json"
        if not path.exists():
            _write_json(path, make())
        return _read_json(path)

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
        lock = filelock.FileLock(self._root / "lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout as error:
            raise BatchError(f"{self.output}: another run is writing it") from error
        try:
            yield
        finally:
            is_spent = not self._manifest.exists()
            if is_spent:
                with suppress(OSError):  # Windows refuses, and removes the file on release
                    Path(lock.lock_file).unlink()
            lock.release()
            if is_spent:
                with suppress(OSError):
                    self._root.rmdir()

    def _resume_or_begin(self, options: dict[str, Any], restart: bool) -> None:
        saved = _read_json(self._manifest) if self._manifest.exists() and not restart else None
        if saved and self._can_resume(saved, options):
            self.folder = self._root / Path(saved["folder"]).name
            for draft in self.folder.glob(f"*{DRAFT_SUFFIX}"):
                with suppress(OSError):
                    draft.unlink()
            _LOG.info("resuming from %s", self._root)
            return
        self._clear()
        self.folder.mkdir()
        job = {"options": options, "stamps": self._stamps, "folder": self.folder.name}
        _write_json(self._manifest, {"version": CHECKPOINT_VERSION} | job)

    def _can_resume(self, saved: dict[str, Any], options: dict[str, Any]) -> bool:
        """Work for other options is not thrown away unasked, since a typo may be the cause."""
        if saved.get("version") != CHECKPOINT_VERSION:
            raise BatchError(f"{self._root}: is from a later numbaknn; upgrade, or pass --restart")
        folder = self._root / saved["folder"]
        changed = [name for name in options if saved["options"].get(name) != options[name]]
        if changed and _has_parts(folder):
            raise BatchError(
                f"{self._root}: holds unfinished work that differs in {', '.join(changed)}; "
                "run the earlier command to finish it, or pass --restart to discard it"
            )
        if not changed and saved["stamps"] != self._stamps:
            _LOG.info("starting afresh, because an input has changed since the last run")
        return not changed and saved["stamps"] == self._stamps and folder.is_dir()

    def _clear(self) -> None:
        """Remove our own files, the manifest first so that half a removal is never resumed."""
        for path in [self._manifest, *self._root.glob(f"*{DRAFT_SUFFIX}")]:
            path.unlink(missing_ok=True)
        for folder in self._root.glob("work-" + "[0-9a-f]" * 12):
            shutil.rmtree(folder, ignore_errors=True)


def damaged(path: Path) -> BatchError:
    """The error for a file of a checkpoint that is not as it was written."""
    return BatchError(f"{path}: is damaged; pass --restart to begin again")


def _has_parts(folder: Path) -> bool:
    return any(folder.glob("part-*"))


def _write_json(path: Path, content: Mapping[str, Any]) -> None:
    with whole_file(path) as file:
        file.write(json.dumps(content, indent=1).encode())


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise damaged(path) from error
