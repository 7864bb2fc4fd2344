"""Search from Python."""

import numpy as np

from .harness import contests, data, jitted, real_data
from .harness.data import DTYPES, METRICS, gaussian
from .harness.timed import Timed, call_of

LAYOUTS = {"fortran": np.asfortranarray, "strided": data.strided, "mapped": data.memory_mapped}


class Width(Timed):
    params = (2, 3, 8, 16, 32, 128, 768, 3072)
    param_names = ("width",)

    def prepare(self, width):
        return call_of("knn", *gaussian(2000, 20_000, width).rows, 10)


class K(Timed):
    params = (1, 10, 100, 1000)
    param_names = ("k",)

    def prepare(self, k):
        return call_of("knn", *gaussian(1000, 50_000, 128).rows, k)


class Size(Timed):
    params = ([(1, 500_000), (1000, 10_000), (100_000, 100), (5000, 500_000)],)
    param_names = ("queries, rows",)

    def prepare(self, size):
        return call_of("knn", *gaussian(*size, 64).rows, 10)


class Dtype(Timed):
    params = DTYPES
    param_names = ("dtype",)

    def prepare(self, dtype):
        return call_of("knn", *data.random_bytes(1000, 50_000, 128).astype(dtype).rows, 10)


class Metric(Timed):
    params = METRICS
    param_names = ("metric",)

    def prepare(self, metric):
        rows = gaussian(200, 10_000, 64).rows
        return call_of("knn", *rows, 10, **jitted.metric_keywords(metric))


class Layout(Timed):
    params = tuple(LAYOUTS)
    param_names = ("layout",)

    def prepare(self, layout):
        arranged = gaussian(1000, 50_000, 128).transformed(LAYOUTS[layout])
        return call_of("knn", *arranged.rows, 10)


class HardData(Timed):
    params = ("uneven_columns", "far_clusters", "half_equal", "duplicated", "farthest_first")
    param_names = ("rows",)

    def prepare(self, kind):
        return call_of("knn", *getattr(data, kind)(1000, 20_000, 128).rows, 10)


class RealData(Timed):
    params = ("fashion_mnist", "embeddings", "sentence_embeddings", "hidden_states", "cities")
    param_names = ("data set",)

    def prepare(self, name):
        return call_of("knn", *getattr(real_data, name)().rows, 10)


class Filter(Timed):
    params = ("masked", "grouped")
    param_names = ("filter",)

    def prepare(self, kind):
        return getattr(contests, kind)(gaussian(1000, 50_000, 128)).ours


class Graph(Timed):
    params = (3, 128)
    param_names = ("width",)

    def prepare(self, width):
        return call_of("knn_graph", gaussian(1, 20_000, width).train, 10)


class Radius(Timed):
    params = ([3, 128], [10, 500])
    param_names = ("width", "neighbours")

    def prepare(self, width, num_neighbors):
        points = gaussian(1000, 50_000, width)
        radius = contests.radius_holding(points, num_neighbors)
        return call_of("radius_neighbors", *points.rows, radius)


class IndexBuild(Timed):
    params = (3, 128)
    param_names = ("width",)

    def prepare(self, width):
        return call_of("Index", gaussian(1, 200_000, width).train)


class IndexQuery(Timed):
    params = ([3, 128], [1, 16, 1000])
    param_names = ("width", "queries")

    def prepare(self, width, num_queries):
        return contests.index_search(gaussian(num_queries, 200_000, width), {}).ours


class IndexRadius(Timed):
    params = (3, 128)
    param_names = ("width",)

    def prepare(self, width):
        points = gaussian(100, 200_000, width)
        index, radius = call_of("Index", points.train)(), contests.radius_holding(points, 10)
        return lambda: index.radius_neighbors(points.queries, radius)
