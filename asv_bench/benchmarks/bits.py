"""Searches of packed bits."""

from .harness.availability import require
from .harness.bits_cases import random_codes
from .harness.timed import Timed, call_of


class PackedSearch(Timed):
    """One query takes the popcount, and a batch takes bit planes."""

    params = (("hamming", "jaccard"), (1, 512), (256, 2048))
    param_names = ("metric", "queries", "width")

    def prepare(self, metric, queries, width):
        rows = map(require("numbaknn.PackedBits"), random_codes(queries, 50_000, width).rows)
        return call_of("knn", *rows, 10, metric)
