"""`KNNImputer` and its search for donors, against plain loops and against scikit-learn."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn.impute as theirs
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import numbaknn as nk
from numbaknn._learning.donors import find_donors, prepare_pool
from numbaknn.sklearn import KNNImputer


def with_gaps(rows, share, rng):
    return np.where(rng.random(rows.shape) < share, np.nan, rows)


def table(size, width, share=0.2, seed=0):
    rng = np.random.default_rng(seed)
    return with_gaps(rng.normal(size=(size, width)), share, rng)


def naive_donors(queries, train, k):
    """Each gap's list, from all of its row's reference distances."""
    distances, indices = nk.knn(queries, train, len(train), "nan_euclidean")
    for query, column in np.argwhere(np.isnan(queries)):
        is_donor = ~np.isnan(train[indices[query], column]) & (distances[query] < np.inf)
        yield distances[query, is_donor][:k].tolist(), indices[query, is_donor][:k].tolist()


def assert_exact(queries, train, k):
    lists = zip(*find_donors(queries, prepare_pool(train), k), strict=True)
    found = [(distances[rows >= 0].tolist(), rows[rows >= 0].tolist()) for distances, rows in lists]
    assert found == list(naive_donors(queries, train, k))


KINDS = {
    "normal": lambda rows: rows,
    "ties": lambda rows: rows.round(),
    "near ties": lambda rows: rows.round() + 1e-9 * rows,
    "offset": lambda rows: rows + 1e12,
    "far clusters": lambda rows: rows + 1e7 * (np.arange(len(rows)) % 3)[:, None],
    "uneven columns": lambda rows: rows * 1e9 ** (np.arange(rows.shape[1]) % 3),
    "uneven rows": lambda rows: rows * 1e31 ** -(np.arange(len(rows)) % 4)[:, None],
    "far queries": lambda rows: rows * np.where(np.arange(len(rows)) < 70, 1e200, 1)[:, None],
    "tiny": lambda rows: rows * 1e-310,
    "huge": lambda rows: rows * 1e307,
    "float32": lambda rows: rows.astype(np.float32),
    "Fortran order": np.asfortranarray,
}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@given(
    size=st.sampled_from([1, 63, 64, 65, 400]),
    width=st.sampled_from([1, 2, 5, 17, 70]),
    share=st.sampled_from([0.05, 0.5, 0.95]),
    k=st.sampled_from([1, 3, 80]),
    seed=st.integers(0, 1000),
)
def test_donors_are_the_nearest_rows_that_have_the_column(kind, size, width, share, k, seed):
    rows = kind(table(70 + size, width, share, seed))
    assert_exact(rows[:70], rows[70:], k)


@pytest.mark.parametrize("kind", ["normal", "offset", "tiny", "huge"])
def test_few_pairs_are_rechecked_even_beside_a_rare_column(kind):
    rows = KINDS[kind](table(3000, 12, 0.1))
    rows[np.arange(3000) % 100 > 0, 0], rows[:, 1] = np.nan, np.nan
    with nk.search_report() as report:
        KNNImputer().fit(rows).transform(rows[1:100])
    assert report.screened == 99 * 3000  # Once for each row, however many gaps it has.
    assert report.rechecked < 0.05 * report.screened


def test_few_pairs_are_rechecked_in_a_time_series():
    rows = table(10_000, 3, 0.1) + np.arange(10_000)[:, None]
    with nk.search_report() as report:
        KNNImputer().fit(rows).transform(rows[-100:])
    assert 0 < report.rechecked < 0.1 * report.screened


def test_copies_are_not_rechecked():
    with nk.search_report() as report:
        KNNImputer().fit(np.ones((5000, 3))).transform([[1, np.nan, 1]])
    assert report.rechecked < 600


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("missing", [np.nan, -1])
@pytest.mark.parametrize("keep", [False, True])
def test_the_results_are_scikit_learns(weights, missing, keep):
    rows = table(300, 7, 0.4)
    rows[:, 2], rows[3:, 4], rows[250] = np.nan, np.nan, np.nan  # Empty, rare, and a bare query.
    rows[:3, 4] = 1, 2, 4
    rows = np.nan_to_num(rows, nan=missing)
    options = {"weights": weights, "missing_values": missing, "keep_empty_features": keep}
    found, expected = (
        kind(add_indicator=True, **options).fit(rows[:200]).transform(rows[200:])
        for kind in (KNNImputer, theirs.KNNImputer)
    )
    assert_allclose(found, expected, rtol=1e-6, strict=True)


def test_a_tie_goes_to_the_earlier_row():
    imputer = KNNImputer(n_neighbors=2).fit([[1, 10], [-1, 20], [1, 40], [-1, 80]])
    assert imputer.transform([[0, np.nan]]).tolist() == [[0, 15]]


def test_filling_in_place_does_not_feed_on_its_own_values(monkeypatch):
    rows = table(100, 5)
    expected = KNNImputer().fit_transform(rows)
    monkeypatch.setattr("numbaknn.sklearn._imputer.DEFAULT_MEMORY", 10_000)
    assert KNNImputer(copy=False).fit_transform(rows) is rows
    assert_array_equal(rows, expected)


def test_frames_keep_their_names_and_type():
    frame = pd.DataFrame(table(50, 3).astype(np.float32), columns=list("abc"))
    imputer = KNNImputer().set_output(transform="pandas")
    expected = theirs.KNNImputer().set_output(transform="pandas").fit_transform(frame)
    assert imputer.fit_transform(frame).dtypes.to_dict() == expected.dtypes.to_dict()
    with pytest.raises(ValueError, match="same order"):
        imputer.transform(frame[list("cba")])


def test_memory_stays_within_the_budget(monkeypatch):
    rows = table(4000, 6, 0.5)
    imputer = KNNImputer(n_neighbors=50).fit(rows)
    imputer.transform(rows[:5])  # Compiles.
    monkeypatch.setattr("numbaknn.sklearn._imputer.DEFAULT_MEMORY", 10**6)
    tracemalloc.start()
    imputer.transform(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6 + 5 * rows.nbytes
