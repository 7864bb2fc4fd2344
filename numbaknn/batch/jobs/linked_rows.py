"""The groups of rows that pairs link, in a set that may not fit in memory.

Each two blocks of rows are grouped together, and their links saved. No task lists pairs, so equal
rows cost no more than others.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from numbaknn._durable import whole_file
from numbaknn._search.collect.links import link_all, point_at_roots
from numbaknn.batch.comparison import Comparison, naming_bad_values
from numbaknn.batch.jobs.job import Job
from numbaknn.batch.ranges import even_size, pieces
from numbaknn.batch.readers.dataset import LoadedRows
from numbaknn.batch.running.task import Report, Task
from numbaknn.batch.writers.npz import write_values
from numbaknn.pairs import duplicate_groups

_LINK_BYTES = 16  # two row numbers
_BYTES_A_ROW = 64  # its hash, its group, its number and its link


def linked_rows(job: Job, radius: float) -> np.ndarray:
    """For each row, the least row that a chain of pairs links it to."""
    comparison, train = job.comparison, job.comparison.train
    size = job.checkpoint.plan(lambda: _plan(comparison))["block_rows"]
    blocks = list(pieces(train.rows, size))
    tasks = [
        Task(
            job.checkpoint.part(f"{rows.start}.links"),
            len(train) - rows.start,
            partial(_find_links, comparison, radius, rows),
        )
        for rows in blocks[:-1] or blocks
    ]
    job.runner.run("searching", tasks)
    return _join([task.product for task in tasks], comparison)


def _plan(comparison: Comparison) -> dict[str, int]:
    budget, train = comparison.budget, comparison.train
    most = budget.rows_in(budget.train_block, 2 * (train.row_bytes + _BYTES_A_ROW))
    return {"block_rows": even_size(len(train), most)}


def _find_links(
    comparison: Comparison, radius: float, rows: range, product: Path, report: Report
) -> None:
    """Group one block with each later block, or alone if it is the only one."""
    train = comparison.train
    first, later = train.read(rows), train.rows[rows.stop :]

    def links() -> Iterator[np.ndarray]:
        if not later:
            yield _links_among([first], comparison, radius)
            return
        for block in train.blocks(later, len(rows)):
            yield _links_among([first, block], comparison, radius)
            report((block.rows.stop - later.start) / len(later))

    with whole_file(product) as file:
        write_values(file, links(), "<i8")


def _links_among(blocks: Sequence[LoadedRows], comparison: Comparison, radius: float) -> np.ndarray:
    X = comparison.train.joined([block.values for block in blocks])
    numbers = np.concatenate([np.arange(block.rows.start, block.rows.stop) for block in blocks])
    with naming_bad_values(comparison, *blocks):
        roots = duplicate_groups(
            X, radius, comparison.metric, p=comparison.p, memory=comparison.budget.engine
        )
    places = np.flatnonzero(roots != np.arange(len(roots)))
    return np.column_stack([numbers[places], numbers[roots[places]]])


def _join(parts: Sequence[Path], comparison: Comparison) -> np.ndarray:
    parents, size = np.arange(len(comparison.train)), comparison.budget.scratch // _LINK_BYTES + 1
    for part in parts:
        for links in pieces(range(part.stat().st_size // _LINK_BYTES), size):
            ends = np.fromfile(part, "<i8", 2 * len(links), offset=links.start * _LINK_BYTES)
            link_all(parents, ends.reshape(-1, 2))
    point_at_roots(parents)
    return parents
