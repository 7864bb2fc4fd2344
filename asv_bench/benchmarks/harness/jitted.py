"""A user's own Numba code that calls numbaknn. It compiles on its first call."""

import numba

import numbaknn as nk


@numba.njit
def knn(queries, train, k):
    return nk.knn(queries, train, k)
