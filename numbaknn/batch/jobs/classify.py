"""The `classify` job."""

import operator
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from numbaknn.batch.errors import BatchError
from numbaknn.batch.jobs.job import Job, JobSpec, Summary, started
from numbaknn.batch.jobs.labels import Classes, Labels
from numbaknn.batch.jobs.nearest import find_nearest
from numbaknn.batch.readers.locations import Files, PathLike, locate
from numbaknn.batch.settings import Settings
from numbaknn.batch.writers.neighbors import SearchResult
from numbaknn.batch.writers.npz import StreamedArray, write_npy
from numbaknn.batch.writers.rows import TABLE_SUFFIXES, write_rows
from numbaknn.classification import vote
from numbaknn.neighbors import Neighbors


def classify(
    queries: Files,
    train: Files | None = None,
    *,
    k: int,
    output: PathLike,
    weights: str = "uniform",
    train_labels: Files | None = None,
    query_labels: Files | None = None,
    **settings: Any,
) -> Summary:
    """Write each query's predicted label to `output`, and score them if the true ones are known.

    Labels come from the label column in `table`, or from the arrays `train_labels` and
    `query_labels`. Without `train`, each row is predicted from all the others. `weights` is
    "uniform" or "distance"; a tied vote goes to the smallest label. The other keywords are those
    of `Settings`.
    """
    if weights not in ("uniform", "distance"):
        raise BatchError(f"weights must be 'uniform' or 'distance', not {weights!r}")
    train_files, query_files = (
        locate(files) if files else [] for files in (train_labels, query_labels)
    )
    if train is None:
        train_files = query_files = train_files or query_files
    options = {"job": "classify", "k": operator.index(k), "weights": weights}
    spec = JobSpec(
        queries, train, output, [*TABLE_SUFFIXES, ".npy"], options, train_files + query_files
    )
    with started(spec, Settings(**settings)) as job:
        comparison = job.comparison
        voter = _Voter(
            Labels(comparison.train, train_files), Labels(comparison.queries, query_files), weights
        )
        found = find_nearest(job, k)
        with job.checkpoint.writing_output() as file:
            _write(file, job, voter, found)
        count = len(comparison.queries)
        accuracy = voter.num_right / count if voter.is_scoring and count else None
        return job.summary(count)._replace(accuracy=accuracy)


class _Voter:
    """Turns neighbours into labels, and counts the right ones."""

    def __init__(self, train: Labels, truth: Labels, weights: str) -> None:
        if not train.exist:
            raise BatchError("the training rows need labels: pass --label-column or --train-labels")
        self._train, self._truth, self._weights = train, truth, weights
        self.classes = Classes(train.distinct())
        self.classes.warn_of_lookalikes()
        self.is_scoring = truth.exist and bool(truth.distinct())
        self.num_right = 0

    def predict(self, found: SearchResult) -> Iterator[dict[str, np.ndarray]]:
        for rows, neighbors in found.batches():
            voters, places = np.unique(neighbors.indices, return_inverse=True)
            among_voters = Neighbors(neighbors.distances, places.reshape(neighbors.indices.shape))
            codes = self.classes.encode(self._train.take(voters))
            winners = vote(among_voters, codes, weights=self._weights) if len(rows) else codes
            numbers = np.arange(rows.start, rows.stop)
            if self.is_scoring:
                truth = self.classes.encode(self._truth.take(numbers))
                self.num_right += int((winners == truth).sum())
            yield {"query": numbers, "label": self.classes.labels[winners]}


def _write(file: BinaryIO, job: Job, voter: _Voter, found: SearchResult) -> None:
    queries, predictions = job.comparison.queries, voter.predict(found)
    if job.suffix in TABLE_SUFFIXES:
        write_rows(file, job.suffix, predictions, job.comparison)
        return
    classes = voter.classes.labels
    dtype = classes.astype(str).dtype if classes.dtype.hasobject else classes.dtype
    write_npy(
        file, StreamedArray((len(queries),), dtype, (batch["label"] for batch in predictions))
    )
