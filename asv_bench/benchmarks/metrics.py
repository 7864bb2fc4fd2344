"""The metrics that take parameters, and those that have no fast search."""

import numpy as np

from .harness.availability import require
from .harness.data import uniform
from .harness.timed import Timed, call_of

WIDTH = 32
PARAMETERS = {
    "mahalanobis": {"VI": np.eye(WIDTH) + 0.1},
    "seuclidean": {"V": np.linspace(1, 2, WIDTH)},
}


class SearchByMetric(Timed):
    params = (*PARAMETERS, "braycurtis", "canberra", "jensenshannon", "nan_euclidean")
    param_names = ("metric",)

    def prepare(self, name):
        metric = require("numbaknn.Metric")(name, **PARAMETERS.get(name, {}))
        return call_of("knn", *uniform(200, 5000, WIDTH).rows, 10, metric)
