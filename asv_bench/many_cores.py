"""Estimate, on one core, how searches would scale to 16 and 64. These are not measurements."""

from functools import partial

import numbaknn

from .benchmarks.harness.data import gaussian, uniform
from .benchmarks.harness.scaling import estimate

SEARCHES = {
    "search, 10,000 x 200,000 x 128": lambda: partial(
        numbaknn.knn, *gaussian(10_000, 200_000, 128).rows, 10
    ),
    "graph, 60,000 x 128": lambda: partial(numbaknn.knn_graph, gaussian(1, 60_000, 128).train, 10),
    "graph, 1,000,000 x 3": lambda: partial(numbaknn.knn_graph, uniform(1, 10**6, 3).train, 10),
}

if __name__ == "__main__":
    for name, build in SEARCHES.items():
        search = build()
        for cores in 16, 64:
            serial_share, speedup = estimate(search, cores)
            print(f"{name}: estimated {speedup:.1f}x on {cores} cores, {serial_share:.2%} serial")
