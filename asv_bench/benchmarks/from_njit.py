"""Calls from a user's own compiled code."""

from functools import partial

from .harness import data, jitted
from .harness.availability import require
from .harness.timed import Timed


class Call(Timed):
    params = ("compute_distances", "knn", "knn_graph", "classify")
    param_names = ("function",)

    def prepare(self, name):
        require(f"numbaknn.{name}")
        queries, train, labels = data.labelled(data.gaussian(1000, 10_000, 128), 10)
        arguments = {
            "compute_distances": (queries, train),
            "knn": (queries, train, 10),
            "knn_graph": (train, 10),
            "classify": (queries, train, labels, 10),
        }
        return partial(getattr(jitted, name), *arguments[name])


class OwnLoop(Timed):
    """One call for each query, inside the user's `prange`."""

    params = ("distance", "Index")
    param_names = ("calls",)

    def prepare(self, name):
        require(f"numbaknn.{name}")
        loop = {"distance": jitted.pair_loop, "Index": jitted.index_loop}[name]
        return partial(loop, *data.gaussian(200, 10_000, 64).rows)
