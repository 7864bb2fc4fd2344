"""Working memory: the most that a call holds beyond its inputs and its result.

asv's own `peakmem_` would mostly measure LLVM; tracemalloc sees NumPy's and Numba's arrays.
"""

import tracemalloc

from .harness import data
from .harness.timed import call_of

CALLS = {
    "matrix": lambda: call_of("compute_distances", *data.gaussian(1000, 20_000, 512).rows),
    "search": lambda: call_of("knn", *data.gaussian(2000, 500_000, 128).rows, 10),
    "k = 1000": lambda: call_of("knn", *data.gaussian(2000, 50_000, 128).rows, 1000),
    "width 3": lambda: call_of("knn", *data.uniform(100_000, 1_000_000, 3).rows, 10),
    "equal rows": lambda: call_of("knn", *data.half_equal(1000, 50_000, 128).rows, 10),
}


class WorkingMemory:
    params = tuple(CALLS)
    param_names = ("work",)
    unit = "bytes"

    def setup(self, work):
        self.call = CALLS[work]()
        self.call()  # compiles

    def track_peak(self, work):
        tracemalloc.start()
        try:
            _answer = self.call()
            with_answer, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        return peak - with_answer
