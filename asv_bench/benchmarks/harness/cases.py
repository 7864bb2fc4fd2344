"""The table of cases in the peer comparison, with the speed that each should reach."""

from fnmatch import fnmatchcase

import llvmlite.binding
import numpy as np

from . import (
    batch_cases,
    bits_cases,
    contests,
    data,
    estimator_cases,
    index_cases,
    metric_cases,
    pairs_cases,
    peers,
    real_data,
    sparse_cases,
)
from .contests import BRUTE_FORCE, classifier, index_search, matrix, search
from .data import gaussian, uniform
from .peers import FAISS, INTELEX, SKLEARN, TREES
from .real_data import embeddings, fashion_mnist, uci_table
from .targets import Target, case


def plain():
    return gaussian(2048, 100_000, 128)


def small():
    return gaussian(1000, 30_000, 64)


def tiny():
    return gaussian(10, 100, 8)


def million(num_queries):
    return gaussian(num_queries, 1_000_000, 128)


def sentences(size):
    whole = real_data.sentence_embeddings()
    return whole._replace(train=whole.train[:size])


def sweep(name, work, make_data, rivals=BRUTE_FORCE, k=10, metric="euclidean"):
    """An untuned shape, on which we should at least match the best peer."""
    return case(f"sweep/{name}", work, 1, lambda: search(make_data(), rivals, k, metric))


ALL_BRUTE = BRUTE_FORCE | peers.FAISS_BLAS | SKLEARN | peers.NUMPY
LOW_WIDTH = TREES | peers.INTELEX_TREE | BRUTE_FORCE
OTHER_MATRIX = peers.SKLEARN_MATRIX | peers.SCIPY_MATRIX
# Only AMD's CPUs have adders that stand idle during a product.
WIDE_MATRIX = 1.5 if llvmlite.binding.get_host_cpu_name().startswith("znver") else 1.3

# fmt: off
CASES = [
    case("knn/w32", "Gaussian", 4.5, lambda: search(gaussian(4096, 100_000, 32))),
    case("knn/w128", "Gaussian", 4.5, lambda: search(plain())),
    case("knn/w768", "Gaussian", 4.5, lambda: search(gaussian(2048, 50_000, 768))),
    case("knn/w1024", "Gaussian", 4.5, lambda: search(gaussian(2048, 30_000, 1024))),

    case("real/sentences", "Sentence embeddings, cosine", 10,
         lambda: search(real_data.sentence_embeddings(), FAISS, 10, "cosine")),
    case("real/graph", "Their graph, k = 15", 16,
         lambda: contests.graph(sentences(60_000), 15, "cosine")),
    case("real/hidden_states", "GPT-2 hidden states", 5, lambda: search(real_data.hidden_states())),
    case("real/tokens", "MiniLM token embeddings", 3, lambda: search(embeddings())),

    case("fashion/uint8", "Fashion-MNIST, uint8", 12, lambda: search(fashion_mnist())),
    case("fashion/float32", "Fashion-MNIST, float32", 18,
         lambda: search(fashion_mnist().astype(np.float32))),

    case("wide/w1536", "Gaussian", 3, lambda: search(gaussian(500, 20_000, 1536))),
    case("wide/w3072", "Gaussian", 3, lambda: search(gaussian(500, 20_000, 3072))),
    case("wide/k100", "Gaussian, k = 100", 2, lambda: search(gaussian(500, 10_000, 4096), k=100)),
    case("wide/w12000", "Gaussian", 2, lambda: search(gaussian(500, 5000, 12_000))),

    case("kmeans/rows17", "Few rows, k = 1", 2,
         lambda: search(gaussian(100_000, 17, 50), ALL_BRUTE, 1)),
    case("kmeans/rows256", "Few rows, k = 1", 2,
         lambda: search(gaussian(100_000, 256, 32), ALL_BRUTE, 1)),

    case("search/k1", "k = 1", 4, lambda: search(plain(), k=1)),
    case("search/k100", "k = 100", 3, lambda: search(plain(), k=100)),
    case("search/k1000", "k = 1,000", 1.5, lambda: search(plain(), k=1000)),
    case("search/float64", "float64", 6,
         lambda: search(plain().astype(np.float64), INTELEX | SKLEARN)),
    case("search/graph", "kNN graph", 5, lambda: contests.graph(gaussian(1, 60_000, 128))),
    case("search/radius", "Radius search", 4, lambda: contests.radius_search(plain())),
    case("search/mask", "Mask that excludes a fifth", 1 / 1.2, lambda: contests.masked(plain())),
    case("search/groups", "Groups that exclude a fifth", 1 / 1.2,
         lambda: contests.grouped(plain())),
    case("search/unstructured", "Nothing to project", 1 / 1.05,
         lambda: contests.against_no_projection(gaussian(2048, 50_000, 768))),

    case("metric/cosine", "Cosine, MiniLM", 4, lambda: search(embeddings(), FAISS, 10, "cosine")),
    case("metric/inner_product", "Inner product, MiniLM", 4,
         lambda: search(embeddings(), FAISS, 10, "inner_product")),
    case("metric/manhattan", "Manhattan", 4,
         lambda: search(gaussian(1000, 20_000, 128), BRUTE_FORCE | SKLEARN, 10, "manhattan")),
    case("metric/chebyshev", "Chebyshev", 2,
         lambda: search(gaussian(1000, 10_000, 128), FAISS | SKLEARN, 10, "chebyshev")),

    case("hard/scales", "Columns 1e6 apart in scale", 1,
         lambda: search(data.uneven_columns(2048, 50_000, 128), SKLEARN)),
    case("hard/clusters", "Far, tight clusters", 1,
         lambda: search(data.far_clusters(2048, 50_000, 128), SKLEARN)),
    case("hard/equal", "Half the rows equal", 1,
         lambda: search(data.half_equal(2048, 50_000, 128), SKLEARN)),

    case("index/q1", "One query on an Index", 5, lambda: index_search(million(1))),
    case("index/q16", "16 queries on an Index", 5, lambda: index_search(million(16))),

    case("threads/index", "Two threads, one query on an Index", 1.8,
         lambda: contests.two_threads(index_search(million(1), {}))),
    case("threads/one", "Two threads, one query", 1.8,
         lambda: contests.two_threads(search(million(1), {}))),
    case("threads/many", "Two threads, many queries", 1.8,
         lambda: contests.two_threads(search(plain(), {}))),

    case("narrow/w2", "Uniform", 2, lambda: search(uniform(200_000, 1_000_000, 2), TREES)),
    case("narrow/w3", "Uniform", 2, lambda: search(uniform(200_000, 1_000_000, 3), TREES)),
    case("narrow/cities", "World cities", 2, lambda: search(real_data.cities(), TREES)),
    case("narrow/globe", "World cities on the sphere", 2,
         lambda: search(real_data.cities_on_globe(), TREES)),
    case("narrow/w4", "Gaussian", 2, lambda: search(gaussian(10_000, 100_000, 4), LOW_WIDTH)),
    case("narrow/w8", "Gaussian", 2, lambda: search(gaussian(10_000, 100_000, 8), LOW_WIDTH)),
    case("narrow/w16", "Gaussian", 2, lambda: search(gaussian(4000, 50_000, 16), LOW_WIDTH)),
    case("narrow/w32", "Gaussian", 2, lambda: search(gaussian(2000, 20_000, 32), LOW_WIDTH)),
    case("narrow/wine", "UCI wine", 2, lambda: search(uci_table("wine"), LOW_WIDTH)),
    case("narrow/cancer", "UCI breast cancer", 2,
         lambda: search(uci_table("breast_cancer"), LOW_WIDTH)),

    case("growth/2M", "Graph of uniform points", 1 / 1.4,
         lambda: contests.growth(uniform(1, 2_000_000, 2))),
    case("growth/20M", "Graph of uniform points", 1 / 1.4,
         lambda: contests.growth(uniform(1, 20_000_000, 2))),

    case("matrix/w16", "Euclidean matrix", 2.5, lambda: matrix(gaussian(2000, 10_000, 16))),
    case("matrix/w128", "Euclidean matrix", 2.5, lambda: matrix(gaussian(2000, 10_000, 128))),
    case("matrix/w784", "Euclidean matrix", WIDE_MATRIX,
         lambda: matrix(gaussian(2000, 10_000, 784))),
    case("matrix/w3072", "Euclidean matrix", WIDE_MATRIX,
         lambda: matrix(gaussian(500, 5000, 3072))),
    case("matrix/uint8", "Matrix of uint8 rows", 3,
         lambda: matrix(data.random_bytes(500, 5000, 3072))),
    case("matrix/cosine", "Cosine matrix", 2,
         lambda: matrix(gaussian(2000, 10_000, 128), OTHER_MATRIX, "cosine")),
    case("matrix/manhattan", "Manhattan matrix", 4,
         lambda: matrix(gaussian(1000, 5000, 128), OTHER_MATRIX, "manhattan")),

    case("learn/sklearn", "KNeighborsClassifier, Fashion-MNIST", 30,
         lambda: classifier(fashion_mnist(), peers.SKLEARN_CLASSIFIER)),
    case("learn/intelex", "KNeighborsClassifier, Fashion-MNIST", 10,
         lambda: classifier(fashion_mnist(), peers.INTELEX_CLASSIFIER)),
    case("learn/iris", "KNeighborsClassifier, iris", 1,
         lambda: classifier(uci_table("iris"), peers.SKLEARN_CLASSIFIER)),
    case("learn/choose_k", "10 values of k, 5 folds, uint8", 50,
         lambda: contests.cross_validation(data.labelled(data.random_bytes(1, 5000, 3072), 10))),
    case("learn/voting", "classify, 1,000 classes, k = 200", 1 / 1.1,
         lambda: contests.voting(data.labelled(plain(), 1000), 200)),

    case("latency/knn", "Tiny search", Target(1, 10e-6), lambda: search(tiny(), FAISS)),
    case("latency/matrix", "Tiny matrix", Target(1, 10e-6),
         lambda: matrix(tiny(), peers.SCIPY_MATRIX)),
    case("latency/njit", "Search from @njit", 1 / 1.1, lambda: contests.from_njit(plain())),
    case("start/import", "import numbaknn", 1 / 1.3, contests.importing),
    case("start/warm", "New process, warm cache, less the search", 1 / 1.5, contests.warm_start),

    case("cold/textbook", "First call, no shipped kernels, textbook example", Target(seconds=3),
         lambda: contests.cold_start("textbook")),
    case("cold/search", "First call, no shipped kernels, large search", Target(seconds=6),
         lambda: contests.cold_start("search")),
    case("cold/njit", "The same from @njit", Target(),
         lambda: contests.cold_start("search_from_njit")),

    sweep("w1", "One column", lambda: gaussian(10_000, 100_000, 1), TREES),
    sweep("w11", "Odd width", lambda: gaussian(1000, 30_000, 11), TREES | BRUTE_FORCE),
    sweep("w67", "Odd width", lambda: gaussian(1000, 30_000, 67)),
    sweep("w1537", "Odd width", lambda: gaussian(333, 7001, 1537)),
    sweep("one_query", "One query, no Index", lambda: gaussian(1, 200_000, 96), ALL_BRUTE),
    sweep("few_queries", "Few queries, no Index", lambda: gaussian(13, 100_000, 200), ALL_BRUTE),
    sweep("some_queries", "Few queries, no Index", lambda: gaussian(60, 100_000, 200), ALL_BRUTE),
    sweep("ties", "One-hot rows that mostly tie", lambda: data.one_hot(500, 20_000, 256)),
    sweep("midsize", "Few rows on both sides", lambda: gaussian(200, 1000, 40), ALL_BRUTE),
    sweep("small_table", "Two queries, small table", lambda: gaussian(2, 534, 174), FAISS, 1),
    sweep("few_points", "A few thousand points", lambda: gaussian(1663, 3380, 3), LOW_WIDTH, 1),
    sweep("tied_points", "Points that mostly tie", lambda: data.counts(34_000, 2000, 3), TREES, 1),
    sweep("off_centre", "Inner product, large offset", lambda: data.off_centre(800, 23_000, 51),
          FAISS, 100, "inner_product"),
    sweep("k_near_n", "k = 990", lambda: gaussian(1000, 1000, 64), ALL_BRUTE, 990),
    sweep("sorted", "Sorted by a column", lambda: data.sorted_by_column(1000, 30_000, 24)),
    sweep("farthest_first", "Farthest rows first", lambda: data.farthest_first(1000, 30_000, 64)),
    sweep("clustered", "Clustered", lambda: data.clusters(1000, 30_000, 64)),
    sweep("duplicated", "Each row 20 times", lambda: data.duplicated(1000, 30_000, 64)),
    sweep("float16", "float16", lambda: small().astype(np.float16)),
    sweep("strided", "Strided", lambda: small().transformed(data.strided)),
    sweep("fortran", "Fortran order", lambda: small().transformed(np.asfortranarray)),
    sweep("mapped", "Memory-mapped", lambda: small().transformed(data.memory_mapped)),

    case("avx2/w128", "Both sides limited to AVX2", 1.5, lambda: search(plain())),
]
# fmt: on
CASES += bits_cases.CASES
CASES += sparse_cases.CASES
CASES += index_cases.CASES
CASES += estimator_cases.CASES
CASES += metric_cases.CASES
CASES += pairs_cases.CASES
CASES += batch_cases.CASES

BY_NAME = {case.name: case for case in CASES}
GEOMETRIC_MEAN_TARGETS = {"knn": 5.5}


def group_of(name):
    return name.partition("/")[0]


def is_avx2_only(name):
    return group_of(name) == "avx2"


def matching(pattern):
    """The names that match a case's name, a group or a glob."""
    return [name for name in BY_NAME if fnmatchcase(name, pattern) or group_of(name) == pattern]
