"""Queries are searched and vote in rounds, since all their neighbours might not fit in memory."""

from typing import Any, NamedTuple

from numbaknn._api.arrays import at_least_2d, query_rows
from numbaknn._api.filters import labels_for
from numbaknn._api.groups import as_groups
from numbaknn._api.requests import Options, TrainingSet, budget_beside, find_nearest
from numbaknn._rows.values import check_values
from numbaknn._runtime.jit import driver, twin
from numbaknn._runtime.memory import Array
from numbaknn._runtime.optional import is_none
from numbaknn._runtime.progress import Bar, advance, expect, open_bar
from numbaknn.results import Neighbors

_BYTES_FOUND = 16  # For each neighbour: a distance and an index.
_BYTES_TO_VOTE = 128  # The same, with the vote's arrays and a few made by a weights function.


class Rounds(NamedTuple):
    """A search that is made `size` queries at a time. The caller closes the bar."""

    queries: Array
    training: TrainingSet
    k: int
    options: Options  # For the search of one round, apart from the queries' groups.
    size: int
    bar: Bar  # Advances once a round. A single round shows the search's own, finer bar instead.


@driver
def plan_rounds(X: Array, training: TrainingSet, k: int, options: Options, held: int) -> Rounds:
    """`held` is the bytes of the budget that the caller's own arrays take."""
    rows = query_rows(X, "X")
    groups, train_groups, coded = as_groups(options.groups, options.train_groups)
    labels_for(groups, "groups", rows.size)  # Once they are cut, a wrong number would not show.
    budget = budget_beside(options.memory, held + coded)
    num_neighbors = budget // _BYTES_TO_VOTE
    size = max(1, num_neighbors // max(k, 1))
    is_single = size >= rows.size
    if not is_single:  # A search would number a bad row from the start of its round.
        check_values(rows, "X", training.metric.traits.domain)
    bar = open_bar(options.progress and not is_single)
    expect(bar, rows.size * len(training.rows))
    memory = budget - num_neighbors * _BYTES_FOUND
    each = Options(options.mask, groups, train_groups, memory, options.progress and is_single)
    return Rounds(at_least_2d(X), training, k, each, size, bar)


@driver
def search_round(rounds: Rounds, start: int) -> Neighbors:
    """The neighbours of the round of queries that begins at `start`."""
    mask, groups, train_groups, memory, progress = rounds.options
    stop = start + rounds.size
    options = Options(mask, _part_of(groups, start, stop), train_groups, memory, progress)
    found = find_nearest(rounds.queries[start:stop], rounds.training, rounds.k, options)
    advance(rounds.bar, len(found.indices) * len(rounds.training.rows))
    return found


def _part_of(groups: Array | None, start: int, stop: int) -> Array | None:
    return None if groups is None else groups[start:stop]


@twin(_part_of)
def _part_of_compiled(groups: Any, start: Any, stop: Any) -> Any:
    if is_none(groups):
        return lambda groups, start, stop: None
    return lambda groups, start, stop: groups[start:stop]
