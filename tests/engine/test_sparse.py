"""Sparse rows give the bits of their dense form, in a time that follows their nonzeros."""

import naive
import numba
import numpy as np
import pytest
import scipy.sparse as sp
from engine.checks import assert_accurate, assert_same, threads
from engine.test_memory import working_memory

import numbaknn as nk
from numbaknn._api.metrics import as_metric
from numbaknn._metrics.table import TABLE
from numbaknn._search.strategies import restricted_to
from numbaknn.neighbors import no_neighbors, refine_knn

SUMMED = "cosine", "inner_product", "euclidean", "sqeuclidean", "manhattan"
WIDE = 2**40


def text(rng, size, width=300, length=6):
    """Counts of words, of which a few are in many rows. Some rows are empty."""
    shares = 1 / np.arange(1, width + 1)
    counts = rng.multinomial(
        rng.poisson(length, size) * (rng.random(size) > 0.02), shares / shares.sum()
    )
    return counts[:, np.random.default_rng(0).permutation(width)].astype(float)


def scattered(rng, size, width=300, length=4):
    return rng.random((size, width)) * (rng.random((size, width)) < length / width)


def near_ties(rng, size):
    """Long rows that differ by less than float32 can tell, beside cancelling terms."""
    base = np.random.default_rng(1).normal(size=(3, 300)) * (np.arange(300) % 3 == 0)
    rows = base[rng.integers(3, size=size)] * rng.choice([1, 1, 1, 0], (size, 1))
    return rows * (1 + 1e-7 * rng.normal(size=rows.shape))


VALUES = {
    "counts": text,
    "weights": lambda rng, size: np.float32(text(rng, size) * rng.random((size, 300))),
    "signed": lambda rng, size: text(rng, size, length=20) * rng.normal(size=(size, 300)),
    "signs": lambda rng, size: np.int8(np.sign(text(rng, size) * rng.normal(size=(size, 300)))),
    "disjoint": lambda rng, size: scattered(rng, size, length=0.5),
    "copies": lambda rng, size: text(np.random.default_rng(1), 9)[rng.integers(9, size=size)],
    "near ties": near_ties,
    "tiny": lambda rng, size: text(rng, size) * 1e-170,
    "huge": lambda rng, size: text(rng, size) * rng.normal(size=(size, 300)) * 1e160,
    "all scales": lambda rng, size: (
        text(rng, size) * rng.normal(size=(size, 300)) * 10.0 ** rng.integers(-30, 30, (size, 300))
    ),
    "rows of all scales": lambda rng, size: (
        text(rng, size) * rng.normal(size=(size, 300)) * 10.0 ** rng.integers(-20, 20, (size, 1))
    ),
}


def sample(values, queries=24, rows=600):
    rng = np.random.default_rng(2)
    X, X_train = VALUES[values](rng, queries), VALUES[values](rng, rows)
    X[0], X[1] = 0, X_train[5]
    return X, X_train


def widened(rows):
    """The same values in the same lanes, among very many columns of zeros."""
    matrix = sp.csr_array(rows)
    columns = matrix.indices.astype(np.int64)
    indices = columns // 16 * 2**32 + columns % 16
    return sp.csr_array((matrix.data, indices, matrix.indptr), (len(rows), WIDE))


@pytest.mark.parametrize("metric", SUMMED)
@pytest.mark.parametrize("values", VALUES)
def test_searches_match_the_oracle(values, metric):
    X, X_train = sample(values)
    matrix = naive.distances(X, X_train, metric)
    for k in 1, 10, 200:
        expected = naive.first(matrix, naive.ranked(matrix), k)
        for strategy, stored in (
            ("inverted", sp.csr_array),
            ("inverted", widened),
            ("merge", sp.csr_array),
            ("merge", widened),
        ):
            with restricted_to(strategy), nk.search_report() as report:
                assert_same(nk.knn(stored(X), stored(X_train), k, metric), expected, strategy)
            assert report.served == {strategy: len(X)}
    radius = np.sort(matrix[2])[20]
    expected = naive.radius_neighbors(X, X_train, radius, metric)
    for strategy, stored in ("inverted", widened), ("merge", sp.csr_array):
        with restricted_to(strategy):
            assert_same(nk.radius_neighbors(stored(X), stored(X_train), radius, metric), expected)


@pytest.mark.parametrize("metric", SUMMED)
@pytest.mark.parametrize("values", VALUES)
def test_matrices_are_accurate(values, metric):
    X, X_train = sample(values, 40, 70)
    matrix = nk.compute_distances(widened(X), widened(X_train), metric)
    assert_accurate(matrix, X, X_train, metric)
    assert_same(nk.compute_distances(widened(X_train), widened(X), metric).T, matrix)
    for left, right in (X, sp.csr_array(X_train)), (sp.csr_array(X), X_train):
        assert_accurate(nk.compute_distances(left, right, metric), X, X_train, metric)


@pytest.mark.parametrize("metric", SUMMED)
def test_cells_do_not_depend_on_the_other_queries_in_a_table(metric):
    """Common columns have full lists and rare ones short lists, by the size of the block."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(750, 900)) * (rng.random((750, 900)) < 1 / np.arange(1, 901))
    rows[600:650] = rows[:50] * (1 + np.geomspace(1e-9, 1, 50)[:, None])
    X, X_train = sp.csr_array(rows[:600]), sp.csr_array(rows[600:])
    matrix = nk.compute_distances(X, X_train, metric)
    assert_accurate(matrix[::9], rows[:600:9], rows[600:], metric)
    assert_same(nk.compute_distances(X, X_train, metric, memory="100kB"), matrix)
    assert_same(nk.compute_distances(X[:1], X_train, metric), matrix[:1])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_wide_dense_queries_are_summed_against_sparse_rows(metric):
    rng = np.random.default_rng(0)
    X, rows = rng.normal(size=(5, 9000)), rng.random((60, 9000)) * (rng.random((60, 9000)) < 0.01)
    matrix = nk.compute_distances(X, sp.csr_array(rows), metric)
    assert_accurate(matrix, X, rows, metric)
    assert (matrix != naive.distances(X, rows, metric)).any()  # So the sums were trusted.


@pytest.mark.parametrize("metric", ["sqeuclidean", "cosine"])
def test_a_shared_sum_that_loses_every_small_term(metric):
    """Each is just under half a unit in the last place of the first."""
    x = np.r_[1, np.full(4000, 0.999 * 2**-26.5)]
    X, X_train = np.r_[x, 0][None], np.zeros((400, 4002))  # Empty rows keep the table sparse.
    X_train[:40] = np.c_[[x] * 40, np.geomspace(0.3, 3, 40)]
    assert_accurate(nk.compute_distances(X, sp.csr_array(X_train), metric), X, X_train, metric)


@pytest.mark.parametrize("metric", SUMMED)
def test_many_blocks_and_chunks_with_filters(metric):
    rng = np.random.default_rng(3)
    X_train = text(rng, 9000, 120, 3) * rng.choice([1, 1, 2, -1], (9000, 120))
    X, mask = text(rng, 12, 120, 3), rng.random(9000) < 0.7
    filters = {"mask": mask, "groups": np.arange(12) % 3, "train_groups": np.arange(9000) % 3}
    expected = naive.knn(X, X_train, 7, metric, **filters)
    for memory, count in (None, 2), ("600kB", 1):
        with threads(count), nk.search_report() as report:
            found = nk.knn(X, sp.csr_array(X_train), 7, metric, memory=memory, **filters)
        assert_same(found, expected)
        assert report.served == {"inverted": 12}
    best = no_neighbors(12, 7)
    for first in 6000, 0, 3000:
        refine_knn(best, widened(X), widened(X_train[first : first + 3000]), first, metric)
    assert_same(best, naive.knn(X, X_train, 7, metric))


NAMES = [row.name for row in TABLE if row.traits.sparse_lanes]


@pytest.mark.parametrize(
    ("metric", "p"), [*((name, 2) for name in NAMES), ("minkowski", 3), ("minkowski", 1.5)]
)
def test_every_metric_that_ignores_shared_zeros(metric, p):
    X, X_train = (abs(rows) for rows in sample("signed", 10, 80))
    assert as_metric(metric, p).traits.sparse_lanes
    with restricted_to("scan"):
        expected = nk.knn(X, X_train, 80, metric, p=p)
    assert_same(nk.knn(widened(X), widened(X_train), 80, metric, p=p), expected)
    matrix = nk.compute_distances(widened(X), widened(X_train), metric, p=p)
    np.testing.assert_allclose(np.take_along_axis(matrix, expected[1], 1), expected[0], 1e-12)


@pytest.mark.parametrize("metric", ["jaccard", "dice", "sokalsneath"])
@pytest.mark.parametrize("values", ["signed", "counts", "disjoint", "copies"])
def test_sets_are_searched_by_their_angles(values, metric):
    X, X_train = sample(values, 20, 3000)
    with restricted_to("scan"):
        expected = nk.knn(X, X_train, 10, metric)
        radius = expected[0][2, 5]
        within = nk.radius_neighbors(X, X_train, radius, metric)
    with nk.search_report() as report:
        assert_same(nk.knn(widened(X), widened(X_train), 10, metric), expected)
    assert report.served == {"inverted": 20}
    assert report.rechecked < 20 * 300
    assert_same(nk.radius_neighbors(widened(X), widened(X_train), radius, metric), within)
    with restricted_to("merge"):
        assert_same(nk.knn(sp.csr_array(X), sp.csr_array(X_train), 10, metric), expected)
        assert_same(
            nk.radius_neighbors(sp.csr_array(X), sp.csr_array(X_train), radius, metric), within
        )


def test_metrics_that_count_columns_keep_the_dense_form():
    X, X_train = sample("signed", 10, 80)
    for metric in "correlation", "hamming", nk.Metric("euclidean", w=np.arange(300.0)):
        found = nk.knn(sp.csr_array(X), sp.csr_array(X_train), 5, metric)
        assert_same(found, nk.knn(X, X_train, 5, metric))


def test_long_rows_in_one_lane_and_dense_queries():
    rng = np.random.default_rng(4)
    X, X_train = scattered(rng, 3, 20_000, 700), scattered(rng, 20, 20_000, 300)
    X[0, ::16], X_train[3, ::16], X[1] = rng.random(1250), rng.random(1250), rng.random(20_000)
    for queries in np.asfortranarray(X), sp.csr_array(X):
        assert_same(nk.knn(queries, sp.csr_array(X_train), 4), naive.knn(X, X_train, 4))
    bits = nk.PackedBits(np.packbits(X > 0, axis=1))
    assert_same(nk.knn(bits, sp.csr_array(X_train), 4), naive.knn(X > 0, X_train, 4))


@pytest.mark.parametrize(
    ("values", "metric"),
    [
        *(("weights", metric) for metric in SUMMED),
        *(("copies", metric) for metric in SUMMED),
        ("signed", "cosine"),
        ("disjoint", "cosine"),
        ("disjoint", "inner_product"),
    ],
)
def test_few_rows_get_the_reference_distance(values, metric):
    X, X_train = sample(values, 30, 5000)
    with nk.search_report() as report:
        nk.knn(widened(X), widened(X_train), 10, metric)
    assert report.served == {"inverted": 30}
    assert report.rechecked < 30 * 40


@pytest.mark.parametrize(
    ("values", "metric"), [*(("weights", metric) for metric in SUMMED), ("disjoint", "cosine")]
)
def test_one_query_builds_no_index_and_measures_few_rows(values, metric):
    X, X_train = sample(values, 3, 5000)
    X[2, 7] = 1
    with nk.search_report() as report:
        found = nk.knn(sp.csr_array(X[2:]), sp.csr_array(X_train), 5, metric)
    assert_same(found, naive.knn(X[2:], X_train, 5, metric))
    assert report.served == {"merge": 1}
    assert report.rechecked < 500


def test_many_pairs_of_sparse_rows():
    X, Y = sample("signed", 1500, 1500)
    with threads(2):
        assert_same(nk.paired_distances(widened(X), widened(Y)), nk.paired_distances(X, Y))


@pytest.mark.parametrize("metric", SUMMED)
def test_terms_that_a_float32_sum_would_lose(metric):
    """Each small term is below half the last bit of the first, so only the bound keeps the row."""
    X_train = np.zeros((40, 3000))
    X_train[30] = {"manhattan": 5e-8, "cosine": 1.5e-4}.get(metric, 2.2e-4)
    X_train[[5, 30], 0] = 1
    X_train[5, 1] = 5e-5 if metric == "manhattan" else 0.2 * (metric == "inner_product")
    X = X_train[[30, 30]]
    radius = naive.distances(X, X_train, metric)[0, 30]
    with restricted_to("inverted"):
        found = nk.knn(widened(X), widened(X_train), 1, metric)
        assert nk.radius_counts(widened(X), widened(X_train), radius, metric).tolist() == [1, 1]
    assert_same(found, naive.knn(X, X_train, 1, metric))


def test_threads_build_one_index():
    X, X_train = sample("weights", 10, 8000)
    with threads(2):
        found = nk.knn(sp.csr_array(X), sp.csr_array(X_train), 10, "cosine")
    assert_same(found, naive.knn(X, X_train, 10, "cosine"))


def test_unsorted_rows_of_any_length():
    rng = np.random.default_rng(6)
    indptr = np.cumsum([0, 1, 16, 255, 256, 257, 1500])
    entries = np.float32(rng.normal(size=indptr[-1])), rng.integers(900, size=indptr[-1])
    entries[1][indptr[3] : indptr[4]] = 7
    matrix = sp.csr_array((*entries, indptr), (6, 900))
    assert_same(nk.knn(matrix, matrix, 6), naive.knn(matrix.toarray(), matrix.toarray(), 6))


def test_every_function_takes_very_wide_rows():
    rows, labels = sample("counts", 2, 200)[1], np.arange(200) % 3
    calls = [
        lambda X: nk.knn_graph(X, 4, "cosine", include_self=True),
        lambda X: nk.knn(X[:1], X, 4),
        lambda X: nk.radius_counts(X, X, 2.0),
        lambda X: nk.radius_pairs(X, 2.0, mask=labels > 0),
        lambda X: nk.duplicate_groups(X, 1.0),
        lambda X: nk.classify(X, X, labels, 3),
        lambda X: nk.cross_validate_k(X, labels, [1, 3]),
        lambda X: nk.paired_distances(X[:50], X[50:100], "cosine"),
        lambda X: np.array(nk.distance(X[3], X[4])),
        lambda X: nk.condensed_distances(X, "manhattan"),
        lambda X: np.vstack([block for _, block in nk.distance_blocks(X, X, "manhattan")]),
        lambda X: nk.Index(X, "cosine").knn(X[:9], 4),
        lambda X: nk.Index(X, "cosine").knn(X[9], 4),
        lambda X: nk.Index(X, "jaccard").knn(X[9], 4),
        lambda X: nk.Index(X).radius_neighbors(X[9], 2.0),
    ]
    for call in calls:
        assert_same(call(widened(rows)), call(rows))


def test_memory_is_bounded():
    X = widened(sample("weights", 2, 20_000)[1])
    assert working_memory(lambda: nk.knn(X[:20], X, 1, "cosine", memory="1MB")) < 1e6
    X, X_train = X[:600], X[:2000]
    assert working_memory(lambda: nk.compute_distances(X, X_train, "cosine", memory="1MB")) < 1e6


def repeated_and_unsorted(index_type):
    """float32 sums of many repeats depend on their order."""
    rng = np.random.default_rng(5)
    data = np.float32(rng.normal(size=3000) * rng.choice([0, 1, 1000], 3000))
    indptr = np.r_[0, 0, np.sort(rng.integers(3000, size=28)), 3000]
    matrix = sp.csr_array((data, rng.integers(40, size=3000), indptr), (30, 40))
    matrix.indices, matrix.indptr = matrix.indices.astype(index_type), indptr.astype(index_type)
    return matrix


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_every_format_means_its_dense_form(kind, form, index_type):
    matrix = getattr(sp, f"{form}_{kind}")(repeated_and_unsorted(index_type))
    dense, stored = matrix.toarray(), matrix.nnz
    assert_same(nk.knn(matrix, matrix, 30), naive.knn(dense, dense, 30))
    assert matrix.nnz == stored
    assert_same(matrix.toarray(), dense)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64])
def test_repeats_add_up_in_their_own_type(dtype):
    matrix = sp.csr_array((np.array([200, 100, 1]).astype(dtype), [1, 1, 0], [0, 3]), (1, 2))
    assert_same(nk.knn(matrix, np.eye(2), 2), naive.knn(matrix.toarray(), np.eye(2), 2))


@pytest.mark.parametrize(
    ("form", "part", "values"),
    [
        ("csr", "indices", [0, 1, 3]),
        ("csr", "indices", [0, -1, 2]),
        ("csr", "indices", [0, 1]),
        ("csr", "indptr", [0, 2, 1, 3]),
        ("csr", "indptr", [0, 1, 2, 2**30]),
        ("csr", "indptr", [1, 1, 2, 3]),
        ("csr", "indptr", [0, 1, 3]),
        ("csc", "indices", [0, 2**30, 2]),
        ("csc", "indptr", [0, 2**30, 2, 3]),
        ("bsr", "indices", [0, 1, 2**30]),
        ("coo", "row", [0, 1, 3]),
        ("coo", "col", [0, -5, 2]),
        ("dia", "offsets", [0, 1, 2]),
    ],
)
def test_malformed_matrices_are_refused(form, part, values):
    matrix = sp.eye_array(3, format=form)
    setattr(matrix, part, np.int32(values))
    with pytest.raises(nk.InputError, match=r"^X_train is a malformed sparse matrix"):
        nk.knn(np.eye(3), matrix, 1)


def test_a_slice_stays_within_the_offsets():
    with pytest.raises(nk.InputError, match="malformed"):
        nk.SparseRows([1.0], [0], [0, 1], (5, 2))[1:4]


def test_bad_values_are_named():
    rows = np.eye(40)
    rows[7, 20] = np.nan
    for call in nk.compute_distances, lambda X, X_train: nk.knn(X, X_train, 1):
        with pytest.raises(nk.NonFiniteError, match=f"^X_train .* row 7, column {2**32 + 4}"):
            call(widened(np.eye(40)), widened(rows))
    with pytest.raises(TypeError, match="complex"):
        nk.knn_graph(sp.eye_array(3) * 1j, 1)


def test_from_njit():
    @numba.njit
    def search(X, data, indices, indptr, shape):
        train = nk.SparseRows(data, indices, indptr, shape)
        return nk.knn(X, train, 3, "cosine")

    X, X_train = sample("weights")
    queries, train = widened(X), widened(X_train)
    for start, stop in zip(train.indptr, train.indptr[1:], strict=False):
        for array in train.data, train.indices:
            array[start:stop] = array[start:stop][::-1]
    wrapped = nk.SparseRows(queries.data, queries.indices, queries.indptr, queries.shape)
    arguments = wrapped, train.data, train.indices, train.indptr
    assert_same(search(*arguments, train.shape), naive.knn(X, X_train, 3, "cosine"))
    with pytest.raises(nk.InputError, match="malformed"):
        search(*arguments, (601, WIDE))


@pytest.mark.parametrize("metric", ["cosine", "chebyshev"])
def test_an_index_is_prepared_once(metric):
    X, X_train = sample("weights", 4, 3000)
    index, present = nk.Index(widened(X_train[:2900]), metric), np.arange(3000) % 7 > 0
    index.add(widened(X_train[2900:]))
    index.remove(np.flatnonzero(~present))
    expected = naive.knn(X, X_train, 5, metric, mask=present)
    with nk.search_report() as report:
        assert_same(index.knn(widened(X)[2], 5), (expected[0][2], expected[1][2]))
    assert (report.rechecked < 200) == (metric == "cosine")
    found, scratch = (np.empty(5), np.empty(5, np.int64)), index.scratch(5)
    for query in range(4):
        index.knn_into(widened(X)[query], *found, scratch)
        assert_same(found, (expected[0][query], expected[1][query]))
    with pytest.raises(nk.InputError, match="scratch is too small"):
        index.knn_into(widened(X)[2], *found, scratch[:1000])


def test_an_index_from_njit():
    @numba.njit
    def neighbours_of_one(rows):
        index, found = nk.Index(rows, "cosine"), (np.empty(2), np.empty(2, np.int64))
        index.knn_into(rows[3:4], found[0], found[1], index.scratch(2))
        return found

    X = sp.csr_array(sample("counts")[1])
    found = neighbours_of_one(nk.SparseRows(X.data, X.indices, X.indptr, X.shape))
    assert_same(found, tuple(nk.knn(X[3].toarray(), X.toarray(), 2, "cosine")))
