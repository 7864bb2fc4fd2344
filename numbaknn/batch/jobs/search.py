"""The `search` job."""

import operator
from typing import Any

from numbaknn.batch.jobs.job import JobSpec, Summary, started
from numbaknn.batch.jobs.nearest import find_nearest
from numbaknn.batch.readers.locations import Files, PathLike
from numbaknn.batch.settings import Settings
from numbaknn.batch.writers.neighbors import ARRAY_WRITERS, as_rows, check_format_fits
from numbaknn.batch.writers.rows import TABLE_SUFFIXES


def search(
    queries: Files, train: Files | None = None, *, k: int, output: PathLike, **settings: Any
) -> Summary:
    """Write each query's `k` nearest training rows to `output`, in the format its suffix names.

    Without `train` this is the kNN graph of `queries`, in which no row is its own neighbour.
    The other keywords are those of `Settings`.
    """
    suffixes = [*ARRAY_WRITERS, *TABLE_SUFFIXES]
    spec = JobSpec(queries, train, output, suffixes, {"job": "search", "k": operator.index(k)})
    with started(spec, Settings(**settings)) as job:
        check_format_fits(job.checkpoint.output.with_suffix(job.suffix), job.comparison)
        found = find_nearest(job, k)
        with job.checkpoint.writing_output() as file:
            if job.row_writer:
                job.row_writer.write(file, as_rows(found))
            else:
                ARRAY_WRITERS[job.suffix](file, found)
        return job.summary(len(job.comparison.queries))
