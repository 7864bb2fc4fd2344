"""One large search. Prints the seconds that were not start-up."""

import time

import numpy as np

import numbaknn as nk


def search_twice(knn):
    start = time.perf_counter()
    rows = np.random.default_rng(0).standard_normal((52_000, 128), np.float32)
    data_seconds = time.perf_counter() - start

    knn(rows[:2000], rows[2000:], 10)
    start = time.perf_counter()
    knn(rows[:2000], rows[2000:], 10)  # shows how much of the first call was the search itself
    print(data_seconds + 2 * (time.perf_counter() - start))


if __name__ == "__main__":
    search_twice(nk.knn)
