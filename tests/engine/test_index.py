"""What an `Index` promises beyond the searches of `test_search.py`."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import naive
import numpy as np
import pytest
from engine.checks import SCREENED_METRICS, assert_same, power_for
from engine.samples import KINDS, first_column_counts_double, read_only, sample

import numbaknn as nk


@pytest.mark.parametrize("width", [3, 80])
def test_changing_the_array_later_does_not_change_the_index(strategy, width):
    X, X_train = sample("low_rank", 10, 800, width)
    expected, index = naive.knn(X, X_train, 5), nk.Index(X_train)
    X_train[:] = np.nan
    assert_same(index.knn(X, 5), expected)


def test_its_rows_cannot_be_written():
    _, X_train = sample("gaussian", 1, 30, 4, np.float32)
    index = nk.Index(X_train)
    assert len(index) == 30
    assert_same(index.rows, X_train)
    with pytest.raises(ValueError, match="read-only"):
        index.rows[0] = 0


def test_only_rows_that_cannot_change_are_shared():
    _, X_train = sample("gaussian", 1, 30, 4)
    frozen, frozen_view = read_only(X_train), X_train.view()
    frozen_view.flags.writeable = False
    assert np.shares_memory(nk.Index(frozen, copy=False).rows, frozen)
    for rows in X_train, frozen_view:
        with pytest.raises(ValueError, match="copy"):
            nk.Index(rows, copy=False)


@pytest.mark.parametrize("metric", ["cosine", "minkowski", first_column_counts_double])
@pytest.mark.parametrize("width", [3, 80])
def test_it_pickles(strategy, metric, width):
    X, X_train = sample("low_rank", 10, 400, width, np.float32)
    stored = pickle.dumps(nk.Index(X_train, metric, p=power_for(metric)))
    assert_same(pickle.loads(stored).knn(X, 5), nk.knn(X, X_train, 5, metric, p=power_for(metric)))


def test_many_threads_query_it_at_once(strategy):
    X, X_train = sample("low_rank", 64, 3000, 16, np.float32)
    index = nk.Index(X_train)
    with ThreadPoolExecutor(8) as pool:
        distances, indices = zip(*pool.map(lambda x: index.knn(x, 5), X), strict=True)
    assert_same((np.array(distances), np.array(indices)), naive.knn(X, X_train, 5))


@pytest.mark.parametrize("metric", SCREENED_METRICS)
@pytest.mark.parametrize("width", [3, 70])
def test_one_query_fills_the_callers_buffers(strategy, metric, width):
    for kind in KINDS:
        X, X_train = sample(kind, 5, 300, width)
        index = nk.Index(X_train, metric)
        found, scratch = (np.empty((5, 4)), np.empty((5, 4), np.int64)), index.scratch(4)
        for x, distances, indices in zip(X, *found, strict=True):
            index.knn_into(x, distances, indices, scratch)
        assert_same(found, naive.knn(X, X_train, 4, metric), kind)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("x", np.zeros(5)),
        ("x", np.full(4, np.nan)),
        ("distances", np.empty(3, np.float32)),
        ("distances", read_only(np.empty(3))),
        ("distances", np.empty(6)[::2]),
        ("indices", np.empty(2, np.int64)),
        ("indices", np.empty(3, np.int32)),
        ("scratch", np.empty(1, np.uint8)),
    ],
)
def test_unfit_buffers_are_refused(name, value):
    index = nk.Index(sample("gaussian", 1, 30, 4)[1])
    good = {"x": np.zeros(4), "distances": np.empty(3), "indices": np.empty(3, np.int64)}
    with pytest.raises((ValueError, TypeError), match=f"(?i){name}|two buffers"):
        index.knn_into(**good | {"scratch": index.scratch(3), name: value})


STORED = Path(__file__).parent / "data" / "index-format-1.pickle"


def test_an_index_stored_in_format_1_opens():
    index = pickle.loads(STORED.read_bytes())
    X_train = np.arange(60, dtype=np.float32).reshape(20, 3) ** 2 % 17
    assert_same(index.rows, X_train)
    assert_same(index.knn(X_train, 4), nk.knn(X_train, X_train, 4, "minkowski", p=3))


def test_an_index_of_a_later_format_is_refused():
    stored = pickle.loads(STORED.read_bytes()).__getstate__() | {"format": 99}
    with pytest.raises(ValueError, match="format 99"):
        nk.Index.__new__(nk.Index).__setstate__(stored)
