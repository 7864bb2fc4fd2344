"""Inputs on which the error bounds have next to no slack, so that a weaker bound loses a row.

On most data errors cancel, and a threshold lies far from any distance. Here errors add up, and
each search starts from the very distance that it must find.
"""

import naive
import numpy as np
import pytest
from engine.checks import (
    SCREENED_METRICS,
    assert_accurate,
    assert_every_strategy_gives,
    assert_matrices_accurate,
    assert_same,
    forced,
)
from engine.samples import KINDS, as_type, sample
from numba import njit

import numbaknn as nk
from numbaknn._api.arrays import table_rows
from numbaknn._api.metrics import as_metric
from numbaknn._encoding.rotation import rotate
from numbaknn._search import planner as plan
from numbaknn._search.prepared import prepare_chunk
from numbaknn._search.screen import basis
from numbaknn._search.screen.extents import RUN
from numbaknn._search.strategies import PROJECTION, restricted_to
from numbaknn._simd.targets import PANEL, PANEL_BIAS
from numbaknn.neighbors import no_neighbors, refine_knn

every_metric = pytest.mark.parametrize("metric", SCREENED_METRICS)
every_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def assert_exact(X, X_train, k, metric):
    expected = naive.knn(X, X_train, k, metric)
    assert_every_strategy_gives(expected, lambda: nk.knn(X, X_train, k, metric))


def assert_found_on_the_threshold(X, X_train, metric, p=2):
    """Give each query its nearest distance as the threshold. Its row must still be found."""
    with forced("scan"):
        expected = nk.knn(X, X_train, 1, metric, p=p)

    def search():
        best = no_neighbors(len(X), 1)
        best.distances[:] = expected.distances
        refine_knn(best, X, X_train, 0, metric, p=p)
        return best

    assert_every_strategy_gives(expected, search)


@every_metric
@every_float
@pytest.mark.parametrize("kind", KINDS)
def test_a_row_on_the_threshold_is_found(kind, dtype, metric):
    """At width 2, the rounding of two rows often points straight along their difference."""
    for seed, (num_train, width) in enumerate([(8, 2), (300, 2), (70, 1), (20, 70), (1, 300)]):
        assert_found_on_the_threshold(*sample(kind, 300, num_train, width, dtype, seed), metric)


def spiked_rows(rng, size, width):
    """One large value sets the 8-bit scale, and all the others round the same way."""
    rows = np.ones((size, width)) * rng.uniform(-0.5, 0.5, (size, 1))
    rows[:, 0] = rng.choice([0, 0, 63, 127, -127], size)
    return rows * rng.choice([1, 1, 3, 100], (size, 1))


@every_metric
@pytest.mark.parametrize("width", [8, 200])
def test_8_bit_errors_that_add_up(metric, width):
    rng = np.random.default_rng(0)
    for num_train in 1, 1, 1, 1, 1, 1, 2, 3, 5, 40:
        X, X_train = spiked_rows(rng, 300, width), spiked_rows(rng, num_train, width)
        assert_found_on_the_threshold(X, X_train, metric)


def test_a_row_with_the_codes_of_the_query_need_not_be_its_nearest():
    """Row 0 rounds as the query does, from the other side. Row 1 has other codes, and is nearer."""
    X, X_train = np.full((1, 50), 0.4), np.zeros((500, 50))
    X_train[0], X_train[1], X_train[2:40, 1] = -0.4, 1, np.arange(38) / 100
    X[0, 0] = X_train[:2, 0] = 127
    assert_exact(X, X_train, 1, "euclidean")


def test_products_that_look_larger_in_8_bits_than_they_are():
    """A spike rounds the rest of its row to 0, so those rows seem to beat the nearest ones."""
    X_train = -np.ones((200, 50)) * np.random.default_rng(0).uniform(0.3, 0.5, (200, 1))
    X_train[::2] /= 2
    X_train[1::2, 0] = 127
    assert_exact(np.r_[0, np.ones(49)][None], X_train, 3, "inner_product")


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_float64_queries_a_few_float32_places_from_float32_rows(metric):
    rng = np.random.default_rng(0)
    X_train = np.float32(rng.uniform(1, 2, (100, 50)))
    assert_found_on_the_threshold(X_train + rng.uniform(0, 3, (100, 1)) * 2.0**-23, X_train, metric)


def test_products_of_large_queries_with_rows_that_underflow():
    rng = np.random.default_rng(0)
    for exponent in -125, -140, -150, -160:
        rare, X = np.split(rng.uniform(1, 2, (52, 4)), [2])
        X_train = np.vstack([-np.ones((200, 4)), rare * 2.0**exponent])
        for dtype in np.float32, np.float64:
            assert_found_on_the_threshold(X * 2.0**30, dtype(X_train), "inner_product")


@pytest.mark.parametrize("width", [12, 70])
def test_under_cosine_zero_rows_are_further_than_the_origin_is(width):
    """A zero row is at distance 1, yet lies no further away than a unit row at distance 0.5."""
    X, X_train = sample("gaussian", 4, 300, width)
    X_train = X_train[naive.distances(X[0], X_train, "cosine")[0] > 0.7]
    X_train[::3] = 0
    assert_exact(X[:1], X_train, 3, "cosine")


@pytest.mark.parametrize("p", [0.5, 1.5, 3, 9])
def test_minkowski_is_bounded_only_from_below(p):
    X, X_train = sample("sparse", 20, 600, 70)
    with forced("scan"):
        expected = nk.knn(X, X_train, 3, "minkowski", p=p)
    assert_every_strategy_gives(expected, lambda: nk.knn(X, X_train, 3, "minkowski", p=p))


def creeping_rows(rng, size, width, power):
    """After the first, each term of a float32 sum is about half a last place, and rounds alike."""
    terms = np.ones((size, width)) * 2.0**-24 * rng.uniform(0.9, 1.2, (size, 1))
    terms[:, 0] = rng.uniform(1, 1.001, size)
    return np.float32(terms ** (1 / power))


@pytest.mark.parametrize("width", [64, 128, 30_000])
def test_float32_roundings_that_add_up(width):
    rng = np.random.default_rng(0)
    origin = np.zeros((1, width), np.float32)
    for metric, power in ("manhattan", 1), ("euclidean", 2), ("sqeuclidean", 2):
        X = creeping_rows(rng, 40, width, power)
        assert_found_on_the_threshold(X, origin, metric)
        assert_matrices_accurate(X, origin, metric)
    assert_found_on_the_threshold(X, -X[:1], "inner_product")
    assert_matrices_accurate(X, X, "inner_product")


@every_metric
@every_float
def test_rows_at_every_scale_among_ordinary_ones(metric, dtype):
    """Somewhere between the scales, float32 squares underflow and overflow."""
    rng = np.random.default_rng(0)
    ordinary = np.vstack([np.eye(4), -np.eye(4)] * 30)
    for exponent in [*range(-84, -44, 3), *range(34, 76, 3)]:
        X, rare = np.split(rng.normal(size=(103, 4)) * 2.0**exponent, [100])
        X, X_train = X.astype(dtype), np.vstack([ordinary, rare]).astype(dtype)
        assert_found_on_the_threshold(X, X_train, metric)
        assert_matrices_accurate(X, X_train, metric)


@pytest.mark.parametrize("p", [0.02, 0.5, 1.01, 1.5, 1.99, 2.01, 3, 8, 9, 100])
def test_minkowski_where_hoelders_inequality_is_an_equality(p):
    """That is, where all the differences are equal, or all but one are zero."""
    sizes = np.random.default_rng(0).uniform(1, 2, (100, 1))
    for width in 5, 70:
        X = np.vstack([sizes * np.ones(width), sizes * np.eye(width)[0]])
        assert_found_on_the_threshold(X, np.zeros((1, width)), "minkowski", p)


@every_metric
@every_float
def test_upper_bounds_among_rows_that_are_almost_equally_far(metric, dtype):
    """The rows nearly touch a sphere around the query, so a screen would order them wrongly."""
    rng = np.random.default_rng(0)
    for width, spread in (2, 1e-2), (2, 1e-7), (3, 1e-8), (9, 1e-7), (70, 1e-7):
        for _ in range(8):
            x, rows = np.split(rng.normal(size=(61, width)), [1])
            if metric == "correlation":
                x, rows = x - x.mean(), rows - rows.mean(axis=1, keepdims=True)
            if metric in ("cosine", "inner_product") or (metric == "correlation" and width > 2):
                x, rows = naive.unit_rows(x), naive.unit_rows(rows - rows @ x.T * x / (x @ x.T)) + x
            else:
                rows /= naive.distances(
                    0 * x, rows, metric if metric in ("manhattan", "chebyshev") else "euclidean"
                ).T
                rows += x
            x, rows = dtype(x), dtype(rows * (1 + spread * rng.normal(size=(60, 1))))
            assert_exact(x, rows, 3, metric)


@every_float
@pytest.mark.parametrize("width", [2, 7, 10, 64, 700])
@pytest.mark.parametrize("shape", ["even", "uneven", "creeping"])
def test_matrix_cells_at_every_degree_of_cancellation(dtype, width, shape):
    """A few pairs at each closeness, among rows far enough apart to get the fastest kernels."""
    rng = np.random.default_rng(0)
    X = {
        "even": rng.choice([-1, 1], (200, width)) * rng.uniform(1, 2, (200, 1)),
        "uneven": rng.normal(size=(200, width)),
        "creeping": creeping_rows(rng, 200, width, 2) * rng.choice([-1, 1], (200, 1)),
    }[shape]
    closeness = np.geomspace(1e-9, 1, 200)[:, None]
    moved = X * (1 + closeness * rng.normal(size=X.shape))
    X, X_train = dtype(X), dtype(np.vstack([moved, -moved]))
    assert_accurate(nk.compute_distances_no_loop(X, X_train), X, X_train)
    for metric in "sqeuclidean", "cosine":
        assert_matrices_accurate(X, X_train, metric)


@pytest.mark.parametrize("k", [1, 5])
def test_surplus_copies_are_dropped_only_when_they_cannot_be_wanted(strategy, k):
    """The first copies are the query, masked, or in its group. The last row only seems a copy."""
    _, X = sample("all_equal", 1, 400, 9)
    X[-1, -1] = np.nextafter(X[-1, -1], 9)
    X[0, 0] += 1e-3
    numbers = np.arange(400)
    for filters in {}, {"mask": numbers > 50}, {"groups": numbers // 100}:
        assert_same(nk.knn_graph(X, k, **filters), naive.knn_graph(X, k, **filters))
    assert_same(nk.knn(X[-2:], X, k), naive.knn(X[-2:], X, k))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_codes_too_wide_for_a_32_bit_sum(dtype):
    _, row = sample("extreme_bytes", 1, 1, 140_000)
    X_train = as_type(np.vstack([row, -row]), dtype)
    for metric in "euclidean", "inner_product":
        radius = naive.distances(X_train, X_train, metric).diagonal().max()
        with forced("bytes"):  # An Index encodes its rows however few the queries are.
            found = nk.Index(X_train, metric).radius_neighbors(X_train, radius)
        assert found.indices.tolist() == [0, 1]


@every_metric
def test_rows_that_8_bits_hold_exactly(metric):
    """With no error in the codes, only the allowance for float32 rounding keeps these rows."""
    X = 127.0 * np.arange(1, 200)[:, None] * np.ones(70)
    assert_found_on_the_threshold(X, np.zeros((1, 70)), metric)


@pytest.mark.parametrize("width", [70, 600])
def test_a_projection_is_bounded_only_from_below(width):
    assert_exact(*sample("gaussian", 30, 1500, width), 3, "euclidean")


def test_unbounded_rows_set_no_threshold_for_queries_at_the_centre():
    """Such rows have codes of zero, and so would seem to be the nearest."""
    X, X_train = sample("gaussian", 4, 300, 70)
    X_train[::20] *= 1e30
    assert_exact(X / 100, X_train, 3, "euclidean")


@njit
def rotated(point):
    rotate(point)


@pytest.mark.parametrize("flaw", [0, 0.002, 0.3])
@pytest.mark.parametrize("noise", [0, 0.01, 1])
def test_a_projected_rows_margin_covers_its_distance_from_the_exact_projection(flaw, noise):
    """No search can show this, since errors of 8-bit codes in 32 directions never line up."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4 * PANEL, 1)) * rng.normal(size=96) + noise * rng.normal(
        size=(4 * PANEL, 96)
    )
    metric, rows = as_metric("euclidean", 2), table_rows(X, "X")
    plain = plan.encoding_for(PROJECTION, metric, rows, plan.first_look(metric, rows))
    directions = basis.find_directions(plain, rows, 1024, 10**7)
    directions[0] *= 1 + flaw  # As if Gram-Schmidt had gone wrong.
    encoding = basis.with_basis(plain, directions, 32)
    chunk = prepare_chunk(PROJECTION, encoding, rows, 0, len(X), 1)

    def by_row(panels, dtype, depth, per_word):
        words = (
            panels[:, : 4 * depth * PANEL].view(dtype).reshape(len(panels), depth, PANEL, per_word)
        )
        return words.swapaxes(1, 2).reshape(-1, depth * per_word).astype(float)

    left, _, right = np.linalg.svd(by_row(encoding.basis, "f4", 96, 1)[:31], full_matrices=False)
    directions, points = left @ right, (X[chunk.order] - encoding.centre) * encoding.scaling.unit
    inside = points @ directions.T
    exact = np.c_[inside, np.linalg.norm(points - inside @ directions, axis=1)]
    for point in exact:
        rotated(point)
    codes = by_row(chunk.panels ^ PANEL_BIAS, "i1", encoding.tile.depth, 4)
    errors = np.linalg.norm(codes * chunk.terms.scale[:, None] - exact, axis=1)
    assert not (errors > chunk.terms.margin).any()  # A margin of NaN keeps its row.


@pytest.mark.parametrize("width", [16, 48, 64, 200])
def test_codes_whose_products_would_overflow_16_bits(width):
    """Equal signs in every column give the largest sums that the codes' norms allow."""
    rng = np.random.default_rng(0)
    signs = np.vstack([np.ones(width), np.arange(width) % 4 < 2, rng.choice([-1, 1], (30, width))])
    X_train = np.vstack([signs, -signs] * 2) * rng.uniform(1, 1.01, (128, 1))
    for metric in "euclidean", "inner_product":
        assert_found_on_the_threshold(X_train * 1.001, X_train, metric)
        assert_exact(X_train[:40], X_train, 127, metric)


@pytest.mark.parametrize("width", [2, 3, 17, 5000])
def test_16_bit_codes_whose_products_would_overflow_32_bits(width):
    X_train = np.ones((40, width)) * np.linspace(-1, 1, 40)[:, None]
    for metric in "euclidean", "inner_product":
        assert_found_on_the_threshold(X_train * 1.001, X_train, metric)


def test_a_row_at_the_corner_of_a_projected_runs_box():
    """On a line, a box's gap to a query is the very distance to its nearest row."""
    rng = np.random.default_rng(0)
    line = rng.normal(size=100)
    X_train = np.r_[0:2000:40].repeat(RUN)[:, None] * line
    assert_found_on_the_threshold(rng.uniform(-50, 2050, (400, 1)) * line, X_train, "euclidean")


def test_a_box_is_met_by_a_query_that_only_its_rows_want():
    """A lone row has its nearest in a crowd, whose own thresholds reach nowhere near it."""
    rng = np.random.default_rng(0)
    crowds = np.arange(12).repeat(4 * RUN) * 100 + rng.uniform(0, 0.01, 48 * RUN)
    lone = (np.arange(11) * 100 + 20)[:, None] + np.linspace(0, 1e-3, RUN)
    X = np.r_[crowds, lone.ravel()][:, None] * rng.normal(size=100)
    with restricted_to("symmetric", "projection"):
        found = nk.knn_graph(X, RUN)
    with forced("scan"):
        assert_same(found, nk.knn_graph(X, RUN))


@pytest.mark.parametrize("asking", [0, 1])
def test_a_query_on_the_very_threshold_of_a_boxs_rows(asking):
    """Two crowds of copies. One reaches exactly to the other, which reaches nowhere."""
    crowds = np.arange(2).repeat(6 * RUN)
    X = crowds[:, None] * np.random.default_rng(0).normal(size=100)
    radii = np.where(crowds == asking, naive.distances(X[0], X[-1:])[0], 0)
    with restricted_to("symmetric", "projection"):
        found = nk.knn_graph(X, 1, groups=crowds, pad=True, radius=radii)
    assert_same(found.indices[:, 0], np.where(crowds == asking, (1 - asking) * 6 * RUN, -1))


@every_float
@pytest.mark.parametrize("offset", [0, 30, 3000])
@pytest.mark.parametrize("shape", [(2, 1500), (8, 1500), (1500, 8)])
def test_streamed_rows_where_the_expanded_square_cancels(dtype, offset, shape):
    """Tight clusters far from the centre, with either side the small one."""
    rng = np.random.default_rng(0)
    for width in 2, 70:
        centres = rng.normal(size=(2, width)) + offset
        rows = centres[rng.integers(2, size=sum(shape))] + 1e-4 * rng.normal(
            size=(sum(shape), width)
        )
        X, X_train = np.split(dtype(rows), shape[:1])
        assert_found_on_the_threshold(X, X_train, "euclidean")
        assert_exact(X, X_train, 2, "sqeuclidean")
        assert_exact(X, X_train, 2, "inner_product")
        assert_found_on_the_threshold(X, X_train, "inner_product")


def test_a_long_row_whose_product_rounds_up_sets_no_first_threshold():
    """In float32 the long row's product is 8. It is truly 5, and the short rows' is above 6."""
    X_train = np.vstack([[1e8 + 5, -1e8], 3 + np.random.default_rng(0).random((50, 2)) / 2])
    assert_exact(np.ones((1, 2)), X_train, 1, "inner_product")
