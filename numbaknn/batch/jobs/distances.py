"""The `distances` job. Each task writes its band of rows straight into the one output file."""

import errno
import shutil
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import numbaknn
from numbaknn._runtime.memory import ceil_div
from numbaknn.batch.comparison import Comparison, naming_bad_values
from numbaknn.batch.durable import flush_to_disk, whole_file
from numbaknn.batch.jobs.job import Job, JobSpec, Summary, started
from numbaknn.batch.ranges import pieces
from numbaknn.batch.readers.binary import RawArray
from numbaknn.batch.readers.dataset import LoadedRows
from numbaknn.batch.readers.locations import Files, PathLike
from numbaknn.batch.readers.npy import open_npy
from numbaknn.batch.running.task import Report, Task
from numbaknn.batch.settings import Settings
from numbaknn.batch.writers.npz import StreamedArray, write_npy

_TILE = 512  # the engine centres each call's rows, so only a fixed grid of calls has fixed bits
_TASK_BYTES = 1 << 28


def distances(
    queries: Files, train: Files | None = None, *, output: PathLike, **settings: Any
) -> Summary:
    """Write the matrix of distances from each query to each training row to an .npy file.

    Without `train` the queries are compared with themselves. The other keywords are those of
    `Settings`.
    """
    spec = JobSpec(queries, train, output, [".npy"], {"job": "distances"})
    with started(spec, Settings(**settings)) as job:
        matrix, rows = _reserve(job), job.comparison.queries.rows
        plan = job.checkpoint.plan(lambda: _plan(matrix, job.runner.num_slots))
        tasks = [
            Task(
                job.checkpoint.part(f"{band.start}"),
                len(band),
                partial(_fill, job.comparison, matrix, band),
            )
            for band in pieces(rows, plan["query_rows"])
        ]
        job.runner.run("computing", tasks)
        job.checkpoint.move_to_output(matrix.path)
        return job.summary(len(rows))


def _reserve(job: Job) -> RawArray:
    """The output file, at its full size."""
    queries, train = job.comparison.queries, job.comparison.train
    path = job.checkpoint.folder / "matrix.npy"
    if not path.exists():
        for mark in path.parent.glob(job.checkpoint.part("*").name):
            mark.unlink()  # left by a run that died just after moving its matrix to the output
        is_single = all(side.dtype in (np.float16, np.float32) for side in (queries, train))
        array = StreamedArray((len(queries), len(train)), np.dtype("f4" if is_single else "f8"), [])
        size = len(queries) * len(train) * array.dtype.itemsize
        if size > (free := shutil.disk_usage(path.parent).free):
            raise OSError(errno.ENOSPC, f"the matrix needs {size:,} bytes, and {free:,} are free")
        with whole_file(path) as file:
            write_npy(file, array)
            file.truncate(file.tell() + size)
    return open_npy(path)


def _plan(matrix: RawArray, num_slots: int) -> dict[str, int]:
    tiles_by_size = _TASK_BYTES // (_TILE * matrix.width * matrix.dtype.itemsize)
    tiles_by_slots = ceil_div(matrix.num_rows, _TILE * num_slots)
    return {"query_rows": _TILE * max(min(tiles_by_size, tiles_by_slots), 1)}


def _fill(
    comparison: Comparison, matrix: RawArray, band: range, product: Path, report: Report
) -> None:
    budget = comparison.budget
    budget.rows_in(budget.queries, _TILE * comparison.queries.row_bytes)
    # A panel of training rows shares its part of the budget with the distances to it.
    panel_bytes = _TILE * (comparison.train.row_bytes + _TILE * matrix.dtype.itemsize)
    panel_rows = _TILE * budget.rows_in(2 * budget.train_block, panel_bytes)
    buffer = np.empty(_TILE * min(panel_rows, matrix.width), matrix.dtype)
    with matrix.path.open("r+b") as file:
        for columns in pieces(comparison.train.rows, panel_rows):
            panel = comparison.train.read(columns)
            for rows in pieces(band, _TILE):
                queries = comparison.queries.read(rows)
                cells = buffer[: len(rows) * len(columns)].reshape(len(rows), len(columns))
                for tile in pieces(range(len(columns)), _TILE):
                    cells[:, tile.start : tile.stop] = _tile(comparison, queries, panel.part(tile))
                _write_cells(file, matrix, (rows.start, columns.start), cells)
                done = columns.start * len(band) + len(columns) * (rows.stop - band.start)
                report(done / (len(band) * matrix.width))
        flush_to_disk(file)
    product.touch()


def _tile(comparison: Comparison, queries: LoadedRows, train: LoadedRows) -> np.ndarray:
    compute = partial(
        numbaknn.compute_distances,
        metric=comparison.metric,
        p=comparison.p,
        memory=comparison.budget.engine,
    )
    with naming_bad_values(queries, train):
        if comparison.is_one_set and queries.rows == train.rows:
            return compute(queries.values)
        if comparison.is_one_set and queries.rows.start > train.rows.start:
            return compute(train.values, queries.values).T  # the same call as its mirror image
        return compute(queries.values, train.values)


def _write_cells(
    file: BinaryIO, matrix: RawArray, corner: tuple[int, int], cells: np.ndarray
) -> None:
    runs = cells.reshape(1, -1) if cells.shape[1] == matrix.width else cells
    for row, run in enumerate(runs, corner[0]):
        file.seek(matrix.offset + (row * matrix.width + corner[1]) * matrix.dtype.itemsize)
        file.write(run.data)
