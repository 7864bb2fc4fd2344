"""The `recall` job: how much of the exact answer another result found."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from numbaknn._runtime.gate import limit_threads
from numbaknn._runtime.memory import parse_memory
from numbaknn.batch.budget import Budget
from numbaknn.batch.errors import BatchError
from numbaknn.batch.jobs.inputs import Opener
from numbaknn.batch.jobs.job import checked_metric, locate_inputs, open_comparison
from numbaknn.batch.jobs.scoring import Scorer
from numbaknn.batch.ranges import pieces
from numbaknn.batch.readers import formats
from numbaknn.batch.readers.columns import TableOptions
from numbaknn.batch.readers.locations import Files, PathLike, locate
from numbaknn.batch.readers.results import TABLE_COLUMNS, Result, open_result, table_as_result
from numbaknn.batch.running.runner import Runner
from numbaknn.batch.settings import Settings


class Recall(NamedTuple):
    """The share of the true `k` nearest neighbours that a result lists in its first `k`."""

    recall: float
    k: int
    num_queries: int


def recall(
    result: PathLike,
    exact: PathLike,
    *,
    k: int | None = None,
    queries: Files | None = None,
    train: Files | None = None,
    **settings: Any,
) -> Recall:
    """Score the neighbours in the file `result` against those in the file `exact`.

    `k` is by default as many as both files hold. Ties are told from the distances in `exact`,
    or measured if the vectors are given as `queries` and `train` (`queries` alone for a graph).
    The other keywords are those of `Settings`, but this job always runs on this machine.
    """
    chosen = Settings(**settings)._replace(client=None)
    if queries is None and train is not None:
        raise BatchError("to measure ties, give the queries as well as the training rows")
    checked_metric(chosen)
    budget, runner = Budget(parse_memory(chosen.memory)), Runner(chosen)
    with TemporaryDirectory() as folder, limit_threads(chosen.threads):
        opener = Opener(Path(folder), budget, runner)
        found, truth = _open(opener, "result", result), _open(opener, "exact", exact)
        k, num_queries = _checked_k(found, truth, k), truth.indices.num_rows
        comparison = None
        if queries is not None:
            comparison = open_comparison(opener, locate_inputs(queries, train), chosen, budget)
        scorer = Scorer(found, truth, k, comparison)
        block_rows = budget.rows_in(budget.total // 2, scorer.bytes_a_query)
        hits = sum(map(scorer.count_hits, pieces(range(num_queries), block_rows)))
    return Recall(hits / (k * num_queries), k, num_queries)


def _open(opener: Opener, name: str, path: PathLike) -> Result:
    locations = locate(path)
    if locations[0].suffix in formats.TABLE_SUFFIXES:
        return table_as_result(opener.open({name: locations}, TableOptions(TABLE_COLUMNS))[name])
    if len(locations) > 1:
        raise BatchError(f"{path}: names {len(locations)} files, and a result is one")
    return open_result(locations[0])


def _checked_k(found: Result, truth: Result, k: int | None) -> int:
    ours, theirs = found.indices, truth.indices
    if ours.num_rows != theirs.num_rows or not ours.num_rows:
        counts = f"has {ours.num_rows} queries, and {theirs.path} has {theirs.num_rows}"
        raise BatchError(f"{ours.path}: {counts}")
    shallower = min(ours, theirs, key=lambda indices: indices.width)
    k = shallower.width if k is None else k
    if not 1 <= k <= shallower.width:
        raise BatchError(f"{shallower.path}: k must be from 1 to {shallower.width}, not {k}")
    return k
