"""Who serves the standard workloads, and how their work grows. It is counted, never timed."""

import heapq
import itertools
import math

import naive
import numpy as np
import pytest
from engine import samples
from engine.checks import assert_same, forced, threads
from engine.samples import gaussian

import numbaknn as nk
from numbaknn._runtime.grid import plan_grid
from numbaknn._search import symmetric
from numbaknn._search.strategies import restricted_to


def rows_like(kind, size, width):
    rng = np.random.default_rng(0)
    rows = gaussian(rng, size, width)
    if kind == "images":  # A few directions hold most of the variance.
        rows = rows / np.arange(1, width + 1) @ np.linalg.qr(gaussian(rng, width, width))[0]
    if kind == "hidden states":  # So do a few huge columns.
        rows[:, :2] += 25 * rng.choice([-1, 1], (size, 2))
    return np.float32(rows)


def reported(search, *arguments, **keywords):
    with nk.search_report() as report:
        found = search(*arguments, **keywords)
    return found, report


def assert_some_rows_exact(found, X, X_train, metric="euclidean", groups=None):
    """For a graph, pass `groups`, or the row numbers as groups."""
    some = np.arange(0, len(X), len(X) // 6)
    filters = {} if groups is None else {"groups": groups[some], "train_groups": groups}
    expected = naive.knn(X[some], X_train, found.indices.shape[1], metric, **filters)
    assert_same((found.distances[some], found.indices[some]), expected)


@pytest.mark.parametrize(
    ("kind", "shape", "metric", "strategy", "most_rechecks"),
    [
        ("gaussian", (3, 50, 8), "euclidean", "scan", 50),
        ("gaussian", (3000, 30_000, 3), "euclidean", "tree", 14),
        ("gaussian", (3000, 30_000, 2), "haversine", "tree", 14),
        ("gaussian", (300, 20_000, 128), "euclidean", "bytes", 35),
        ("gaussian", (300, 20_000, 128), "cosine", "bytes", 35),
        ("gaussian", (300, 20_000, 128), "correlation", "bytes", 35),
        ("gaussian", (300, 20_000, 128), "inner_product", "bytes", 50),
        ("gaussian", (300, 20_000, 128), "manhattan", "bytes", 200),
        ("gaussian", (300, 20_000, 64), "chebyshev", "floats", 14),
        ("gaussian", (13, 100_000, 100), "euclidean", "stream", 200),
        ("gaussian", (20_000, 64, 50), "euclidean", "stream", 14),
        ("gaussian", (150, 400, 30), "euclidean", "stream", 14),
        ("gaussian", (200, 1000, 40), "cosine", "stream", 14),
        ("gaussian", (200, 1000, 40), "inner_product", "stream", 14),
        ("gaussian", (2, 500, 170), "euclidean", "stream", 14),
        ("images", (8000, 30_000, 256), "euclidean", "projection", 30),
    ],
)
def test_a_standard_workload_is_served_by_its_strategy(
    kind, shape, metric, strategy, most_rechecks
):
    queries, rows, width = shape
    X, X_train = np.split(rows_like(kind, queries + rows, width), [queries])
    with threads(2):
        _, report = reported(nk.knn, X, X_train, 10, metric)
    assert report.served[strategy] >= 0.98 * queries
    assert report.served.total() == queries
    assert 10 * queries <= report.rechecked <= most_rechecks * queries


def test_rows_too_wide_for_8_bits_take_16():
    X, X_train = np.split(rows_like("gaussian", 2100, 8000), [100])
    found, report = reported(nk.knn, X, X_train, 10)
    assert report.served.keys() <= {"shorts", "floats"}  # Floats are as fast on some CPUs.
    assert report.rechecked < 60 * len(X)
    with forced("shorts"):
        assert reported(nk.knn, X, X_train, 10)[1].served == {"shorts": len(X)}
    assert_some_rows_exact(found, X, X_train)


def test_a_rotation_keeps_8_bits_useful_beside_huge_columns(monkeypatch):
    X, X_train = np.split(rows_like("hidden states", 10_100, 200), [100])
    with forced("bytes"):
        found, report = reported(nk.knn, X, X_train, 10)
        monkeypatch.setattr("numbaknn._search.planner._SPIKY_CREST", np.inf)
        _, unrotated = reported(nk.knn, X, X_train, 10)
    assert report.served == {"bytes": len(X)}
    assert 2 * report.rechecked < unrotated.rechecked
    assert_some_rows_exact(found, X, X_train)


def test_boxes_spare_a_projection_most_of_the_pairs():
    X, X_train = np.split(rows_like("images", 21_000, 128), [1000])
    with forced("projection"):
        found, report = reported(nk.knn, X, X_train, 10)
    assert report.screened < 0.5 * len(X) * len(X_train)
    assert_some_rows_exact(found, X, X_train)


def test_shells_take_a_projected_query_to_its_nearest_boxes_first(monkeypatch):
    """In any other order the threshold would fall late, and the boxes would spare fewer pairs."""
    X, X_train = np.split(rows_like("images", 21_000, 128), [1000])
    with forced("projection"):
        found, report = reported(nk.knn, X, X_train, 10)
        _, final = reported(nk.radius_counts, X, X_train, found.distances[:, -1])
    assert report.screened < 1.15 * final.screened


def test_a_projection_gives_up_on_queries_unlike_its_rows():
    X, X_train = 3 * rows_like("gaussian", 300, 128), rows_like("images", 20_000, 128)
    X -= X @ np.linalg.pinv(X_train[:40]) @ X_train[:40]
    with restricted_to("projection", "floats"):
        found, report = reported(nk.knn, X, X_train, 10)
    assert report.served["floats"] > 0.9 * len(X)
    assert_some_rows_exact(found, X, X_train)


def test_a_stream_gives_up_on_tight_clusters():
    rng = np.random.default_rng(0)
    rows = np.float32(rng.choice([-1e3, 1e3], (30_010, 1)) + 0.01 * gaussian(rng, 30_010, 20))
    found, report = reported(nk.knn, rows[:10], rows[10:], 5)
    assert "stream" not in report.served
    assert report.screened > 0 and report.rechecked < 1.3 * 10 * 30_000
    assert_some_rows_exact(found, rows[:10], rows[10:])


def test_a_stream_starts_from_a_tight_threshold_for_a_large_k():
    X, X_train = np.split(rows_like("gaussian", 2100, 20), [100])
    with threads(2), forced("stream"):
        found, report = reported(nk.knn, X, X_train, 200)
    assert report.served == {"stream": len(X)}
    assert report.rechecked < 1.3 * 200 * len(X)
    assert_some_rows_exact(found, X, X_train)


def test_long_lists_from_a_large_table_are_not_streamed():
    """A stream would move each whole list after every batch."""
    X, X_train = np.split(rows_like("gaussian", 100_008, 16), [8])
    assert reported(nk.knn, X, X_train, 10)[1].served == {"stream": 8}
    assert "stream" not in reported(nk.knn, X, X_train, 5000)[1].served


def test_the_few_queries_that_leave_a_screen_are_streamed():
    """They lie in a cluster that is too tight for 8 bits."""
    X, X_train = np.split(rows_like("gaussian", 22_000, 100), [2000])
    X[:20], X_train[:5000] = X[:20] / 60 + 1, X_train[:5000] / 60 + 1
    found, report = reported(nk.knn, X, X_train, 10)
    assert report.served["stream"] >= 20 and report.served.keys() == {"bytes", "stream"}
    assert_some_rows_exact(found, X, X_train)


def test_ties_do_not_drive_queries_off_the_8_bit_screen():
    categories = np.random.default_rng(0).integers(128, size=(20_300, 2))
    X, X_train = np.split(np.eye(128, dtype="f4")[categories].reshape(-1, 256), [300])
    found, report = reported(nk.knn, X, X_train, 10)
    assert report.served == {"bytes": len(X)}
    assert_some_rows_exact(found, X, X_train)


@pytest.mark.parametrize("memory", [None, "20MB"])
def test_a_projected_graph_screens_a_pair_at_most_once(memory):
    X = rows_like("images", 5000, 128)
    with restricted_to("symmetric", "projection"):
        found, report = reported(nk.knn_graph, X, 5, memory=memory)
    assert report.served == {"symmetric": len(X)}
    assert report.screened < 0.45 * len(X) ** 2
    with forced("scan"):
        assert_same(found, nk.knn_graph(X, 5))


@pytest.mark.parametrize("memory", [None, "50MB"])
def test_a_graph_screens_each_pair_once(memory):
    X = rows_like("gaussian", 12_000, 512)
    found, report = reported(nk.knn_graph, X, 5, "cosine", memory=memory)
    assert report.served == {"symmetric": len(X)}
    assert report.screened < 0.55 * len(X) ** 2
    assert report.rechecked < 60 * len(X)
    assert_some_rows_exact(found, X, X, "cosine", np.arange(len(X)))


@pytest.mark.parametrize("kind", samples.KINDS)
@pytest.mark.parametrize("codes", ["bytes", "shorts", "projection"])
def test_the_symmetric_screen_gives_the_bits_of_the_scan(kind, codes):
    """At width 2, rounding often points straight along a difference. 1.5 MB makes sections."""
    for width, metric, memory, groups in [
        (2, "euclidean", None, None),
        (19, "cosine", "17MB" if codes == "projection" else "1.5MB", np.arange(900) % 3),
    ]:
        _, X = samples.sample(kind, 1, 900, width + 40 * (codes == "projection"))
        with forced("scan"):
            expected = nk.knn_graph(X, 3, metric, groups=groups)
        with restricted_to("symmetric", codes):
            assert_same(nk.knn_graph(X, 3, metric, groups=groups, memory=memory), expected)


def points(kind, size):
    """2-D points, and their groups or None."""
    rng = np.random.default_rng(0)
    X, runs = rng.random((size, 2)), np.arange(size) * 5 // size
    if "copies" in kind:
        X[rng.random(size) < 0.3] = 0
    if kind == "offset":
        X += 1.7e9
    if kind == "two offsets":
        X[::2] = X[::2] * 1e4 + 1e15
    if kind == "groups that are places":
        X[:, 0] += 10 * runs
    return X, runs if "groups" in kind else None


KINDS = ["plain", "offset", "two offsets", "copies", "copies in groups", "groups that are places"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("memory", [None, "1.5MB"])
def test_ten_times_the_points_take_about_ten_times_the_work(kind, memory):
    if memory and kind == "groups that are places":
        memory = "12MB"  # Here every answer lies in another region, so all trees are walked.
    work = []
    for size in 6000, 60_000:
        X, groups = points(kind, size)
        # Left alone, the planner may serve the few queries near borders by a flat screen.
        with forced("tree" if memory else "planned"):
            found, report = reported(nk.knn_graph, X, 5, groups=groups, memory=memory)
        assert_some_rows_exact(found, X, X, groups=np.arange(size) if groups is None else groups)
        work.append(report.screened + 10 * report.rechecked)
    assert work[1] < (40 if "places" in kind else 14) * work[0]
    assert work[1] < 2000 * size


@pytest.mark.parametrize("kind", ["copies", "copies in groups", "groups that are places"])
def test_an_index_is_not_slowed_by_copies_or_groups(kind):
    X, groups = points(kind, 30_000)
    groups = np.arange(len(X)) if groups is None else groups
    found, report = reported(nk.Index(X).knn, X, 5, groups=groups, train_groups=groups)
    assert_some_rows_exact(found, X, X, groups=groups)
    assert report.screened + 10 * report.rechecked < 2000 * len(X)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "haversine"])
@pytest.mark.parametrize("kind", ["plain", "copies in groups", "grid"])
def test_regions_give_the_bits_of_one_tree(kind, metric):
    """On a grid, many neighbours lie exactly as far as a border does."""
    X, groups = points(kind, 40_000)
    X = np.round(X * 150) / 128 if kind == "grid" else X
    mask = np.arange(len(X)) % 7 > 0
    for search in (
        lambda memory: nk.knn_graph(X, 4, metric, mask=mask, groups=groups, memory=memory),
        lambda memory: nk.radius_neighbors(X[X[:, 0] > 0], X, 2.0**-14, metric, memory=memory),
    ):
        assert_same(search("1.5MB"), search(None))


@pytest.mark.parametrize("workers", [16, 48, 64])
@pytest.mark.parametrize("queries", [2000, 4000, 10_000, 100_000])
def test_threads_that_can_each_have_their_own_queries_do_not_split_the_rows(queries, workers):
    grid = plan_grid(queries, 192, 6, 1e9, workers)
    assert grid.spans == 1
    assert queries / (math.ceil(grid.items / workers) * workers * grid.block) > 0.85


@pytest.mark.parametrize("blocks", [1, 2, 7, 64, 66, 130, 258])
def test_each_two_blocks_of_a_graph_meet_once_and_seldom_wait(blocks):
    """Workers take the games in order, and a game starts once both its blocks are free."""
    games = [
        (number, other)
        for round_number in range(symmetric.count_rounds(blocks, 0))
        for number in range(blocks)
        if (other := symmetric.partner(blocks, 0, number, round_number)) >= 0
    ]
    assert sorted(games) == list(itertools.combinations(range(blocks), 2))
    workers, free = [0] * max(1, blocks // 4), [0] * blocks
    for number, other in games:
        free[number] = free[other] = max(workers[0], free[number], free[other]) + 1
        heapq.heapreplace(workers, free[number])
    assert max(workers) <= 1.1 * len(games) / len(workers)
