"""The fixed cost of a call from Python."""

from .harness import contests
from .harness.data import gaussian
from .harness.timed import Timed, call_of

CALLS = {
    "distance": lambda data: call_of("distance", data.queries[0], data.train[0]),
    "compute_distances": lambda data: call_of("compute_distances", *data.rows),
    "knn": lambda data: call_of("knn", *data.rows, 10),
    "Index.knn": lambda data: contests.index_search(data, {}).ours,
}


class ThousandTinyCalls(Timed):
    """asv times one call a sample, so these come a thousand at a time."""

    params = tuple(CALLS)
    param_names = ("function",)

    def prepare(self, name):
        call = CALLS[name](gaussian(10, 100, 8))
        return lambda: [call() for _ in range(1000)]
