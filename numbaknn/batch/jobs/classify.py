"""The `classify` job."""

import operator
from collections.abc import Iterator
from contextlib import closing
from typing import Any, BinaryIO

import numpy as np

from numbaknn.batch.errors import BatchError
from numbaknn.batch.jobs.classes import UNKNOWN, Classes
from numbaknn.batch.jobs.job import Job, JobSpec, Summary, started
from numbaknn.batch.jobs.labels import Labels
from numbaknn.batch.jobs.nearest import find_nearest
from numbaknn.batch.readers.locations import Files, PathLike, locate
from numbaknn.batch.settings import Settings
from numbaknn.batch.writers.lookup import IntegerLookup
from numbaknn.batch.writers.neighbors import SearchResult
from numbaknn.batch.writers.npz import StreamedArray, write_npy
from numbaknn.batch.writers.rows import TABLE_SUFFIXES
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
        labels = Labels(job.comparison.train, train_files)
        if not labels.exist:
            raise BatchError("the training rows need labels: pass --label-column or --train-labels")
        with closing(Classes(labels)) as classes:
            voter = _Voter(job, classes, labels, Labels(job.comparison.queries, query_files))
            predictions = voter.predict(find_nearest(job, k), weights)
            with job.checkpoint.writing_output() as file:
                _write(file, job, predictions, classes.dtype)
        count = len(job.comparison.queries)
        accuracy = voter.num_right / count if voter.true_codes else None
        return job.summary(count)._replace(accuracy=accuracy)


class _Voter:
    """Turns neighbours into labels, and counts the right ones."""

    def __init__(self, job: Job, classes: Classes, train: Labels, truth: Labels) -> None:
        comparison, folder = job.comparison, job.checkpoint.folder
        self._classes, size = classes, comparison.budget.lookup
        self._train_codes = IntegerLookup(folder / "train-codes", classes.encode(train), size)
        self.true_codes = self._train_codes if comparison.is_one_set else None
        if truth.exist and len(comparison.queries) and not comparison.is_one_set:
            if all((codes == UNKNOWN).all() for codes in classes.encode(truth)):
                ours, theirs = (str(next(labels.blocks())[0])[:40] for labels in (truth, train))
                raise BatchError(
                    f"{comparison.queries.path}: none of its labels, such as {ours!r}, is a class "
                    f"of the training rows, such as {theirs!r}"
                )
            self.true_codes = IntegerLookup(folder / "true-codes", classes.encode(truth), size)
        self.num_right = 0

    def predict(self, found: SearchResult, weights: str) -> Iterator[dict[str, np.ndarray]]:
        for rows, (distances, indices) in found.batches():
            # Each neighbour stands in for a training row, so only this batch's labels are held.
            codes = self._train_codes.take(indices).ravel()
            voters = Neighbors(distances, np.arange(indices.size).reshape(indices.shape))
            winners = vote(voters, codes, weights=weights) if len(rows) else codes
            numbers = np.arange(rows.start, rows.stop)
            if self.true_codes:
                self.num_right += int((winners == self.true_codes.take(numbers)).sum())
            yield {"query": numbers, "label": self._classes.decode(winners)}


def _write(
    file: BinaryIO, job: Job, predictions: Iterator[dict[str, np.ndarray]], dtype: np.dtype
) -> None:
    if job.row_writer:
        job.row_writer.write(file, predictions)
        return
    labels = (batch["label"] for batch in predictions)
    write_npy(file, StreamedArray((len(job.comparison.queries),), dtype, labels))
