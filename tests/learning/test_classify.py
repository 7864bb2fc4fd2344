"""`classify` and `vote`, from Python."""

import datetime
import enum
import subprocess
import sys
import tracemalloc

import naive
import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from learning import ballots
from learning.ballots import blobs, lattice
from numpy.testing import assert_array_equal

import numbaknn as nk
from numbaknn._learning import tally
from numbaknn._runtime import launch
from numbaknn.sklearn import KNeighborsClassifier

LINE = np.arange(4.0).reshape(4, 1)
Colour = enum.Enum("Colour", "RED GREEN BLUE")


def softmax(distances):
    return np.exp(-distances / 0.7)


@given(
    seed=st.integers(0, 1000),
    k=st.integers(1, 60),
    num_classes=st.sampled_from([1, 2, 5, 1000]),
    metric=st.sampled_from(["euclidean", "manhattan", "cosine"]),
)
@pytest.mark.parametrize("weights", ["uniform", "distance", softmax])
@pytest.mark.parametrize("ties", ["smallest", "nearest"])
def test_it_agrees_with_the_oracle(seed, k, num_classes, metric, weights, ties):
    rows, y = lattice(80, num_classes, seed)
    X, X_train, y = rows[:20], rows[20:], y[20:] * 1024 - 2048
    expected = ballots.classify(X, X_train, y, k, metric, weights, ties)
    assert nk.classify(X, X_train, y, k, metric, weights, ties=ties).tolist() == expected
    assert nk.vote(nk.knn(X, X_train, k, metric), y, weights, ties).tolist() == expected


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_a_large_vote_is_shared_among_threads(weights, monkeypatch):
    launches = []
    monkeypatch.setattr(launch, "SHORT_SECONDS", 0)  # Even on a busy machine.
    monkeypatch.setattr(tally, "run", lambda *call: launches.append(call[2]) or launch.run(*call))
    X, y = lattice(1500, 7, 0)
    expected = ballots.classify(X, X[:100], y[:100], 40, "euclidean", weights)
    assert nk.vote(nk.knn(X, X[:100], 40), y[:100], weights).tolist() == expected
    (work,) = launches
    assert work.items > work.workers >= min(2, numba.get_num_threads())


def test_vote_takes_neighbours_as_other_libraries_store_them():
    distances, indices = nk.knn(LINE, LINE, 2)
    found = distances.astype(np.float32), np.asfortranarray(indices, np.uint32)
    assert nk.vote(found, [7, 5, 6, 4], "distance").tolist() == [7, 5, 6, 4]


def test_a_tied_vote():
    y = ["c", "b", "b", "c"]
    assert nk.classify([[0]], LINE, y, 4).tolist() == ["b"]
    assert nk.classify([[0]], LINE, y, 4, ties="nearest").tolist() == ["c"]


@pytest.mark.parametrize("weights", ["distance", lambda distances: 1 / distances**2])
def test_exact_matches_take_all_the_weight(weights):
    X_train = [[0], [0], [0], [1e-100], [1e-100], [1e-100]]
    with np.errstate(divide="ignore"):
        assert nk.classify([[0]], X_train, [1, 2, 2, 1, 1, 1], 6, weights=weights) == [2]


@pytest.mark.parametrize("scale", [2.0**-1070, 1, 2.0**1020])
def test_inverse_weights_do_not_depend_on_the_scale(scale):
    X_train = np.array([[1], [4], [5], [6]]) * scale
    assert nk.classify([[0]], X_train, [7, 3, 3, 3], 4, weights="distance") == [7]
    assert nk.classify([[-4 * scale]], X_train, [7, 3, 3, 3], 4, weights="distance") == [3]


def test_a_weights_function_cannot_change_the_callers_distances():
    found = nk.knn(LINE, LINE, 2)
    nk.vote(found, [0, 0, 1, 1], lambda distances: np.exp(distances, out=distances))
    assert found.distances.tolist() == [[0, 1]] * 4


# Each is in rising order.
LABELS = {
    "bool": np.array([False, True]),
    "int8": np.int8([-128, 127]),
    "big-endian": np.array([1, 256], ">i4"),
    "int64": np.array([-(2**63), 2**63 - 1]),
    "uint64": np.array([1, 2**64 - 1], np.uint64),
    "float": np.float16([-0.5, 0.25]),
    "text": np.array(["cat", "dog"]),
    "bytes": np.array([b"a", b"b"]),
    "dates": np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
    "date objects": [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
    "tuples": [(1, 2), (1, 3)],
    "enums": [Colour.BLUE, Colour.RED],
    "text and numbers": ["1", 1],
    "integers beyond float64": [0.5, 2**53 + 1],
    "series": pd.Series(["a", "b"], index=[1, 0]),
    "categories": pd.Categorical(["a", "b"]),
}


@pytest.mark.parametrize("y", LABELS.values(), ids=LABELS)
def test_labels_of_any_type(y):
    predicted = nk.classify(LINE[:2], LINE[:2], y, 1)
    assert list(predicted) == list(y)
    assert not isinstance(y, np.ndarray) or predicted.dtype == y.dtype
    assert list(nk.classify(LINE[:2], LINE[:2], y, 2)) == [next(iter(y))] * 2


def test_shapes():
    y = pd.DataFrame({"label": [5, 6, 7, 8]})
    assert nk.classify(LINE, LINE, y, 1).tolist() == [5, 6, 7, 8]
    assert nk.classify([2.2], LINE, y, 1).tolist() == [7]
    assert nk.vote(nk.knn([2.2], LINE, 1), y).tolist() == [7]
    assert nk.classify(LINE[:0], LINE, y, 3, weights="distance").shape == (0,)
    assert nk.vote(nk.knn(LINE[:0], LINE, 3), y).shape == (0,)


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_filters_and_the_power_reach_the_search(memory):
    X, y = blobs(300)
    groups = np.array(list("abc") * 100)
    options = {"p": 3, "mask": np.arange(300) % 7 > 0, "groups": groups, "train_groups": groups}
    predicted = nk.classify(X, X, y, 100, "minkowski", "distance", memory=memory, **options)
    assert predicted.tolist() == ballots.classify(X, X, y, 100, "minkowski", "distance", **options)


@pytest.mark.parametrize("weights", ["distance", softmax])
def test_all_the_neighbours_need_not_fit_the_budget(weights):
    X, y = blobs(4000)
    expected = nk.classify(X, X[:500], y[:500], 200, weights=weights)
    nk.classify(X, X[:500], y[:500], 200, weights=weights, memory=2_000_000)  # This may compile.
    tracemalloc.start()
    predicted = nk.classify(X, X[:500], y[:500], 200, weights=weights, memory=2_000_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(predicted, expected)
    assert peak < 2_000_000 + predicted.nbytes


def test_a_bad_cell_in_a_later_block_keeps_its_row_number():
    X, y = blobs(300)
    queries = X.copy()
    queries[299, 1] = np.nan
    with pytest.raises(nk.NonFiniteError, match=r"^X .* row 299, column 1"):
        nk.classify(queries, X, y, 100, memory="1MB")


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_there_is_one_progress_bar(capsys, memory):
    X, y = blobs(300)
    nk.classify(X, X, y, 100, memory=memory, progress=True)
    printed = capsys.readouterr().err
    assert "100%" in printed
    assert printed.count("\n") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y_train": [0, 1, 2]}, "^y_train has 3 labels, but X_train has 4 rows"),
        ({"y_train": np.eye(4)}, "^y_train must hold one label a row"),
        ({"y_train": "abcd"}, "^y_train must hold one label a row"),
        ({"y_train": [0, 1, np.nan, 1]}, "^y_train has a missing label at row 2"),
        ({"y_train": ["a", None, "b", "b"]}, "^y_train has a missing label at row 1"),
        ({"y_train": ["a", np.nan, "b", "b"]}, "^y_train has a missing label at row 1"),
        ({"y_train": pd.array(["a", "b", "c", pd.NA])}, "^y_train has a missing label at row 3"),
        ({"y_train": np.ma.masked_equal([0, 1, 2, 3], 2)}, "^y_train has masked"),
        ({"y_train": [{}, {}, {}, {}]}, "^y_train holds a value that cannot be a label"),
        ({"k": 0}, "^k "),
        ({"k": 5}, "^k "),
        ({"k": 2**70}, "^k "),
        ({"k": 2.0}, "^k must be an integer"),
        ({"X": LINE[:0], "k": 5}, "^k "),
        ({"groups": [1, 2], "train_groups": [1, 2, 3, 4]}, "^groups "),
        ({"ties": "random"}, "^ties .*'random'"),
        ({"weights": "inverse"}, "^weights .*'inverse'"),
        ({"weights": [1, 2]}, "^weights must be"),
        ({"weights": "distance", "metric": "inner_product"}, "^weights.*negative"),
        ({"weights": lambda d: d[:, 0]}, r"^weights .*shape \(4, 2\), not \(4,\)"),
        ({"weights": lambda d: 0.5 - d}, "^weights returned -0.5 for distance 1.0"),
        ({"weights": lambda d: d * np.nan}, "^weights returned nan"),
        ({"weights": lambda d: d * 0}, "^weights add up to 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        nk.classify(**{"X": LINE, "X_train": LINE, "y_train": [0, 1, 0, 1], "k": 2} | options)


@pytest.mark.parametrize(
    "y", [["a", "b", None, "a"], ["a", "b", np.nan, "a"], pd.array(["a", "b", pd.NA, "a"])]
)
def test_the_estimators_refuse_a_missing_label_too(y):
    with pytest.raises(ValueError, match="y has a missing label at row 2"):
        KNeighborsClassifier(1).fit(LINE, y)


def test_vote_refuses_neighbours_that_it_cannot_use():
    with pytest.raises(ValueError, match="y_train has 3 labels"):
        nk.vote(nk.knn(LINE, LINE, 2), [0, 1, 2])
    with pytest.raises(ValueError, match="neighbors must be"):
        nk.vote(naive.radius_neighbors(LINE, LINE, 1), [0, 1, 2, 3])
    with pytest.raises(ValueError, match="negative"):
        nk.vote(nk.knn(LINE, LINE, 2, "inner_product"), [0, 1, 2, 3], "distance")


def test_only_the_extras_need_their_libraries():
    program = """
import sys
sys.modules.update(sklearn=None, scipy=None, matplotlib=None)
import numbaknn as nk
X, y = [[0], [1], [8], [9]], list("aabb")
print(nk.classify([7], X, y, 1), nk.cross_validate_k(X, y, [1], 2))
for extra in lambda: __import__("numbaknn.sklearn"), lambda: nk.plot_accuracy([1], [[1]]):
    try:
        extra()
    except ImportError as error:
        print(str(error).split()[-1])
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.splitlines() == ["['b'] [[1. 1.]]", "'numbaknn[sklearn]'", "'numbaknn[plot]'"]
