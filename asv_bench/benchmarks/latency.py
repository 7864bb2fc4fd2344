"""The fixed cost of a call from Python."""

from .harness.data import gaussian
from .harness.timed import Timed, call_of


class ThousandTinyCalls(Timed):
    """asv times one call a sample, so these come a thousand at a time."""

    params = ("compute_distances", "knn", "Index.knn")
    param_names = ("function",)

    def prepare(self, name):
        queries, train = gaussian(10, 100, 8).rows
        arguments = {
            "compute_distances": lambda: (queries, train),
            "knn": lambda: (queries, train, 10),
            "Index.knn": lambda: (call_of("Index", train)(), queries, 10),
        }
        call = call_of(name, *arguments[name]())
        return lambda: [call() for _ in range(1000)]
