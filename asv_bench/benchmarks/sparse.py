"""Searches of sparse rows."""

from .harness.sparse_cases import uniform
from .harness.timed import Timed, call_of


class SparseSearch(Timed):
    """The wider rows have more columns than nonzeros, so their columns are hashed."""

    params = (("cosine", "euclidean", "manhattan"), (5000, 10_000_000))
    param_names = ("metric", "width")

    def prepare(self, metric, width):
        return call_of("knn", *uniform(500, 20_000, width, 20), 10, metric)
