"""Distance matrices."""

from .harness import jitted
from .harness.availability import require
from .harness.data import DTYPES, METRICS, gaussian, random_bytes
from .harness.timed import Timed, call_of


class Width(Timed):
    params = (2, 16, 128, 784, 3072)
    param_names = ("width",)

    def prepare(self, width):
        return call_of("compute_distances", *gaussian(500, 5000, width).rows)


class Dtype(Timed):
    params = DTYPES
    param_names = ("dtype",)

    def prepare(self, dtype):
        return call_of("compute_distances", *random_bytes(500, 5000, 256).astype(dtype).rows)


class Metric(Timed):
    params = METRICS
    param_names = ("metric",)

    def prepare(self, metric):
        data = gaussian(200, 2000, 64)
        return call_of("compute_distances", *data.rows, **jitted.metric_keywords(metric))


class Textbook(Timed):
    params = ("two_loop", "one_loop", "no_loop")
    param_names = ("kernel",)

    def prepare(self, kernel):
        return call_of(f"compute_distances_{kernel}", *gaussian(500, 5000, 128).rows)


class AgainstItself(Timed):
    def prepare(self):
        return call_of("compute_distances", gaussian(1, 3000, 256).train)


class Blocks(Timed):
    def prepare(self):
        blocks, data = require("numbaknn.distance_blocks"), gaussian(2000, 10_000, 128)
        return lambda: sum(1 for _ in blocks(*data.rows, memory="16MB"))
