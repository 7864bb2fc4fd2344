"""The `index` job."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from numbaknn._api.metrics import as_metric
from numbaknn._index import file
from numbaknn._index.stored import HeldSegment, sealed
from numbaknn.batch.comparison import Comparison, naming_bad_values
from numbaknn.batch.errors import BatchError
from numbaknn.batch.jobs.job import JobSpec, Summary, started
from numbaknn.batch.ranges import even_size
from numbaknn.batch.readers.index_file import SUFFIX
from numbaknn.batch.readers.locations import Files, PathLike
from numbaknn.batch.running.task import Report, Task
from numbaknn.batch.settings import Settings

_BYTES_TO_PREPARE = 32  # for each row, however narrow


def index(train: Files, *, output: PathLike, **settings: Any) -> Summary:
    """Write an index of `train` to `output`, for `search` and for `Index.load`.

    Each block of rows that fits in the budget becomes one segment. The other keywords are those of
    `Settings`.
    """
    chosen = Settings(**settings)
    if chosen.table.id_column or chosen.table.label_column:
        raise BatchError("an index holds no ids or labels; leave their columns out with --ignore")
    with started(JobSpec(train, None, output, [SUFFIX], {"job": "index"}), chosen) as job:
        size, product = len(job.comparison.train), job.checkpoint.part("index")
        job.runner.run("indexing", [Task(product, size, partial(_write, job.comparison))])
        job.checkpoint.move_to_output(product)
        return job.summary(size)


def _write(comparison: Comparison, product: Path, report: Report) -> None:
    train, columns = comparison.train, comparison.train.shards[0].columns
    names = None if columns is None or columns.holds_vectors else tuple(columns.features)
    settings = file.IndexSettings(comparison.metric, float(comparison.p), names)
    heading = file.Heading(settings, train.read(range(0)).values, len(train))
    file.write_segments(product, heading, _segments(comparison, report))


def _segments(comparison: Comparison, report: Report) -> Iterator[HeldSegment]:
    train, metric = comparison.train, as_metric(comparison.metric, comparison.p)
    budget = comparison.budget
    most = budget.rows_in(budget.train_block, train.row_bytes + _BYTES_TO_PREPARE)
    for block in train.blocks(train.rows, even_size(len(train), most)):
        with naming_bad_values(comparison, block):
            segment = sealed(metric, block.values, block.rows.start)
        yield segment
        report(block.rows.stop / len(train))
