"""What a task needs to know about its job."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numbaknn
from numbaknn._api.metrics import as_metric
from numbaknn._api.public_metric import Metric
from numbaknn.batch.budget import Budget
from numbaknn.batch.errors import BatchError
from numbaknn.batch.readers.dataset import Dataset, LoadedRows

_MAX_TRAIN_ROWS = 1 << 20  # keeps the time between checkpoints short whatever the budget


class Comparison(NamedTuple):
    """Two sets of rows and how to compare them. It pickles small, for the trip to a worker."""

    queries: Dataset
    train: Dataset
    is_one_set: bool  # the queries are the training rows
    metric: str | Metric  # a name in its usual spelling, unless it has parameters
    p: float
    budget: Budget

    @property
    def train_block_rows(self) -> int:
        """How many training rows to hold at a time."""
        return min(
            self.budget.rows_in(self.budget.train_block, self.train.row_bytes), _MAX_TRAIN_ROWS
        )


@contextmanager
def naming_bad_values(comparison: Comparison, *blocks: LoadedRows) -> Iterator[None]:
    """If the engine refuses a value in one of `blocks`, say where in which file it is."""
    try:
        yield
    except numbaknn.InputError as error:
        if str(error).startswith("memory must be"):  # it speaks of the engine's share
            total = comparison.budget.total
            raise BatchError(f"memory of {total:,} bytes is too little for these rows") from error
        for block in blocks:
            block.check_values(as_metric(comparison.metric, comparison.p).traits.domain)
        raise
