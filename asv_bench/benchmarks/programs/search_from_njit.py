"""The same search, called from a user's own compiled function."""

import numba
from search import search_twice

import numbaknn as nk

search_twice(numba.njit(lambda queries, train, k: nk.knn(queries, train, k)))
