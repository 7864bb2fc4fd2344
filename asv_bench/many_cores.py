"""Estimate, on one core, how searches would scale to 16 and 64. These are not measurements."""

from contextlib import suppress
from functools import partial

import numbaknn

from .benchmarks.harness.availability import Unavailable
from .benchmarks.harness.data import gaussian, uniform
from .benchmarks.harness.real_data import fashion_mnist, sentence_embeddings
from .benchmarks.harness.scaling import estimate

SEARCHES = {
    "search, 10,000 x 200,000 x 128": lambda: partial(
        numbaknn.knn, *gaussian(10_000, 200_000, 128).rows, 10
    ),
    "graph, 60,000 x 128": lambda: partial(numbaknn.knn_graph, gaussian(1, 60_000, 128).train, 10),
    "graph, 1,000,000 x 3": lambda: partial(numbaknn.knn_graph, uniform(1, 10**6, 3).train, 10),
    "images": lambda: partial(numbaknn.knn, *fashion_mnist().rows, 10),
    "sentences": lambda: partial(numbaknn.knn, *sentence_embeddings().rows, 10, "cosine"),
}

if __name__ == "__main__":
    for name, build in SEARCHES.items():
        with suppress(Unavailable):
            search = build()
            for cores in 16, 64:
                serial, speedup = estimate(search, cores)
                print(f"{name}: estimated {speedup:.1f}x on {cores} cores, {serial:.2%} serial")
