"""Promise 7: bad input is refused, by an error that names the argument and the cause."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from engine.samples import read_only, sample
from numba import njit

import numbaknn as nk

FUNCTIONS = {
    "compute_distances": nk.compute_distances,
    "two_loop": nk.compute_distances_two_loop,
    "one_loop": nk.compute_distances_one_loop,
    "no_loop": nk.compute_distances_no_loop,
    "distance_blocks": lambda X, X_train: list(nk.distance_blocks(X, X_train)),
    "knn": lambda X, X_train: nk.knn(X, X_train, 1),
    "radius_neighbors": lambda X, X_train: nk.radius_neighbors(X, X_train, 1.0),
    "Index": lambda X, X_train: nk.Index(X_train).knn(X, 1),
}
GOOD = np.arange(6.0).reshape(3, 2)
BAD_ROWS = {
    "NaN": ([[0, 0], [0, 0], [0, np.nan]], "NaN or infinity at row 2, column 1"),
    "infinity": (np.float16([[0, 0], [-np.inf, 0]]), "NaN or infinity at row 1, column 0"),
    "masked": (np.ma.masked_equal(GOOD, 3), "masked"),
    "masked rows": (list(np.ma.masked_equal(GOOD, 3)), "masked"),
    "missing": (pd.DataFrame([[1, None]], dtype="Int64"), "row 0, column 1"),
    "None": ([[1, None]], "row 0, column 1"),
    "complex": (GOOD * 1j, "complex"),
    "text": ([["1", "2"]], "text"),
    "text column": (pd.DataFrame({"size": [1], "name": ["2"]}), "text"),
    "dates": (np.zeros((1, 2), "datetime64[s]"), "datetime"),
    "ragged": ([[1, 2], [3]], "equal width"),
    "sparse": (scipy.sparse.csr_array([[0, 1], [0, np.inf]]), "infinity at row 1, column 1"),
    "int64": (np.array([[0, 2**53 + 1]]), "integer that float64 cannot hold"),
    "largest int64": (np.array([[0, 2**63 - 1]]), "integer that float64 cannot hold"),
    "largest uint64": (np.array([[0, 2**64 - 1]], np.uint64), "integer that float64 cannot hold"),
    "integer among floats": ([[0.5, 2**53 + 1]], "integer that float64 cannot hold"),
    "integer column": (pd.DataFrame({"a": [0.5], "b": [2**53 + 1]}), "integer that float64"),
    "enormous integer": ([[0, 10**400]], "integer that float64 cannot hold"),
    "3-D": (np.zeros((2, 2, 2)), "2-D"),
    "0-D": (1.0, "2-D"),
}


def refused(message):
    return pytest.raises((ValueError, TypeError), match=message)


@pytest.mark.parametrize(("rows", "cause"), BAD_ROWS.values(), ids=BAD_ROWS)
def test_bad_rows(rows, cause):
    for function in FUNCTIONS.values():
        with refused(f"^X .*{cause}"):
            function(rows, GOOD)
        with refused(f"^X_train .*{cause}"):
            function(GOOD, rows)
    for function in nk.compute_distances, lambda X: nk.knn_graph(X, 1, include_self=True):
        with refused(f"^X .*{cause}"):
            function(rows)


@pytest.mark.parametrize("width", [3, 70])
@pytest.mark.parametrize(
    ("metric", "dtype", "value"),
    [
        ("euclidean", "f4", np.nan),
        ("cosine", "f8", np.inf),
        ("inner_product", "f2", -np.inf),
        ("manhattan", "i8", 2**60 + 1),
        ("chebyshev", "f8", np.nan),
    ],
)
def test_a_bad_cell_is_found_among_many(strategy, metric, width, dtype, value):
    for side, row in (0, 0), (0, 69), (1, 0), (1, 1237), (1, 2999):
        pair = sample("low_rank", 70, 3000, width, dtype)
        pair[side][row, width - 1] = value
        message = f"^{['X', 'X_train'][side]} .* row {row}, column {width - 1}$"
        with refused(message):
            nk.knn(*pair, 3, metric)
        with refused(message):
            nk.radius_neighbors(*pair, 0.0, metric)
        with refused(message):
            nk.Index(pair[1], metric).knn(pair[0], 3)
        with refused(message):
            nk.compute_distances(*pair, metric)


def test_a_bad_cell_is_refused_even_if_no_pair_needs_it(strategy):
    X, X_train = sample("gaussian", 20, 500, 6)
    X_train[300, 2] = np.nan
    with refused("X_train .* row 300, column 2"):
        nk.knn(X, X_train, 1, mask=np.arange(500) < 100)
    for function in FUNCTIONS.values():
        with refused("X_train .* row 300, column 2"):
            function(X[:0], X_train)
    with refused("X .* row 300, column 2"):
        nk.radius_neighbors(X_train, X[:0], 1.0)


def test_the_error_for_nan_says_where_in_its_attributes():
    with pytest.raises(nk.NonFiniteError) as caught:
        nk.knn(GOOD, BAD_ROWS["NaN"][0], 1)
    assert (caught.value.argument, caught.value.row, caught.value.column) == ("X_train", 2, 1)


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_bad_shapes(function):
    with refused("X and X_train have unequal widths: 3 and 2"):
        function(GOOD.T, GOOD)
    with refused("X_train must be 2-D"):
        function(GOOD, GOOD[0])
    with refused("no columns"):
        function(GOOD[:, :0], GOOD[:, :0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "^k .*0"),
        ({"k": -1}, "^k .*-1"),
        ({"k": 4}, "^k .*3"),
        ({"k": 2**70}, "^k "),
        ({"k": 2.0}, "^k must be an integer"),
        ({"k": True}, "^k must be an integer"),
        ({"k": 2, "mask": [True, False, False]}, "^k .*1"),
        ({"k": 2, "groups": [7, 8, 9], "train_groups": [8, 8, 7]}, "^k .*1"),
        (
            {"k": 2, "mask": [True, False, True], "groups": [5, 5, 0], "train_groups": [0, 1, 2]},
            "^k .*1",
        ),
        ({"mask": [True, True]}, "^mask "),
        ({"mask": [0, 1, 2]}, "^mask "),
        ({"mask": np.ones((3, 1), bool)}, "^mask "),
        ({"groups": [1, 2, 3]}, "train_groups"),
        ({"train_groups": [1, 2, 3]}, "groups"),
        ({"groups": [1, 2], "train_groups": [1, 2, 3]}, "^groups "),
        ({"groups": [1, 2, 3], "train_groups": [1, 2]}, "^train_groups "),
        ({"metric": "humming"}, "^metric .*euclidean.*'humming'"),
        ({"metric": lambda x, y: 0.0}, "^metric .*@njit"),
        ({"metric": "minkowski", "p": 0}, "^p "),
        ({"metric": "minkowski", "p": np.nan}, "^p "),
        ({"metric": "minkowski", "p": "3"}, "^p "),
        ({"memory": "plenty"}, "^memory "),
        ({"memory": -1}, "^memory "),
        ({"memory": 10}, "memory"),
    ],
)
def test_bad_options(options, message):
    with refused(message):
        nk.knn(GOOD, GOOD, **{"k": 1} | options)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, memory: nk.knn(X, X, 2, memory=memory),
        lambda X, memory: nk.radius_neighbors(X, X, 1.0, memory=memory),
        lambda X, memory: list(nk.distance_blocks(X, memory=memory)),
    ],
    ids=["knn", "radius_neighbors", "distance_blocks"],
)
def test_the_least_budget_that_a_refusal_names_is_enough(call):
    _, X = sample("gaussian", 1, 500, 50)
    with refused("memory must be at least") as caught:
        call(X, 100)
    least = re.search(r"at least ([\d,]+)", str(caught.value))[1]
    assert call(X, int(least.replace(",", "")))


def test_a_graph_has_one_row_fewer_on_offer_without_self():
    assert nk.knn_graph(GOOD, 3, include_self=True).indices.shape == (3, 3)
    with refused("^k .*2"):
        nk.knn_graph(GOOD, 3)


@pytest.mark.parametrize("radius", [np.nan, -1.0, "1"])
def test_a_bad_radius(radius):
    with refused("^radius "):
        nk.radius_neighbors(GOOD, GOOD, radius)


@pytest.mark.parametrize(
    "out",
    [
        np.empty((3, 4)),
        np.empty(9),
        np.empty((3, 3), int),
        read_only(np.empty((3, 3))),
        [[0] * 3] * 3,
    ],
)
def test_a_bad_out(out):
    with refused("^out "):
        nk.compute_distances(GOOD, GOOD, out=out)


def test_out_may_not_overwrite_an_input():
    X = np.eye(3)
    with refused("^out "):
        nk.compute_distances(X, np.eye(3), out=X.T)
    assert X.tolist() == np.eye(3).tolist()


def test_a_result_too_large_for_memory():
    X = np.broadcast_to(np.float32(1), (3_000_000, 2))
    for name in "compute_distances", "two_loop", "one_loop", "no_loop":
        with refused("36,000.0 GB.*distance_blocks"):
            FUNCTIONS[name](X, X)
    with refused("48,000.0 GB"):
        nk.knn(X, X, 1_000_000)


@njit
def fails_on_some_pairs(x, y):
    if x[0] == 2:
        raise ZeroDivisionError
    return np.nan if x[0] == 4 else 1.0


@pytest.mark.parametrize("row", [1, 2])
def test_a_users_metric_that_raises_or_returns_nan(row):
    with refused("^metric "):
        nk.knn(GOOD[row], GOOD, 1, fails_on_some_pairs)
    with refused("^metric "):
        nk.radius_neighbors(GOOD[row], GOOD, 2.0, fails_on_some_pairs)
    with refused("^metric "):
        nk.compute_distances(GOOD[row], GOOD, fails_on_some_pairs)


def test_a_users_metric_of_the_wrong_shape():
    with refused("^metric .*real number"):
        nk.knn(GOOD, GOOD, 1, njit(lambda x, y: x))
    with refused("^metric "):
        nk.knn(GOOD, GOOD, 1, njit(lambda x: 0.0))
