"""Mean-shift clustering, written as a jitted loop around numbaknn's exact search.

Each point moves to the mean of its k nearest rows, again and again. Every query depends on the
answer to the last one, which is the kind of search that cannot be handed over as one batch.
"""

import numpy as np
from numba import njit, prange

import numbaknn as nk


@njit
def climb(index, X, point, k):
    """Move `point` to a peak of density. The loop allocates nothing."""
    distances, indices, scratch = np.empty(k), np.empty(k, np.int64), index.scratch(k)
    for _ in range(20):
        index.knn_into(point, distances, indices, scratch)
        for column in range(len(point)):
            total = 0.0
            for row in indices:
                total += X[row, column]
            point[column] = total / k


@njit(parallel=True)
def mean_shift(X, k):
    """The peak above each row of X."""
    index = nk.Index(X)  # Built once, on all threads. Bad values in X are refused here.
    peaks = X.copy()
    for row in prange(len(X)):
        climb(index, X, peaks[row], k)  # Inside prange, each search keeps to its own thread.
    return peaks


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    centres = rng.normal(scale=10, size=(3, 16))
    X = np.repeat(centres, 500, axis=0) + rng.normal(size=(1500, 16))

    for name, points in ("before", X), ("after", mean_shift(X, k=100)):
        gap = nk.knn(points, centres, 1).distances.mean()
        print(f"Mean distance to the true centre {name}: {gap:.2f}")
