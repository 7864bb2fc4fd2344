"""The `distances` job. Each task writes its band of rows straight into the one output file.

Over NFS a host writes back whole pages, so two hosts must never write into the same page. A band
therefore keeps its head, the bytes before its first page boundary, in its own product. The heads
are copied into the output once every task is done.
"""

import errno
import shutil
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

import numbaknn
from numbaknn._api.output import result_type
from numbaknn._durable import flush_to_disk, flushing_behind, whole_file
from numbaknn._runtime.memory import ceil_div
from numbaknn.batch.comparison import Comparison, naming_bad_values
from numbaknn.batch.jobs.job import Job, JobSpec, Summary, started
from numbaknn.batch.ranges import pieces
from numbaknn.batch.readers.binary import RawArray
from numbaknn.batch.readers.dataset import LoadedRows
from numbaknn.batch.readers.locations import Files, PathLike
from numbaknn.batch.running.seals import Extent
from numbaknn.batch.running.task import Report, Task
from numbaknn.batch.settings import Settings
from numbaknn.batch.writers.npz import marked_header

_TILE = 512  # a cell's last bits depend on the other rows in its call, so calls form a fixed grid
_TASK_BYTES = 1 << 28
_PAGE_BYTES = 1 << 16  # the largest page in common use


class _Band(NamedTuple):
    """Some rows of the output."""

    matrix: RawArray
    rows: range

    @property
    def start(self) -> int:
        return self.matrix.position_of(self.rows.start)

    @property
    def body(self) -> Extent:
        """The bytes after the head."""
        stop = self.matrix.position_of(self.rows.stop)
        boundary = ceil_div(self.start, _PAGE_BYTES) * _PAGE_BYTES
        return Extent(self.matrix.path, min(boundary, stop), stop)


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
        bands = {
            job.checkpoint.part(f"{band.start}"): _Band(matrix, band)
            for band in pieces(rows, plan["query_rows"])
        }
        fill = partial(_fill, job.comparison)
        tasks = [
            Task(head, len(band.rows), partial(fill, band), [band.body], is_bulky=True)
            for head, band in bands.items()
        ]
        job.runner.run("computing", tasks)
        with matrix.path.open("r+b") as file:
            for head, band in bands.items():
                file.seek(band.start)
                file.write(head.read_bytes())
            flush_to_disk(file)
        job.checkpoint.move_to_output(matrix.path)
        return job.summary(len(rows))


def _reserve(job: Job) -> RawArray:
    """The output file at its full size, with a fresh header and any bands that it already has."""
    queries, train = job.comparison.queries, job.comparison.train
    path, shape = job.checkpoint.folder / "matrix.npy", (len(queries), len(train))
    dtype = np.dtype(result_type(np.empty(0, queries.dtype), np.empty(0, train.dtype)))
    if not path.exists():
        size = len(queries) * len(train) * dtype.itemsize
        if size > (free := shutil.disk_usage(path.parent).free):
            raise OSError(errno.ENOSPC, f"the matrix needs {size:,} bytes, and {free:,} are free")
        path.touch()
    with path.open("r+b") as file:
        file.write(marked_header(shape, dtype))
        matrix = RawArray(path, shape, dtype, file.tell())
        file.truncate(matrix.end)
    return matrix


def _plan(matrix: RawArray, num_slots: int) -> dict[str, int]:
    tiles_by_size = _TASK_BYTES // (_TILE * matrix.width * matrix.dtype.itemsize)
    tiles_by_slots = ceil_div(matrix.num_rows, _TILE * num_slots)
    return {"query_rows": _TILE * max(min(tiles_by_size, tiles_by_slots), 1)}


def _fill(comparison: Comparison, band: _Band, product: Path, report: Report) -> None:
    budget, matrix = comparison.budget, band.matrix
    budget.rows_in(budget.queries, _TILE * comparison.queries.row_bytes)
    # A panel of training rows shares its part of the budget with the distances to it.
    panel_bytes = _TILE * (comparison.train.row_bytes + _TILE * matrix.dtype.itemsize)
    panel_rows = _TILE * budget.rows_in(2 * budget.train_block, panel_bytes)
    buffer = np.empty(_TILE * min(panel_rows, matrix.width), matrix.dtype)
    with (
        whole_file(product, flush=False) as head,
        matrix.path.open("r+b") as file,
        flushing_behind(file) as wrote,
    ):
        for columns in pieces(comparison.train.rows, panel_rows):
            panel = comparison.train.read(columns)
            for rows in pieces(band.rows, _TILE):
                queries = comparison.queries.read(rows)
                cells = buffer[: len(rows) * len(columns)].reshape(len(rows), len(columns))
                for tile in pieces(range(len(columns)), _TILE):
                    _tile(comparison, queries, panel.part(tile), cells[:, tile.start : tile.stop])
                _write_cells(head, file, band, (rows.start, columns.start), cells)
                wrote(cells.nbytes)
                rows_done = rows.stop - band.rows.start
                done = columns.start * len(band.rows) + len(columns) * rows_done
                report(done / (len(band.rows) * matrix.width))


def _tile(comparison: Comparison, queries: LoadedRows, train: LoadedRows, out: np.ndarray) -> None:
    compute = partial(
        numbaknn.compute_distances,
        metric=comparison.metric,
        p=comparison.p,
        memory=comparison.budget.engine,
    )
    with naming_bad_values(comparison, queries, train):
        if comparison.is_one_set and queries.rows == train.rows:
            compute(queries.values, out=out)
        elif comparison.is_one_set and queries.rows.start > train.rows.start:
            out[:] = compute(train.values, queries.values).T  # the same call as its mirror image
        else:
            compute(queries.values, train.values, out=out)


def _write_cells(
    head: BinaryIO, file: BinaryIO, band: _Band, corner: tuple[int, int], cells: np.ndarray
) -> None:
    matrix, body_start = band.matrix, band.body.start
    runs = cells.reshape(1, -1) if cells.shape[1] == matrix.width else cells
    for row, run in enumerate(runs.view(np.uint8), corner[0]):
        position = matrix.position_of(row) + corner[1] * matrix.dtype.itemsize
        if in_head := max(body_start - position, 0):
            head.seek(position - band.start)
            head.write(run[:in_head].data)
        file.seek(position + in_head)
        file.write(run[in_head:].data)
