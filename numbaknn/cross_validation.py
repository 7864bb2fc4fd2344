"""Choose k: every candidate and every fold from one search."""

from collections.abc import Iterable, Iterator

import numpy as np

from numbaknn._api.arrays import ArrayLike, as_array, table_rows
from numbaknn._api.coding import count_codes, encode, find_classes
from numbaknn._api.matching import takes_frames
from numbaknn._api.metrics import MetricLike, as_metric
from numbaknn._api.requests import Options, TrainingSet
from numbaknn._api.scalars import as_integer
from numbaknn._learning.folds import assign_folds
from numbaknn._learning.labels import as_labels, check_length, refuse_continuous
from numbaknn._learning.rounds import plan_rounds, search_round
from numbaknn._learning.tally import cast_ballots, prefers_nearest, running_leaders
from numbaknn._learning.weights import Weights, check_weights
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.memory import Array, Memory
from numbaknn._runtime.progress import close_bar
from numbaknn.results import Neighbors


@takes_frames("X")
def cross_validate_k(
    X: ArrayLike,
    y: ArrayLike,
    ks: Iterable[int],
    folds: int | str | ArrayLike = 5,
    metric: MetricLike = "euclidean",
    weights: Weights = "uniform",
    *,
    ties: str = "smallest",
    p: float = 2,
    memory: Memory = None,
    progress: bool = False,
) -> Array:
    """The accuracy of `classify` for each k in `ks` on each fold, with shape (len(ks), folds).

    Each fold is predicted from all the other rows, and the result is exactly that of doing so
    fold by fold. `folds` is one of:

    - a count. Each class is spread evenly over the folds, without shuffling, as by scikit-learn's
      `StratifiedKFold`;
    - a fold label for each row. The columns follow the sorted labels;
    - "leave-one-out", which gives a column for each row.

    `y` holds classes: a continuous target is refused. The other arguments are those of `classify`.
    """
    data, labels = as_array(X, "X"), as_labels(y, "y")
    training = TrainingSet(data, as_metric(metric, p), None)
    check_length(len(labels), "y", table_rows(data, "X").size, "X")
    check_weights(weights, training.metric)
    classes, by_nearest = find_classes(labels, "y"), prefers_nearest(ties)
    refuse_continuous(classes, len(labels), "y")
    ranks = encode(labels, classes, "y")
    fold_of = assign_folds(folds, ranks)
    fold_sizes = count_codes(fold_of)
    ks = _as_ks(ks, len(data) - fold_sizes.max())
    # With the folds as groups, each row finds only rows of the other folds.
    options = Options(None, fold_of, fold_of, memory, progress)
    held = classes.nbytes + ranks.nbytes + fold_of.nbytes + fold_sizes.nbytes
    rounds = plan_rounds(data, training, max(ks), options, held)
    num_right = np.zeros((len(ks), len(fold_sizes)))
    for start in range(0, len(data), rounds.size):
        rows = slice(start, start + rounds.size)
        winners = _winners_for_each(ks, search_round(rounds, start), ranks, weights, by_nearest)
        for counts, winning_rows in zip(num_right, winners, strict=True):
            np.add.at(counts, fold_of[rows][ranks[winning_rows] == ranks[rows]], 1.0)
    close_bar(rounds.bar)
    num_right /= fold_sizes
    return num_right


def _as_ks(ks: Iterable[int], limit: int) -> list[int]:
    if not isinstance(ks, Iterable):
        raise TypeError(f"ks must be a sequence of integers, such as [1, 3, 5], not {ks!r}")
    values = [as_integer(k, "each of ks") for k in ks]
    if not values:
        raise InputError("ks is empty")
    for k in values:
        if not 1 <= k <= limit:
            message = "each of ks must be from 1 to the {} rows outside the largest fold, not {}"
            raise InputError(message, limit, k)
    return values


def _winners_for_each(
    ks: list[int], found: Neighbors, ranks: Array, weights: Weights, by_nearest: bool
) -> Iterator[Array]:
    """For each k, a training row of the class that each query's first k neighbours vote for."""

    def leaders_up_to(k: int) -> Array:
        ballots = cast_ballots(found.distances[:, :k], found.indices[:, :k], weights)
        return running_leaders(ballots, ranks, by_nearest).reshape(-1, k)

    if callable(weights):  # A function may weigh the same neighbour differently for each k.
        yield from (leaders_up_to(k)[:, -1].copy() for k in ks)
    else:
        leaders = leaders_up_to(max(ks))
        yield from (leaders[:, k - 1].copy() for k in ks)
