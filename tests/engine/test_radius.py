"""A radius for each query, counts, and answers of every size."""

from unittest import mock

import naive
import numpy as np
import pytest
from engine.checks import assert_same
from engine.samples import sample

import numbaknn as nk
from numbaknn._runtime import memory
from numbaknn._search import radius as radius_search
from numbaknn._search.census import Estimate


@pytest.mark.parametrize("budget", [None, 300_000])
@pytest.mark.parametrize(
    ("metric", "width"), [("euclidean", 3), ("cosine", 70), ("inner_product", 9)]
)
def test_each_query_has_its_own_radius(strategy, metric, width, budget):
    X, X_train = sample("gaussian", 150, 900, width)
    rng = np.random.default_rng(0)
    radii = naive.distances(X, X_train, metric)[np.arange(150), rng.integers(0, 900, 150)]
    radii[:2] = 0, np.inf
    filters = {
        "mask": rng.random(900) < 0.8,
        "groups": np.arange(150) % 3,
        "train_groups": np.arange(900) % 4,
    }
    expected = naive.radius_neighbors(X, X_train, radii, metric, **filters)
    options = filters | {"memory": budget}
    assert_same(nk.radius_neighbors(X, X_train, radii, metric, **options), expected)
    assert_same(nk.Index(X_train, metric).radius_neighbors(X, list(radii), **options), expected)
    assert_same(nk.radius_counts(X, X_train, radii, metric, **options), np.diff(expected[2]))


@pytest.mark.parametrize("budget", [None, 300_000])  # Too little to list every group.
@pytest.mark.parametrize("count", [2, 500, 30_000])
@pytest.mark.parametrize("width", [2, 20])
def test_copies_in_any_number_of_groups_are_counted_at_once(width, count, budget):
    rng = np.random.default_rng(0)
    values, picks = rng.random((30, width)), rng.integers(30, size=30_000)
    X_train, groups = values[picks], rng.permutation(30_000) % count - 1
    radius, mask = 0.3 * np.sqrt(width), rng.random(30_000) < 0.9
    filters = {"mask": mask, "groups": groups[:200], "train_groups": groups}
    with nk.search_report() as report:
        counts = nk.radius_counts(X_train[:200], X_train, radius, memory=budget, **filters)
    is_near = (naive.distances(X_train[:200], values) <= radius)[:, picks]
    assert_same(counts, (is_near & mask & (groups[:200, None] != groups)).sum(1))
    assert budget or report.rechecked < 100 * 200


@pytest.mark.parametrize("radius", [[1], [1, 2, 3], [[1, 2]], [1, np.nan], [1, -1], ["1", "2"]])
def test_bad_radii_are_refused(radius):
    with pytest.raises((nk.InputError, TypeError), match=r"^radius must be a number"):
        nk.radius_counts(np.eye(2), np.eye(2), radius)


def test_an_answer_many_times_the_budget_is_searched_once():
    X, X_train = sample("gaussian", 900, 1000, 8)
    with nk.search_report() as report:
        found = nk.radius_neighbors(X, X_train, 4.0, memory="1MB")
    assert found.indices.nbytes > 3e6
    assert report.served.total() == len(X)
    assert_same(found, naive.radius_neighbors(X, X_train, 4.0))


def test_an_answer_that_the_sample_missed_is_searched_again():
    X, X_train = sample("gaussian", 300, 1000, 8)
    no_pairs = mock.patch.object(radius_search, "estimate_pairs", return_value=Estimate(0.0, 0.0))
    with no_pairs, nk.search_report() as report:
        found = nk.radius_neighbors(X, X_train, 4.0, memory="1MB")
    assert report.served.total() == 2 * len(X)
    assert_same(found, naive.radius_neighbors(X, X_train, 4.0))


def test_an_answer_too_large_for_memory_is_refused_before_any_search():
    X = np.zeros((2_000_000, 1), np.uint8)
    with nk.search_report() as report, pytest.raises(nk.InputError, match="smaller radius"):
        nk.radius_neighbors(X, X, 1.0)
    assert not report.served


@pytest.mark.parametrize("period", [2, 7, 64])
def test_an_answer_that_just_fits_is_not_refused(period):
    """Rows repeat with a period, which would mislead a sample taken at even steps."""
    X = np.arange(14 * 64)[:, None] % period
    size = 16 * len(X) ** 2 // period
    with mock.patch.object(memory, "machine_memory", return_value=size):
        assert nk.radius_neighbors(X, X, 0, memory="1MB").indices.size == size // 16
    smaller_machine = mock.patch.object(memory, "machine_memory", return_value=size - 1)
    with smaller_machine, pytest.raises(nk.InputError, match="smaller radius"):
        nk.radius_neighbors(X, X, 0, memory="1MB")
