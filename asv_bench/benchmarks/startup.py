"""What a new process pays before its first answer."""

from .harness import processes
from .harness.availability import require
from .harness.stopwatch import best_of


class Import:
    params = ("numbaknn", "numba")  # numba is the floor
    param_names = ("module",)
    unit = "seconds"

    def track_import(self, module):
        return best_of(lambda: processes.importing(module))


class WarmCache:
    params = ("textbook", "search", "trivial_njit")  # trivial_njit is the floor
    param_names = ("program",)
    unit = "seconds"

    def setup(self, program):
        require("numbaknn.knn")
        processes.on_warm_cache(program)

    def track_process(self, program):
        return best_of(lambda: processes.on_warm_cache(program))


class ColdCache:
    params = ("textbook", "search", "search_from_njit")
    param_names = ("program",)
    unit = "seconds"

    def setup(self, program):
        require("numbaknn.knn")

    def track_process(self, program):
        return processes.on_cold_cache(program).seconds
