"""The peer comparison on the pairs within one set."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from . import oracle, peers, real_data
from .availability import require
from .contests import Contest
from .data import Data, gaussian, limited
from .peers import Task
from .targets import case


def particles(size, neighbors):
    """Points in the unit cube, and the radius that gives each about this many neighbours."""
    points = np.random.default_rng(0).random((limited(size), 3))
    return points, (neighbors / len(points) / (4 / 3 * np.pi)) ** (1 / 3)


def kd_tree_pairs(task, radius, box):
    tree = partial(require("scipy.spatial.cKDTree"), boxsize=box, balanced_tree=False)
    return lambda: tree(task.data.train).query_pairs(radius, output_type="ndarray")


def vesin_pairs(task, radius, box):
    """Its pairs and distances are unsorted, and are not copied out of its own memory."""
    neighbor_list = partial(require("vesin.NeighborList"), cutoff=radius, full_list=False)
    options = {"box": np.eye(3), "periodic": bool(box), "quantities": "ijd", "copy": False}
    return lambda: len(neighbor_list().compute(points=task.data.train, **options))


def pairs_in_a_box(box):
    points, radius = particles(200_000, 20)
    task, metric = Task(Data(points, points)), require("numbaknn.Metric")("euclidean", box=box)
    rivals = {
        name: partial(peer, radius=radius, box=box)
        for name, peer in {"vesin": vesin_pairs, "cKDTree": kd_tree_pairs}.items()
    }

    def check(answer):
        expected = kd_tree_pairs(task, radius, box)() @ [len(points), 1]
        assert_array_equal(answer.first * len(points) + answer.second, np.sort(expected))

    ours = partial(require("numbaknn.radius_pairs"), points, radius, metric)
    return Contest(ours, peers.installed(rivals, task), check, task.data.shape())


def near_duplicates(size, similarity=0.9):
    """The embeddings have unit length. FAISS is not charged for linking its pairs."""
    rows = real_data.sentence_embeddings().train[:size]
    task, radius = Task(Data(rows, rows), metric="cosine"), 1 - similarity
    rivals = {"FAISS": partial(peers.faiss_radius, radius=np.sqrt(2 * radius))}

    def check(groups):
        linked = np.flatnonzero(groups != np.arange(len(rows)))
        for chosen in linked, np.arange(len(rows)):
            if chosen.size:
                sample, distances = oracle.sample_distances(
                    task._replace(data=Data(rows[chosen], rows))
                )
                for row, is_near in zip(chosen[sample], distances <= radius, strict=True):
                    assert (groups[is_near] == groups[row]).all(), "a pair is in two groups"
                    assert (is_near.sum() > 1) == ((groups == groups[row]).sum() > 1)

    ours = partial(require("numbaknn.duplicate_groups"), rows, radius, "cosine")
    return Contest(ours, peers.installed(rivals, task), check, task.data.shape())


def condensed(size, width):
    rows = gaussian(1, size, width).train.astype(np.float64)
    pdist = partial(require("scipy.spatial.distance.pdist"), rows)
    ours = partial(require("numbaknn.condensed_distances"), rows)

    def check(answer):
        assert_allclose(answer, pdist(), rtol=1e-10)

    return Contest(ours, {"pdist": pdist}, check, Data(rows, rows).shape())


def mirrored(size, width):
    rows, matrix = gaussian(1, size, width).train, require("numbaknn.compute_distances")
    task, rivals = Task(Data(rows, rows)), {"two sets": partial(matrix, rows, rows.copy())}
    check = partial(oracle.check_matrix, task)
    return Contest(partial(matrix, rows), rivals, check, task.data.shape())


CASES = [
    case("pairs/3d", "Pairs, 20 neighbours each", 1.5, partial(pairs_in_a_box, None)),
    case("pairs/3d-periodic", "The same in a periodic box", 1.5, partial(pairs_in_a_box, 1.0)),
    case("pairs/groups", "Near-duplicate sentences", 15, partial(near_duplicates, 25_000)),
    case("pairs/condensed", "Condensed distances, float64", 8, partial(condensed, 5000, 128)),
    *(
        case(f"pairs/self-w{width}", "A set with itself", 1.7, partial(mirrored, 5000, width))
        for width in (16, 128, 784)
    ),
]
