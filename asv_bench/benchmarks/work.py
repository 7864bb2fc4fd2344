"""Counts of work, which have no noise, and estimates for more cores than the machine has."""

from functools import partial

import numpy as np

from .harness import real_data
from .harness.availability import require
from .harness.data import gaussian, uniform
from .harness.scaling import estimate

WORKLOADS = {
    "gaussian": lambda: gaussian(1000, 50_000, 128),
    "wide": lambda: gaussian(300, 10_000, 4096),
    "points": lambda: uniform(20_000, 200_000, 3),
    "images": lambda: real_data.fashion_mnist(2000).astype(np.float32),
    "sentences": lambda: real_data.sentence_embeddings(2000),
    "hidden_states": real_data.hidden_states,
}


class Counts:
    params = tuple(WORKLOADS)
    param_names = ("rows",)

    def setup(self, name):
        queries, train = WORKLOADS[name]().rows
        with require("numbaknn.search_report")() as self.report:
            require("numbaknn.knn")(queries, train, 10)
        self.queries, self.pairs = len(queries), len(queries) * len(train)

    def track_rechecks_per_query(self, name):
        return self.report.rechecked / self.queries

    def track_share_of_pairs_screened(self, name):
        return self.report.screened / self.pairs

    def track_share_of_queries_past_the_main_strategy(self, name):
        return 1 - max(self.report.served.values()) / self.queries


class ManyCores:
    """An estimate from one core's timings, not a measurement."""

    params = (16, 64)
    param_names = ("cores",)
    unit = "estimated time / time on one core"

    def setup(self, cores):
        search = partial(require("numbaknn.knn"), *gaussian(10_000, 50_000, 128).rows, 10)
        self.estimate = estimate(search, cores)

    def track_estimated_time_ratio(self, cores):
        return 1 / self.estimate.speedup
