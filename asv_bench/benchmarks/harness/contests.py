"""The kinds of work that are compared: our call, the rivals' calls and the check of our answer."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numba
import numpy as np

from . import jitted, oracle, peers, processes
from .availability import Unavailable, require
from .peers import Task

BRUTE_FORCE = peers.FAISS | peers.INTELEX
MATRIX_PEERS = peers.NUMPY_MATRIX | peers.SKLEARN_MATRIX


class Contest(NamedTuple):
    ours: Callable
    rivals: dict[str, Callable]
    check: Callable | None = None  # of our answer; the call that gives it also compiles
    shape: str = ""


def _contest(task, ours, rivals, check):
    return Contest(ours, peers.installed(rivals, task), partial(check, task), task.data.shape())


def _our_knn(task, **filters):
    queries, train, _ = task.data
    return partial(require("numbaknn.knn"), queries, train, task.k, task.metric, **filters)


def search(data, rivals=BRUTE_FORCE, k=10, metric="euclidean"):
    task = Task(data, k, metric)
    return _contest(task, _our_knn(task), rivals, oracle.check_neighbors)


def index_search(data, rivals=peers.FAISS_INDEX):
    task = Task(data)
    ours = partial(require("numbaknn.Index")(data.train).knn, data.queries, task.k)
    return _contest(task, ours, rivals, oracle.check_neighbors)


def graph(data, k=10, metric="euclidean"):
    task = Task(data._replace(queries=data.train), k, metric)
    ours = partial(require("numbaknn.knn_graph"), data.train, k, metric)
    rivals = peers.installed(peers.FAISS, task._replace(k=task.k + 1))  # it finds self as well
    others = partial(_different_groups, np.arange(len(data.train)), np.arange(len(data.train)))
    check = partial(oracle.check_neighbors, task, allowed=others)
    return Contest(ours, rivals, check, task.data.shape())


def radius_holding(data, num_neighbors):
    """A radius within which a typical query has this many neighbours."""
    nearest = np.sort(oracle.sample_distances(Task(data))[1])
    return float(np.median(nearest[:, num_neighbors - 1 : num_neighbors + 1].mean(axis=1)))


def radius_search(data):
    radius = radius_holding(data, 10)
    ours = partial(require("numbaknn.radius_neighbors"), data.queries, data.train, radius)
    rivals = {"FAISS": partial(peers.faiss_radius, radius=radius)}
    return _contest(Task(data), ours, rivals, partial(oracle.check_radius, radius=radius))


def matrix(data, rivals=MATRIX_PEERS, metric="euclidean"):
    ours = partial(require("numbaknn.compute_distances"), data.queries, data.train, metric)
    return _contest(Task(data, metric=metric), ours, rivals, oracle.check_matrix)


def classifier(data, rivals):
    task = Task(data, k=5)
    ours = peers.fit_and_predict(require("numbaknn.sklearn.KNeighborsClassifier")(task.k), data)
    return _contest(task, ours, rivals, oracle.check_labels)


def cross_validation(data):
    ks, folds = [1, 3, 5, 8, 10, 12, 15, 20, 50, 100], np.arange(len(data.train)) % 5
    ours = partial(require("numbaknn.cross_validate_k"), data.train, data.labels, ks, folds)
    rivals = {"GridSearchCV": partial(peers.grid_search, ks=ks, folds=folds)}
    check = partial(oracle.check_accuracies, ks=ks, folds=folds)
    return _contest(Task(data._replace(queries=data.train)), ours, rivals, check)


# numbaknn against itself.


def _different_groups(groups, train_groups, sample):
    return groups[sample, None] != train_groups


def growth(data):
    """A graph of all the rows, against one of each tenth of them."""

    def in_tenths():
        for tenth in np.array_split(data.train, 10):
            require("numbaknn.knn_graph")(tenth, 10)

    return graph(data)._replace(rivals={"ten graphs of a tenth": in_tenths})


def _filtered(data, allowed, **filters):
    task = Task(data)
    rivals, check = {"unfiltered": _our_knn}, partial(oracle.check_neighbors, allowed=allowed)
    return _contest(task, _our_knn(task, **filters), rivals, check)


def masked(data):
    mask = np.random.default_rng(0).random(len(data.train)) >= 0.2
    return _filtered(data, lambda sample: mask, mask=mask)


def grouped(data):
    rng = np.random.default_rng(0)
    groups, train_groups = (rng.integers(5, size=len(rows)) for rows in data.rows)
    allowed = partial(_different_groups, groups, train_groups)
    return _filtered(data, allowed, groups=groups, train_groups=train_groups)


def against_no_projection(data):
    restricted_to, contest = require("numbaknn._search.strategies.restricted_to"), search(data, {})

    def without_projection():
        with restricted_to("bytes", "shorts", "floats"):
            return contest.ours()

    return contest._replace(rivals={"no projection": without_projection})


def on_threads(count, call):
    """`call`, run on this many of Numba's threads."""
    if count > peers.THREADS:
        raise Unavailable(f"needs {count} threads")

    def limited_call():
        numba.set_num_threads(count)
        try:
            return call()
        finally:
            numba.set_num_threads(peers.THREADS)

    return limited_call


def two_threads(contest):
    rivals = {"one thread": on_threads(1, contest.ours)}
    return contest._replace(ours=on_threads(2, contest.ours), rivals=rivals)


def from_njit(data):
    task = Task(data)
    ours = partial(jitted.knn, data.queries, data.train, task.k)
    return _contest(task, ours, {"from Python": _our_knn}, oracle.check_neighbors)


def voting(data, k):
    ours = partial(require("numbaknn.classify"), *data, k)
    return _contest(Task(data, k), ours, {"search alone": _our_knn}, oracle.check_labels)


# Whole processes.


def importing():
    rivals = {"import numba": partial(processes.importing, "numba")}
    return Contest(partial(processes.importing, "numbaknn"), rivals)


def warm_start():
    ours, rival = (partial(processes.on_warm_cache, name) for name in ("search", "trivial_njit"))
    ours(), rival()  # fill the cache
    return Contest(ours, {"trivial cached @njit": rival})


def cold_start(program):
    return Contest(partial(processes.on_cold_cache, program), {})
