"""Calls from a user's own compiled code."""

from functools import partial

from .harness import data, jitted
from .harness.availability import require
from .harness.contests import radius_holding
from .harness.timed import Timed

LOOPS = {
    "distance": jitted.pair_loop,
    "Index.knn": jitted.index_loop,
    "Index.knn_into": jitted.buffered_loop,
}


class Call(Timed):
    params = ("compute_distances", "knn", "knn_graph", "radius_neighbors", "classify")
    param_names = ("function",)

    def prepare(self, name):
        require(f"numbaknn.{name}")
        points = data.labelled(data.gaussian(1000, 10_000, 128), 10)
        queries, train, labels = points
        arguments = {
            "compute_distances": (queries, train),
            "knn": (queries, train, 10),
            "knn_graph": (train, 10),
            "radius_neighbors": (queries, train, radius_holding(points, 10)),
            "classify": (queries, train, labels, 10),
        }
        return partial(getattr(jitted, name), *arguments[name])


class OwnLoop(Timed):
    """One call for each query, inside the user's loop."""

    params = tuple(LOOPS)
    param_names = ("calls",)

    def prepare(self, name):
        require(f"numbaknn.{name}")
        return partial(LOOPS[name], *data.gaussian(200, 10_000, 64).rows)
