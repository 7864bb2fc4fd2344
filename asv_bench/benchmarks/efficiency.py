"""Ratios: to the best peer, to one thread, and to what the CPU can do.

Each is a share of time, so that lower is better: asv takes any rise for a regression.
"""

from .harness import contests, peak
from .harness.availability import Unavailable
from .harness.data import gaussian
from .harness.measurement import measure
from .harness.stopwatch import best_of, race
from .harness.timed import call_of


class BestPeer:
    """Cases of the peer comparison: 0.25 is four times as fast as the best peer."""

    params = (
        "knn/w128",
        "real/sentences",
        "real/hidden_states",
        "fashion/uint8",
        "search/k100",
        "metric/manhattan",
        "hard/clusters",
        "index/q1",
        "narrow/w3",
        "matrix/w128",
        "matrix/w3072",
        "latency/knn",
    )
    param_names = ("case",)
    unit = "our time / best peer's"

    def setup(self, name):
        (self.result,) = measure([name])  # here, because only setup may skip
        if self.result.fault:
            raise RuntimeError(self.result.fault)
        if not self.result.rivals:
            raise Unavailable(self.result.skipped or "needs a peer")

    def track_time_ratio(self, name):
        return 1 / self.result.speedup


class TwoThreads:
    """0.5 is perfect scaling."""

    params = (1, 1000)
    param_names = ("queries",)
    unit = "time on two threads / on one"

    def setup(self, num_queries):
        self.contest = contests.two_threads(
            contests.search(gaussian(num_queries, 300_000, 128), {})
        )
        self.contest.ours()

    def track_time_ratio(self, num_queries):
        two, rivals = race(self.contest.ours, self.contest.rivals)
        return two / rivals["one thread"]


class CpuPeak:
    """The reciprocal of the share of the CPU's measured float32 peak.

    The work is counted as one multiply-add a column for each pair of rows. A search gets below 1
    by working in 8 bits.
    """

    params = (["compute_distances", "knn"], [128, 1024])
    param_names = ("function", "width")
    unit = "our time / time at float32 peak"

    def setup(self, name, width):
        queries, train = gaussian(2000, 20_000, width).rows
        self.multiply_adds = len(queries) * train.size
        self.call = call_of(name, queries, train, *([10] if name == "knn" else []))
        self.call()

    def track_time_ratio(self, name, width):
        return best_of(self.call) * peak.multiply_adds_per_second() / self.multiply_adds
