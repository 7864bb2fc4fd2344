"""The k-d order, the walk and regions: their bounds at the edge, and their work."""

from functools import partial
from unittest import mock

import naive
import numpy as np
import pytest
from engine.checks import assert_same, forced
from engine.test_memory import working_memory
from engine.test_work import reported

import numbaknn as nk
from numbaknn._runtime import launch
from numbaknn._search import radius, regional
from numbaknn._search.tree import order


def uniform(size, width, seed=0):
    return np.random.default_rng(seed).random((size, width))


def assert_like_the_scan(search):
    """The scan's bits are checked against the oracle elsewhere, for every metric."""
    with forced("scan"):
        expected = search()
    with forced("tree"):
        found, report = reported(search)
    assert_same(found, expected)
    return report


def assert_exact_up_to_the_radius(X, X_train, metric, k=3):
    """Each radius is a row's very distance, so that no bound has any room."""
    with forced("scan"):
        radii = nk.knn(X, X_train, k, metric).distances[:, -1]
    assert_like_the_scan(lambda: nk.radius_neighbors(X, X_train, radii, metric))
    return assert_like_the_scan(lambda: nk.knn(X, X_train, k, metric))


@pytest.fixture
def many_threads(monkeypatch):
    """Work is cut up as for eight threads, whatever the machine has."""
    monkeypatch.setattr(launch, "_threads_now", lambda is_short: 8)


@pytest.fixture(params=[1, 16], ids="{} regions".format)
def regions(request, monkeypatch):
    """Even a few rows are cut into regions."""
    monkeypatch.setattr(regional, "_may_need_regions", lambda call: True)
    monkeypatch.setattr(regional, "queries_at_once", lambda call: 250)
    monkeypatch.setattr(regional, "_region_count", lambda call, plan: request.param)


def arranged(kind, size):
    X = uniform(size, 2)
    if kind == "sorted":
        return X[np.argsort(X[:, 0])]
    if kind == "grid":
        return np.stack(np.divmod(np.arange(size), 256), 1) * 0.1
    if kind == "heavy tails":
        return np.tan(np.pi * X)
    if kind == "nested offsets":  # Each cluster is a single point in float32, seen from the last.
        return X + 1e5 ** (np.arange(size)[:, None] % 3)
    return X


@pytest.mark.parametrize("size", [2**16 + 5, 100_003])
@pytest.mark.parametrize("kind", ["plain", "sorted", "grid", "heavy tails", "nested offsets"])
def test_a_query_visits_few_panels_however_the_rows_come(kind, size):
    X = arranged(kind, size)
    with forced("tree"):
        found, report = reported(nk.knn, X[::20], X, 1)
    assert_same(found.indices.ravel(), np.arange(0, size, 20))
    assert report.screened < 3 * order.PANEL * len(found.indices)


@pytest.mark.parametrize("k", [1, 15, 16, 17, 100, 513])
def test_rechecks_follow_k(k):
    X = uniform(4000, 2)
    report = assert_like_the_scan(lambda: nk.knn(X[:50], X, k))
    assert report.served == {"tree": 50}
    assert report.rechecked < (1.1 if k <= 512 else 4) * 50 * k


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("kind", ["grid", "near ties", "underflow", "unbounded"])
def test_rows_at_the_edge_of_boxes_and_of_the_reach(kind, metric, dtype):
    """On a grid, the wanted row is often the nearest point of its box."""
    rng = np.random.default_rng(0)
    X = rng.integers(1, 30, (1200, 2)) * 0.1
    if kind == "near ties":
        X += rng.normal(size=X.shape) * 4 * np.finfo(dtype).eps * rng.choice([1, 1e3], X.shape)
    if kind == "underflow":  # Scaled by what the others need, these lose their last bits.
        X *= np.where(np.arange(len(X)) % 8, 1e12, np.finfo(dtype).tiny)[:, None]
    if kind == "unbounded":  # Some of these lie just beyond what can be encoded, and some within.
        X[::40] *= 2.0**39 if dtype == np.float32 else 2.0**29
        X[:300:41] *= 1e25
    assert_exact_up_to_the_radius(X[:300], X[300:].astype(dtype), metric, 5)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 2.0**23), (np.float64, 2.0**52)])
@pytest.mark.parametrize(
    "metric",
    [
        nk.Metric("euclidean", w=[0.7, 1.9]),
        nk.Metric("manhattan", w=[0.7, 1.9]),
        nk.Metric("minkowski", w=[0.7, 1.9], p=8),
    ],
    ids=str,
)
def test_rows_whose_coordinates_round_by_as_much_as_they_differ(metric, dtype, offset, regions):
    """No origin is near all three clusters."""
    X = (
        np.random.default_rng(0).integers(0, 30, (1200, 2))
        + offset * (np.arange(1200) % 3 - 1)[:, None]
    )
    X = X.astype(dtype)
    assert assert_exact_up_to_the_radius(X[:300], X[300:], metric).served["tree"]


@pytest.mark.parametrize("side", [0, 1])
def test_longitudes_of_many_turns_on_one_side(side, regions):
    """The reference rounds the difference of two longitudes, and the coordinates do not."""
    both = np.random.default_rng(0).uniform(-1, 1, (2, 600, 2)) * [0, 0.05]
    both[side, :, 1] += 4e11 * np.pi
    assert assert_exact_up_to_the_radius(*both, "haversine").served["tree"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_query_with_an_error_among_rows_with_none(dtype):
    """A value below 0 rounds when a period is added, and in float32 so does a large one."""
    rng, metric = np.random.default_rng(0), nk.Metric("euclidean", box=2.0**20 + 0.03)
    X = (rng.integers(-20, 20, (700, 2)) * 0.03).astype(dtype)
    assert_exact_up_to_the_radius(X[:300], X[300:], metric)


@pytest.mark.parametrize(
    ("metric", "step"),
    [
        ("euclidean", 0.125),
        ("sqeuclidean", 3 * 2.0**-539),
        *((nk.Metric("minkowski", p=p), 5) for p in (0.5, 1.5, 3, 7)),
    ],
    ids=str,
)
def test_rows_on_the_plane_between_regions(metric, step, regions):
    """Each radius just takes in the next line of a grid, and planes are drawn along the lines."""
    X = np.stack(np.divmod(np.arange(9 * 50), 50), 1) * [step, step / 8]
    radii = nk.paired_distances(X, X - [step, 0], metric)
    assert_like_the_scan(lambda: nk.radius_neighbors(X, X, radii, metric))
    assert_exact_up_to_the_radius(X, X, metric, 20)


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("box", [[1, 1, 1], [1, 0, 0.3]])
def test_a_walk_wraps_round_a_box_with_no_extra_work(name, box):
    X, metric = uniform(3000, 3) * 3 - 1, nk.Metric(name, box=box, w=[1, 0.1, 5])
    report = assert_exact_up_to_the_radius(X[:300], X[300:], metric, 10)
    assert report.served == {"tree": 300}
    assert report.rechecked < 11 * 300
    assert report.screened < 15 * order.PANEL * 300


def test_a_zero_query_under_cosine_ties_with_every_row():
    X = np.random.default_rng(0).normal(size=(60, 3))
    X[:4] = 0
    assert assert_like_the_scan(lambda: nk.knn(X[:9], X[:2:-1], 4, "cosine")).served == {"tree": 9}


@pytest.mark.parametrize("width", [2, 3])
def test_regions_add_little_work_to_that_of_one_tree(width, monkeypatch):
    """Ordering a row and visiting a panel are what grew with the number of trees."""
    X, ordered, shuffle = uniform(60_000, width), [], order.golden_stride
    monkeypatch.setattr(
        order, "golden_stride", lambda runs: ordered.append(4 * runs) or shuffle(runs)
    )
    with forced("tree"):
        expected, alone = reported(nk.knn_graph, X, 5)
        for memory in "12MB", "6MB", "1.5MB":  # One tree for several batches, and then regions.
            ordered.clear()
            found, report = reported(nk.knn_graph, X, 5, memory=memory)
            assert_same(found, expected)
            assert report.served == {"tree": len(X)}
            assert report.screened < 1.3 * alone.screened
            assert sum(ordered) < 3.2 * len(X)


def masses(size, width, noise):
    """Rows round two centres, and a few strays."""
    rng = np.random.default_rng(0)
    X = np.arange(size)[:, None] % 2 + noise * rng.random((size, width))
    X[::100] = 3 + 50 * rng.random((len(X[::100]), width))
    return X


@pytest.mark.parametrize("memory", [None, "4MB"])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(("width", "noise"), [(1, 1e-9), (3, 1e-4), (5, 1e-14)])
def test_close_rows_are_grouped_in_linear_work(width, noise, grouped, memory, monkeypatch):
    monkeypatch.setattr("numbaknn._search.crowds._LEAST_SAMPLE", 10**6)  # Leave them to the tree.
    X = masses(40_000, width, noise)
    groups = np.arange(len(X)) % 7 if grouped else None
    found, report = reported(nk.duplicate_groups, X, 1e-3, groups=groups, memory=memory)
    is_stray = X[:, 0] >= 3
    assert (found[~is_stray] == np.where(X[~is_stray, 0] < 1, 2, 1)).all()
    assert (found[is_stray] % 100 == 0).all()
    assert report.screened + report.rechecked < (1000 + 20 * order.PANEL) * len(X)


def test_close_wide_rows_are_not_rechecked_once_linked(monkeypatch):
    X = masses(12_000, 40, 1e-6)
    monkeypatch.setattr("numbaknn._search.crowds._LEAST_SAMPLE", len(X))
    with forced("bytes"):
        found, report = reported(nk.duplicate_groups, X, 1e-3)
    assert len(np.unique(found)) == 2 + len(X[::100])
    assert report.rechecked < 600 * len(X)


@pytest.mark.parametrize("grouped", [False, True])
def test_skipping_linked_nodes_misses_no_link(grouped):
    """Dense blobs, most of which touch another through a few pairs or just fail to."""
    rng = np.random.default_rng(0)
    X = np.stack(np.divmod(np.arange(3000) % 9, 3), 1) * 1.99 + rng.random((3000, 2))
    groups = rng.integers(2, size=len(X)) if grouped else None
    for reach in 0.2, 1.0, 1.005, 1.02:
        assert_like_the_scan(lambda r=reach: nk.duplicate_groups(X, r, groups=groups))


@pytest.mark.parametrize("width", [2, 30])
@pytest.mark.parametrize("way", ["plain", "filters", "index", "sparse", "threads"])
def test_copies_are_counted_in_linear_work(way, width, request):
    rng = np.random.default_rng(0)
    values, picks = rng.integers(0, 9, (40, width)) / 2, rng.integers(40, size=20_000)
    X, X_train, reach = values + 0.25, values[picks], 1.5 * np.sqrt(width)
    X, is_near = np.tile(X, (5, 1)), naive.distances(X, values)[np.arange(200) % 40] <= reach
    is_near, filters = is_near[:, picks], {}
    if way in ("filters", "threads"):
        mask, ours, theirs = rng.random(len(picks)) < 0.7, np.arange(200) % 3, picks // 2 % 3
        theirs[::2] = 0
        is_near &= mask & (ours[:, None] != theirs)
        filters = {"mask": mask, "groups": ours, "train_groups": theirs}
    if way == "threads":
        request.getfixturevalue("many_threads")
    if way == "index":
        index, is_near[:, :50] = nk.Index(X_train), False
        index.remove(range(50))
        counts, report = reported(index.radius_counts, X, reach)
    else:
        X_train = (
            pytest.importorskip("scipy.sparse").csr_array(X_train) if way == "sparse" else X_train
        )
        counts, report = reported(nk.radius_counts, X, X_train, reach, **filters)
    assert_same(counts, is_near.sum(1))
    assert report.rechecked < 0.1 * is_near.sum()


@pytest.mark.parametrize("grouped", [False, True])
def test_threads_set_the_same_copies_aside(grouped, many_threads):
    rng = np.random.default_rng(0)
    picks = np.where(rng.random(30_000) < 0.3, 0, rng.integers(300, size=30_000))
    X, groups = uniform(300, 2)[picks], rng.integers(3, size=len(picks)) if grouped else None
    found, report = reported(nk.knn_graph, X, 4, groups=groups)
    own = np.arange(len(X)) if groups is None else groups
    expected = naive.knn(X[:60], X, 4, groups=own[:60], train_groups=own)
    assert_same((found.distances[:60], found.indices[:60]), expected)
    assert report.rechecked < 30 * len(X)
    _, firsts, inverse = np.unique(picks, return_index=True, return_inverse=True)
    assert_same(nk.duplicate_groups(X, groups=groups), firsts[inverse])


@pytest.mark.parametrize("is_one_set", [False, True])
def test_a_large_answer_in_few_dimensions_prepares_its_rows_few_times(is_one_set, monkeypatch):
    X, searches, search = uniform(30_000, 2), [], radius.search_within
    call = partial(nk.radius_pairs, X) if is_one_set else partial(nk.radius_neighbors, X, X)
    expected = call(0.02)
    monkeypatch.setattr(radius, "search_within", lambda *job: searches.append(search(*job)))
    assert_same(call(0.02, memory="4MB"), expected)
    assert len(searches) == 2
    assert working_memory(lambda: call(0.02, memory="4MB")) <= 4e6


@pytest.mark.parametrize("box", [None, 1])
def test_regions_hold_cell_lists_where_one_would_not_fit(box):
    X, metric = uniform(60_000, 3), nk.Metric("euclidean", box=box)
    X[:4000] *= 0.01  # With so small a radius, these give up on their bins.
    radii, mask = np.where(X[:, 0] < 0.01, 1e-5, 0.03), np.arange(len(X)) % 9 > 0
    count = partial(nk.radius_counts, X, X, radii, metric, mask=mask)
    counts, report = reported(count, memory="2MB")
    assert_same(counts, count())
    assert 0.9 * len(X) < report.served["cell_list"] < len(X)
    assert working_memory(lambda: count(memory="2MB")) <= 2e6
    pairs = partial(nk.radius_pairs, X[4000:], 0.03, metric)
    assert_same(pairs(memory="3MB"), pairs())


@pytest.mark.parametrize("way", ["plain", "inner_product", "index", "short", "radii", "groups"])
def test_copies_among_the_queries_are_searched_once(way, many_threads):
    rng = np.random.default_rng(0)
    X, X_train = uniform(50, 3)[rng.integers(50, size=6000)] + 0.01, uniform(3000, 3)
    options = {
        "inner_product": {"metric": "inner_product"},
        "short": {"radius": 0.05, "mask": np.arange(3000) % 2 > 0},
        "radii": {"radius": rng.random(6000) / 10},
        "groups": {"groups": np.arange(6000) % 2, "train_groups": np.arange(3000) % 2},
    }.get(way, {})
    index = nk.Index(X_train)
    search = (
        partial(index.knn, X, 3) if way == "index" else partial(nk.knn, X, X_train, 3, **options)
    )
    found, report = reported(search)
    assert (report.served["repeats"] > 5800) == (way not in ("radii", "groups"))
    assert report.served.total() == len(X)
    with mock.patch("numbaknn._search.repeats._MOST_RISKED", 0):
        assert_same(found, search())
    assert working_memory(lambda: search(memory="400kB")) <= 4e5


def test_many_queries_are_spared_the_copies_in_a_small_table():
    X = np.floor(np.exp(np.random.default_rng(0).normal(size=(22_000, 3))))
    X[:20_000] += np.arange(20_000)[:, None] * 1e-9
    found, report = reported(nk.knn, X[:20_000], X[20_000:], 1)
    assert_same((found.distances[:99], found.indices[:99]), naive.knn(X[:99], X[20_000:], 1))
    assert report.rechecked < 5 * 20_000


@pytest.mark.parametrize(("queries", "rank", "pays"), [(277, 59, False), (5000, 3, True)])
def test_wide_rows_get_a_tree_only_for_a_clear_gain(queries, rank, pays):
    X = np.random.default_rng(0).normal(size=(60_000, 59)) / np.arange(1, 60) ** 0.8
    X[:, rank:] = 0
    with nk.search_report() as report:
        nk.knn(X[:queries] + 0.01, X, 1)
    assert ("tree" in report.served) == pays
