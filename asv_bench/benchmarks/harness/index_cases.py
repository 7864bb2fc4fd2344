"""The peer comparison of an `Index` that changes, is loaded, or answers one query."""

import functools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from . import contests, oracle, peers
from .availability import require
from .contests import Contest
from .data import Data, gaussian, limited, uniform
from .peers import Task
from .targets import case

_WIDTH = 384


def add_one_by_one(index, rows):
    for number in range(len(rows)):
        index.add(rows[number : number + 1])
    return index


def grown(rows):
    return add_one_by_one(require("numbaknn.Index")(rows[:0]), rows)


def _contest(task, ours, rivals, check=oracle.check_neighbors):
    return Contest(ours, peers.installed(rivals, task), partial(check, task), task.data.shape())


def adds():
    task = Task(gaussian(1, 100_000, _WIDTH))
    queries, train = task.data.rows

    def faiss(task):
        new_index = require("faiss.IndexFlatL2")
        return lambda: add_one_by_one(new_index(_WIDTH), train)

    def check(task, index):
        oracle.check_neighbors(task, index.knn(queries, task.k))

    return _contest(task, partial(grown, train), {"FAISS": faiss}, check)


def after_changes(share_removed):
    queries, train = gaussian(1, 100_000, _WIDTH).rows
    index = grown(train)
    removed = np.random.default_rng(0).permutation(len(train))[: int(share_removed * len(train))]
    for start in range(0, len(removed), 100):
        index.remove(removed[start : start + 100])
    task = Task(Data(queries, index.rows))

    def fresh(task):
        return partial(require("numbaknn.Index")(task.data.train).knn, queries, task.k)

    def check(task, answer):
        places = np.searchsorted(index.numbers, answer.indices)
        oracle.check_neighbors(task, (answer.distances, places))

    return _contest(task, partial(index.knn, queries, task.k), {"a fresh Index": fresh}, check)


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory()


def load():
    """Both files are in the page cache. The rows are tiled, since drawing them would take long."""
    queries, some = gaussian(1, 50_000, _WIDTH).rows
    shifts = np.linspace(0, 1, max(1, limited(1_000_000) // len(some)), dtype=np.float32)
    task = Task(Data(queries, (some + shifts[:, None, None]).reshape(-1, _WIDTH)))
    index, path = require("numbaknn.Index"), Path(_folder().name, "ours")
    index(task.data.train).save(path)

    def faiss(task):
        faiss, name = require("faiss"), str(path.with_name("faiss"))
        flat = faiss.IndexFlatL2(_WIDTH)
        flat.add(task.data.train)
        faiss.write_index(flat, name)
        return lambda: faiss.read_index(name).search(queries, task.k)

    return _contest(task, lambda: index.load(path).knn(queries, task.k), {"FAISS": faiss})


def narrow_mask():
    """FAISS gets the mask as a ready bitmap, its fastest selector."""
    task = Task(gaussian(1, 100_000, _WIDTH))
    queries, train = task.data.rows
    mask = np.random.default_rng(0).random(len(train)) < max(0.02, 40 / len(train))
    bitmap = np.packbits(mask, bitorder="little")

    def faiss(task):
        faiss = require("faiss")
        flat, only = faiss.IndexFlatL2(_WIDTH), faiss.IDSelectorBitmap(bitmap)
        flat.add(train)
        return partial(flat.search, queries, task.k, params=faiss.SearchParameters(sel=only))

    ours = partial(require("numbaknn.Index")(train).knn, queries, task.k, mask=mask)
    check = partial(oracle.check_neighbors, allowed=lambda sample: mask)
    return _contest(task, ours, {"FAISS": faiss}, check)


def one_point(by_radius):
    """A thousand calls, since one is too quick to time. The radius holds about ten points."""
    task = Task(uniform(1000, 200_000, 3))
    queries, train = task.data.rows
    index = require("numbaknn.Index")(train)
    reach = contests.radius_holding(task.data, 10) if by_radius else task.k
    search = index.radius_neighbors if by_radius else index.knn

    def tree(task):
        tree = require("scipy.spatial.cKDTree")(train)
        search = tree.query_ball_point if by_radius else tree.query
        return lambda: [search(x, reach) for x in queries]

    def check(task, answers):
        if not by_radius:
            return oracle.check_neighbors(task, map(np.array, zip(*answers, strict=True)))
        distances, indices, _ = zip(*answers, strict=True)
        indptr = np.cumsum([0, *map(len, indices)])
        joined = np.concatenate(distances), np.concatenate(indices), indptr
        return oracle.check_radius(task, joined, reach)

    rivals = {"SciPy cKDTree": tree}
    return _contest(task, lambda: [search(x, reach) for x in queries], rivals, check)


CASES = [
    case("index/adds", "100,000 adds of one row", 0.5, adds),
    case("index/grown", "One query after those adds", 0.77, partial(after_changes, 0)),
    case("index/shrunk", "One query after removing a third", 0.77, partial(after_changes, 1 / 3)),
    case("index/load", "Load an index and answer one query", 2, load),
    case("index/mask", "One query with a mask that keeps 2%", 2, narrow_mask),
    case("index/point", "One 3-D query at a time from Python", 1, partial(one_point, False)),
    case("index/ball", "One 3-D radius query at a time from Python", 1, partial(one_point, True)),
]
