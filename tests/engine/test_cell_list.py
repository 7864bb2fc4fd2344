"""A radius search in up to three dimensions, through bins."""

import naive
import numpy as np
import pytest
from engine.checks import assert_same
from engine.samples import KINDS, sample
from engine.test_memory import working_memory
from engine.test_pairs import assert_pairs_and_groups
from scipy.spatial import cKDTree

import numbaknn as nk
from numbaknn._search.cell_list.counting import sort_by_key
from numbaknn._search.strategies import restricted_to

METRICS = {
    "euclidean": lambda width: "euclidean",
    "sqeuclidean": lambda width: "sqeuclidean",
    "manhattan": lambda width: "manhattan",
    "chebyshev": lambda width: "chebyshev",
    "cosine": lambda width: "cosine",
    "p=1.5": lambda width: nk.Metric("minkowski", p=1.5),
    "p=3": lambda width: nk.Metric("minkowski", p=3),
    "weights": lambda width: nk.Metric("euclidean", w=[9, 0, 1e-3][:width]),
    "mahalanobis": lambda width: nk.Metric("mahalanobis", VI=np.eye(width) + 5),
    "box": lambda width: nk.Metric("euclidean", box=0.7),
    "slab": lambda width: nk.Metric("manhattan", box=[3, 0, 1][:width], w=[0.1, 2, 1][:width]),
}


def assert_like_the_scan(search):
    """The scan's bits are checked against the oracle elsewhere, for every metric."""
    with restricted_to():
        expected = search()
    with restricted_to("cell_list"), nk.search_report() as report:
        assert_same(search(), expected)
    return report


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_radius_holds_its_boundary(kind, name):
    width = 1 + (len(kind) + len(name)) % 3
    (X, X_train), metric = sample(kind, 60, 700, width, "f8"), METRICS[name](width)
    with restricted_to():
        radii = nk.knn(X, X_train, 12, metric).distances[np.arange(60), np.arange(60) % 12]
    assert_like_the_scan(lambda: nk.radius_neighbors(X, X_train, radii, metric))


@pytest.mark.parametrize("offset", [0, -35, 2.0**40])
@pytest.mark.parametrize("radius", [0, 1, 2, 4, np.inf])
@pytest.mark.parametrize("box", [0, 7, [7, 2, 0]])
def test_rows_on_the_edges_of_bins_and_of_the_box(box, radius, offset):
    X = np.random.default_rng(0).integers(-8, 9, (500, 3)) + offset
    metric = nk.Metric("euclidean", box=np.multiply(box, 0.1))
    report = assert_like_the_scan(lambda: nk.radius_pairs(X * 0.1, radius * 0.1, metric))
    assert report.served == {"cell_list": len(X)}


def assert_found_at_the_radius(X, X_train, metric):
    """Query i's radius is its very distance from row i."""
    radii = nk.paired_distances(X, X_train, metric)
    report = assert_like_the_scan(lambda: nk.radius_neighbors(X, X_train, radii, metric))
    assert report.served == {"cell_list": len(X)}


@pytest.mark.parametrize("p", [1.1, 1.3, 1.7])
@pytest.mark.parametrize("power", [290, -140])
def test_a_root_that_rounds_down_across_the_edge_of_a_bin(p, power):
    """The rounding of 1 / p is magnified by the logarithm of the sum."""
    gap = 10 ** (power / p)
    X = (1 + 10 * np.arange(50.0)[:, None]) * gap
    assert_found_at_the_radius(X, X - gap - 1e-20 * gap, nk.Metric("minkowski", p=p))


def test_squared_gaps_that_underflow():
    X = np.random.default_rng(0).integers(-9, 9, (400, 2)) * 2.0**-540
    assert_found_at_the_radius(X[:200], X[200:], "sqeuclidean")


def test_positions_that_round_by_as_much_as_the_rows_differ():
    X = np.random.default_rng(0).integers(0, 9, (400, 2)) + 2.0**52
    assert_found_at_the_radius(X[:200], X[200:], nk.Metric("euclidean", w=[0.7, 1.9]))


@pytest.mark.parametrize("side", [0, 1])
def test_longitudes_of_many_turns_on_one_side(side):
    both = np.random.default_rng(0).uniform(-1, 1, (2, 200, 2))
    both[side, :, 1] += 1e15
    assert_found_at_the_radius(*both, "haversine")


def test_places_on_a_globe():
    X = np.random.default_rng(0).uniform(-1, 1, (2000, 2)) * [np.pi / 2, np.pi]
    report = assert_like_the_scan(lambda: nk.radius_pairs(X, 0.05, "haversine"))
    assert report.served == {"cell_list": len(X)}


@pytest.mark.parametrize("memory", [None, 400_000])
def test_masks_and_groups(memory):
    rng = np.random.default_rng(0)
    X, filters = rng.random((900, 3)), {"mask": rng.random(900) < 0.7, "groups": np.arange(900) % 3}
    with nk.search_report() as report:
        assert_pairs_and_groups(X, 0.3, memory=memory, **filters)
    assert report.served["cell_list"]


@pytest.mark.parametrize("box", [None, 1.0])
def test_work_follows_the_pairs(box):
    X = np.random.default_rng(0).random((30_000, 3))
    with nk.search_report() as report:
        first, second, _ = nk.radius_pairs(X, 0.05, nk.Metric("euclidean", box=box))
    expected = cKDTree(X, boxsize=box).query_pairs(0.05, output_type="ndarray")
    assert_same(first * len(X) + second, np.sort(expected @ [len(X), 1]))
    assert report.served == {"cell_list": len(X)}
    assert report.screened < 300 * len(X)
    assert len(first) <= report.rechecked < 1.001 * len(first)


def test_rows_along_a_diagonal_spread_over_the_bins():
    X = np.outer(np.random.default_rng(0).random(50_000), [1, 1, 1])
    with nk.search_report() as report:
        nk.radius_counts(X, X, 1e-4)
    assert report.screened < 100 * len(X)
    assert report.served == {"cell_list": len(X)}


def test_queries_leave_for_the_tree_when_a_few_far_rows_widen_the_bins():
    X = np.random.default_rng(0).random((6000, 2))
    X[0] = 1e9
    with nk.search_report() as report:
        found = nk.radius_neighbors(X[:900], X, 0.005)
    assert_same(found, naive.radius_neighbors(X[:900], X, 0.005))
    assert report.served["cell_list"] <= 1


def test_a_bad_training_row_is_refused():
    X = np.random.default_rng(0).random((1000, 3))
    X[777, 1] = np.nan
    with pytest.raises(nk.NonFiniteError, match="X_train holds NaN or infinity at row 777"):
        nk.radius_counts(X[:500], X, 0.1)


def test_a_cell_list_fits_the_budget():
    X = np.random.default_rng(0).random((35_000, 3))
    with nk.search_report() as report:
        assert working_memory(lambda: nk.radius_counts(X[1:], X, 0.001, memory="2MB")) <= 2e6
    assert report.served.keys() == {"cell_list"}


@pytest.mark.parametrize("box", [None, 1.0])
def test_a_count_measures_only_the_rows_at_its_edge(box):
    X, metric = np.random.default_rng(0).random((40_000, 3)), nk.Metric("euclidean", box=box)
    with nk.search_report() as report:
        counts = nk.radius_counts(X, X, 0.05, metric)
    assert_same(counts, cKDTree(X, boxsize=box).query_ball_point(X, 0.05, return_length=True))
    assert report.rechecked < 0.01 * counts.sum()


@pytest.mark.parametrize("box", [None, 0.7, 3.0])
@pytest.mark.parametrize("scale", [1.0, 1e-300, 1e290])
def test_a_count_is_exact_where_float32_cannot_tell(scale, box):
    rng = np.random.default_rng(0)
    X_train, X = scale * rng.random((2, 400, 3))
    metric = nk.Metric("euclidean", box=box and box * scale)
    radii = nk.knn(X, X_train, 20, metric).distances[:, -1]
    with restricted_to("cell_list"):
        assert (nk.radius_counts(X, X_train, radii, metric) == 20).all()
        assert (nk.radius_counts(X, X_train, np.nextafter(radii, 0), metric) == 19).all()


@pytest.mark.parametrize(("size", "count"), [(1, 1), (50, 999), (70_000, 3), (70_000, 65_537)])
def test_threads_sort_by_key_stably(size, count):
    keys = np.random.default_rng(0).integers(count, size=size, dtype=np.int32)
    starts, order = sort_by_key(keys, count)
    assert (order[:size] == np.argsort(keys, kind="stable")).all()
    assert (starts == np.searchsorted(np.sort(keys), np.arange(count))).all()
