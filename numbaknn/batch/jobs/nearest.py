"""Finding every query's k nearest rows, which `search` and `classify` share.

A task searches one span (a range of training rows) for one block of queries, saving its best so
far as it goes. If a block has several spans, further tasks merge them. Results are ordered by
(distance, row number), so no way of cutting the work can change them.
"""

import operator
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from numbaknn._api.metrics import as_metric
from numbaknn._durable import whole_file
from numbaknn._metrics.metric import reference_cycles
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.gate import available_threads, limit_threads
from numbaknn._runtime.jit import entry_kernel
from numbaknn._runtime.memory import ceil_div, round_up
from numbaknn._search.collect.sorting import Pairs, merge_into
from numbaknn._search.supply import check_k
from numbaknn.batch.comparison import Comparison, naming_bad_values
from numbaknn.batch.errors import BatchError
from numbaknn.batch.jobs.job import Job
from numbaknn.batch.ranges import even_size, pieces
from numbaknn.batch.readers.index_file import IndexArray
from numbaknn.batch.readers.npy import is_whole_archive
from numbaknn.batch.running.task import Report, Task
from numbaknn.batch.writers.neighbors import SearchResult
from numbaknn.index import Index
from numbaknn.neighbors import Neighbors, no_neighbors, refine_knn

_MIN_QUERY_ROWS, _MAX_QUERY_ROWS = 1 << 12, 1 << 17
_MAX_SPAN_BYTES = 1 << 33  # so that a large job begun on one machine can spread over a cluster
_FAN_IN = 8
_CYCLES_TO_READ_A_VALUE = 2
_CACHED_BLOCK_BYTES = 12 << 20
_MIN_SECONDS_BETWEEN_SAVES = 1.0
_WORK_PER_SAVE = 100  # saving takes at most a hundredth of the time


def find_nearest(job: Job, k: int) -> SearchResult:
    """Run the search, leaving its result in the checkpoint."""
    comparison = job.comparison
    _check_k(comparison, k)
    plan = job.checkpoint.plan(lambda: _plan(comparison, k, job.runner.num_slots))
    blocks = list(pieces(comparison.queries.rows, plan["query_rows"]))
    spans = list(pieces(comparison.train.rows, plan["span_rows"]))
    rounds = zip(*(_rounds(job, k, rows, spans) for rows in blocks), strict=True)
    for number, tasks in enumerate(rounds):
        job.runner.run("merging" if number else "searching", list(chain(*tasks)))
    results = {rows: _part(job, rows, comparison.train.rows) for rows in blocks}
    return SearchResult(
        comparison, k, partial(_batches, results, k, comparison.budget.output_pairs // k + 1)
    )


def _check_k(comparison: Comparison, k: int) -> None:
    index = _index_of(comparison)
    largest = len(comparison.train if index is None else index) - comparison.is_one_set
    try:
        check_k(operator.index(k), largest)
    except InputError:
        message = f"{comparison.train.path}: k must be from 1 to {largest}, not {k}"
        raise BatchError(message) from None


def _index_of(comparison: Comparison) -> Index | None:
    """The index that holds the training rows, if the queries can be put to it."""
    first, *others = (shard.vectors for shard in comparison.train.shards)
    if others or comparison.is_one_set or not isinstance(first, IndexArray):
        return None
    return first.index


def _plan(comparison: Comparison, k: int, num_slots: int) -> dict[str, int]:
    """As few tasks as keep the slots busy, because a search is slowest until it has good rows."""
    budget, queries, train = comparison.budget, comparison.queries, comparison.train
    most_queries = budget.rows_in(budget.queries, queries.row_bytes + 16 * k)
    num_blocks = ceil_div(len(queries), min(most_queries, _MAX_QUERY_ROWS)) or 1
    if _index_of(comparison) is not None:  # it is searched whole, and costs nothing to read again
        num_blocks = round_up(num_blocks, num_slots)
        return {"query_rows": ceil_div(len(queries), num_blocks) or 1, "span_rows": len(train)}
    least_tasks = ceil_div(len(train) * train.row_bytes, _MAX_SPAN_BYTES)
    num_spans = least_tasks // num_blocks or 1
    while _idle_share(num_spans * num_blocks, num_slots) > 1 / 8:
        # Cut the queries while each block is large enough to pay for reading every row.
        if least_tasks == num_spans == 1 and len(queries) // (num_blocks + 1) >= _MIN_QUERY_ROWS:
            num_blocks += 1
        else:
            num_spans += 1
    return {
        "query_rows": ceil_div(len(queries), num_blocks) or 1,
        "span_rows": ceil_div(len(train), num_spans),
    }


def _idle_share(num_tasks: int, num_slots: int) -> float:
    return 1 - num_tasks / (num_slots * ceil_div(num_tasks, num_slots))


def _rounds(job: Job, k: int, rows: range, spans: list[range]) -> Iterator[list[Task]]:
    """The tasks for one block of queries: its searches, then rounds of merges until one is left."""
    comparison, part = job.comparison, partial(_part, job, rows)
    yield [
        Task(part(span), len(rows) * len(span), partial(_search, comparison, k, rows, span))
        for span in spans
    ]
    while len(spans) > 1:
        groups = [spans[start : start + _FAN_IN] for start in range(0, len(spans), _FAN_IN)]
        spans = [range(group[0].start, group[-1].stop) for group in groups]
        yield [
            Task(part(span), 1, partial(_merge, list(map(part, group))))
            for span, group in zip(spans, groups, strict=True)
        ]


def _part(job: Job, rows: range, span: range) -> Path:
    return job.checkpoint.part(f"{rows.start}-{span.start}-{span.stop}.npz")


def _search(
    comparison: Comparison, k: int, rows: range, span: range, product: Path, report: Report
) -> None:
    queries = comparison.queries.read(rows)
    if (index := _index_of(comparison)) is not None:
        with naming_bad_values(comparison, queries):
            found = index.knn(queries.values, k, memory=comparison.budget.engine)
        _save(product, found, span.stop)
        return
    so_far = product.with_suffix(".partial.npz")
    best, next_row = no_neighbors(len(rows), k), span.start
    if is_whole_archive(so_far, num_arrays=3):  # it has no seal
        best, next_row = _load(so_far)
    left = range(next_row, span.stop)
    next_save = time.monotonic() + _MIN_SECONDS_BETWEEN_SAVES
    is_light = _is_light(comparison, len(rows))
    size = even_size(len(left), _block_rows(comparison, span, is_light))
    threads = ceil_div(available_threads(), 2) if is_light else None
    # Given one array twice, the engine measures each pair only once.
    is_whole_graph = comparison.is_one_set and left == rows
    for block in [queries] if is_whole_graph else comparison.train.blocks(left, size):
        with naming_bad_values(comparison, queries, block), limit_threads(threads):
            refine_knn(
                best,
                queries.values,
                block.values,
                block.rows.start,
                comparison.metric,
                p=comparison.p,
                memory=comparison.budget.engine,
                first_query=rows.start if comparison.is_one_set else None,
            )
        if (now := time.monotonic()) >= next_save and block.rows.stop < span.stop:
            _save(so_far, best, block.rows.stop)
            seconds = time.monotonic() - now
            next_save = now + max(_MIN_SECONDS_BETWEEN_SAVES, _WORK_PER_SAVE * seconds)
        report((block.rows.stop - span.start) / len(span))
    _save(product, best, span.stop)
    so_far.unlink(missing_ok=True)


def _is_light(comparison: Comparison, num_queries: int) -> bool:
    """Whether a block takes less time to search than to read.

    Such a search leaves half the threads to the readers, and takes blocks that stay in the cache.
    """
    metric, width = as_metric(comparison.metric, comparison.p), comparison.train.width
    return num_queries * reference_cycles(metric, width) <= _CYCLES_TO_READ_A_VALUE * width


def _block_rows(comparison: Comparison, span: range, is_light: bool) -> int:
    most, train = comparison.train_block_rows, comparison.train
    if is_light and train.is_plain:
        return min(most, _CACHED_BLOCK_BYTES // train.row_bytes + 1)
    return len(span) if len(span) <= 2 * most else most  # one block needs no second buffer


def _merge(parts: Sequence[Path], product: Path, report: Report) -> None:
    best, next_row = _load(parts[0])
    for part in parts[1:]:
        other, next_row = _load(part)
        _merge_rows(best.distances, best.indices, other.distances, other.indices)
    _save(product, best, next_row)


@entry_kernel
def _merge_rows(
    distances: np.ndarray, indices: np.ndarray, more_distances: np.ndarray, more_indices: np.ndarray
) -> None:
    for row in range(len(indices)):
        best = Pairs(distances[row], indices[row])
        merge_into(best, Pairs(more_distances[row], more_indices[row]))


def _batches(results: dict[range, Path], k: int, size: int) -> Iterator[tuple[range, Neighbors]]:
    if not results:  # writers need one batch to learn the columns from
        yield range(0), no_neighbors(0, k)
    for block, path in results.items():
        (distances, indices), _ = _load(path)
        if indices.shape != (len(block), k):  # the plan of version 1 has no checksum
            raise BatchError(f"{path.parent}: is damaged; pass --restart to begin again")
        for rows in pieces(block, size):
            band = np.s_[rows.start - block.start : rows.stop - block.start]
            yield rows, Neighbors(distances[band], indices[band])


def _save(path: Path, best: Neighbors, next_row: int) -> None:
    with whole_file(path) as file:
        np.savez(file, distances=best.distances, indices=best.indices, next_row=next_row)


def _load(path: Path) -> tuple[Neighbors, int]:
    with path.open("rb") as file, np.load(file) as saved:
        return Neighbors(saved["distances"], saved["indices"]), int(saved["next_row"])
