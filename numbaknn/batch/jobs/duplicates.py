"""The `duplicates` job."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from numbaknn._durable import whole_file
from numbaknn._runtime.memory import ceil_div
from numbaknn.batch.comparison import Comparison
from numbaknn.batch.errors import BatchError
from numbaknn.batch.jobs.close_pairs import BYTES_A_QUERY, NARROW, PAIR, block_rows, close_pairs
from numbaknn.batch.jobs.job import Job, JobSpec, Summary, checked_metric, started
from numbaknn.batch.jobs.linked_rows import linked_rows
from numbaknn.batch.ranges import even_size, pieces
from numbaknn.batch.readers.locations import Files, PathLike
from numbaknn.batch.running.task import Report, Task
from numbaknn.batch.settings import Settings
from numbaknn.batch.writers.npz import StreamedArray, write_npz, write_values
from numbaknn.batch.writers.rows import TABLE_SUFFIXES

# A task saves nothing until it ends, so it should be short, yet have enough queries to pay for
# reading and preparing the training rows.
_PAIRS_A_TASK = 10**11
_MIN_QUERIES_A_TASK = 8192
_COLUMNS = ("query", "neighbor", "distance")


def duplicates(
    queries: Files,
    train: Files | None = None,
    *,
    radius: float,
    groups: bool = False,
    output: PathLike,
    **settings: Any,
) -> Summary:
    """Write every pair of a query and a training row at a distance of at most `radius`.

    Without `train`, each pair of two rows of `queries` is written once, the earlier row first.
    Pairs are in order of row numbers. With `groups`, each row of `queries` is written instead, with
    the least row that a chain of pairs links it to. The other keywords are those of `Settings`.
    """
    chosen = Settings(**settings)
    if not math.isfinite(radius) or (
        radius < 0 and not checked_metric(chosen).traits.can_be_negative
    ):
        raise BatchError(f"radius must be a finite distance, not {radius}")
    if groups and train is not None:
        raise BatchError(
            "groups are found within one set; give one input, such as a folder or glob"
        )
    options = {"job": "duplicate groups" if groups else "duplicates", "radius": float(radius)}
    spec = JobSpec(queries, train, output, [*TABLE_SUFFIXES, ".npz"], options)
    with started(spec, chosen) as job:
        return job.summary(_list_groups(job, radius) if groups else _list_pairs(job, radius))


def _list_groups(job: Job, radius: float) -> int:
    roots = linked_rows(job, radius)
    parts = partial(pieces, job.comparison.train.rows, job.comparison.budget.output_pairs)
    with job.checkpoint.writing_output() as file:
        if job.row_writer:
            batches = (
                {"query": np.arange(rows.start, rows.stop), "group": roots[rows.start : rows.stop]}
                for rows in parts()
            )
            job.row_writer.write(file, batches)
        else:
            write_npz(file, {"group": StreamedArray(roots.shape, np.dtype("<i8"), [roots])})
    return sum(
        int((roots[rows.start : rows.stop] == np.arange(rows.start, rows.stop)).sum())
        for rows in parts()
    )


def _list_pairs(job: Job, radius: float) -> int:
    comparison = job.comparison
    plan = job.checkpoint.plan(lambda: _plan(comparison, job.runner.num_slots))
    tasks = [
        Task(
            job.checkpoint.part(f"{rows.start}.pairs"),
            len(rows) * (len(comparison.train) - rows.start * comparison.is_one_set),
            partial(_find, comparison, radius, rows),
            is_bulky=True,
        )
        for rows in pieces(comparison.queries.rows, plan["query_rows"])
    ]
    job.runner.run("searching", tasks)
    parts = [task.product for task in tasks]
    with job.checkpoint.writing_output() as file:
        _write(file, job, parts)
    return sum(map(_count_pairs, parts))


def _plan(comparison: Comparison, num_slots: int) -> dict[str, int]:
    budget, queries = comparison.budget, comparison.queries
    by_memory = budget.rows_in(budget.queries, queries.row_bytes + BYTES_A_QUERY)
    by_time = max(_PAIRS_A_TASK // len(comparison.train), _MIN_QUERIES_A_TASK)
    by_time = block_rows(comparison) if queries.width <= NARROW else by_time
    by_slots = ceil_div(len(queries), 2 * num_slots - 1) or 1
    return {"query_rows": even_size(len(queries), min(by_memory, by_time, by_slots))}


def _find(
    comparison: Comparison, radius: float, rows: range, product: Path, report: Report
) -> None:
    with whole_file(product, flush=False) as file:
        write_values(file, close_pairs(comparison, radius, rows, report), PAIR)


def _write(file: BinaryIO, job: Job, parts: Sequence[Path]) -> None:
    comparison = job.comparison
    read = partial(_read_pairs, parts, comparison.budget.output_pairs)
    if job.row_writer:
        batches = ({name: pairs[name] for name in _COLUMNS} for pairs in read())
        job.row_writer.write(file, batches)
        return
    shape = (sum(map(_count_pairs, parts)),)
    columns = {name: map(itemgetter(name), read()) for name in _COLUMNS}
    write_npz(file, {name: StreamedArray(shape, PAIR[name], columns[name]) for name in _COLUMNS})


def _read_pairs(parts: Sequence[Path], size: int) -> Iterator[np.ndarray]:
    if not any(map(_count_pairs, parts)):  # writers need one batch to learn the columns from
        yield np.empty(0, PAIR)
    for part in parts:
        for rows in pieces(range(_count_pairs(part)), size):
            yield np.fromfile(part, PAIR, len(rows), offset=rows.start * PAIR.itemsize)


def _count_pairs(part: Path) -> int:
    return part.stat().st_size // PAIR.itemsize
