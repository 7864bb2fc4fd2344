"""What a new process pays before its first answer."""

from functools import partial

from .harness.availability import require
from .harness.processes import importing, on_cold_cache, on_warm_cache
from .harness.timed import Timed


class Import(Timed):
    params = ("numbaknn", "numba")  # numba is for scale
    param_names = ("module",)

    def prepare(self, module):
        return partial(importing, module)


class WarmCache(Timed):
    params = ("textbook", "search", "trivial_njit")  # trivial_njit is the floor
    param_names = ("program",)

    def prepare(self, program):
        require("numbaknn.knn")
        return partial(on_warm_cache, program)


class ColdCache:
    """Too slow to repeat, so it is timed once."""

    params = ("textbook", "search", "search_from_njit")
    param_names = ("program",)
    unit = "seconds"

    def setup(self, program):
        require("numbaknn.knn")

    def track_process(self, program):
        return on_cold_cache(program).seconds
