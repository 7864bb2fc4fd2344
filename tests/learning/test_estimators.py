"""`numbaknn.sklearn` against the estimators that it stands in for."""

import inspect

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.neighbors as theirs
from learning.ballots import blobs
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

import numbaknn.sklearn as ours

ROWS, CLASSES = blobs(150)
QUERIES, X, Y = ROWS[:30], ROWS[30:], CLASSES[30:]
LABELS = {
    "integers": Y * 10 - 5,
    "text": np.array(["pear", "fig", "lime"])[Y],
    "two outputs": np.stack([Y, X[:, 0] > 0], axis=1),
}
VALUES = {"one output": np.sin(X[:, 0]), "a column": X[:, :1] ** 2, "two outputs": X[:, :2] ** 3}
WEIGHTS = ["uniform", None, "distance", lambda distances: 1 / (1 + distances)]
SIZES = {"KNeighbors": {"n_neighbors": 4}, "RadiusNeighbors": {"radius": 3}}


def both(name, y=None, **parameters):
    return [getattr(module, name)(**parameters).fit(X, y) for module in (ours, theirs)]


def assert_close(found, expected):
    """Compare numbers, or any nesting of tuples, lists and object arrays of them."""
    if isinstance(expected, tuple | list) or expected.dtype == object:
        for part, expected_part in zip(found, expected, strict=True):
            assert_close(part, expected_part)
    else:
        assert_allclose(found, expected, rtol=1e-7, atol=1e-7, strict=True)


def assert_same_graph(found, expected):
    assert (type(found), found.nnz) == (type(expected), expected.nnz)
    assert_close(found.toarray(), expected.toarray())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ours.__all__)
def test_check_estimator(name):
    results = check_estimator(getattr(ours, name)(), on_fail=None)
    assert len(results) > 30
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("name", ours.__all__)
def test_the_same_parameters_methods_and_attributes(name):
    def parameters(function):
        listed = inspect.signature(function).parameters.values()
        return [(p.name, p.kind, p.default) for p in listed if p.kind != p.VAR_KEYWORD]

    model, original = both(name, Y)
    assert parameters(type(model)) == parameters(type(original))
    for attribute in dir(original):
        if attribute.endswith("_") and not attribute.startswith("_"):
            assert_array_equal(getattr(model, attribute), getattr(original, attribute))
        elif inspect.ismethod(method := getattr(original, attribute, None)) and attribute[0] != "_":
            assert parameters(getattr(model, attribute)) == parameters(method), attribute


@pytest.mark.parametrize("kind", SIZES)
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("y", LABELS.values(), ids=LABELS)
def test_classifiers(kind, weights, y):
    model, original = both(f"{kind}Classifier", y, weights=weights, **SIZES[kind])
    for queries in QUERIES, None:
        assert_array_equal(model.predict(queries), original.predict(queries), strict=True)
        assert_close(model.predict_proba(queries), original.predict_proba(queries))


@pytest.mark.parametrize("kind", SIZES)
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("y", VALUES.values(), ids=VALUES)
def test_regressors(kind, weights, y):
    model, original = both(f"{kind}Regressor", y, weights=weights, **SIZES[kind])
    for queries in QUERIES, X, None:
        assert_close(model.predict(queries), original.predict(queries))
    assert model.score(None, y) == pytest.approx(original.score(None, y))


@pytest.mark.parametrize(
    "parameters",
    [
        *({"metric": name} for name in ["euclidean", "l2", "sqeuclidean", "cosine", "p"]),
        *({"metric": name} for name in ["manhattan", "l1", "cityblock", "chebyshev", "infinity"]),
        *({"p": p} for p in [1, 1.5, 3, np.inf]),
        {"p": None, "metric_params": {"p": 3}},
        {"algorithm": "kd_tree", "leaf_size": 5, "n_jobs": -1},
    ],
    ids=str,
)
def test_metric_spellings(parameters):
    model, original = both("NearestNeighbors", **parameters)
    assert_close(model.kneighbors(QUERIES), original.kneighbors(QUERIES))
    assert model.effective_metric_ == original.effective_metric_
    assert model.effective_metric_params_ == original.effective_metric_params_


def test_a_users_metric():
    model, original = both("NearestNeighbors", metric=njit(lambda x, y: abs(x[0] - y[0])))
    assert_close(model.kneighbors(QUERIES), original.kneighbors(QUERIES))


@pytest.mark.parametrize("queries", [QUERIES, None], ids=["queries", "X=None"])
def test_searches(queries):
    model, original = both("NearestNeighbors")
    assert_close(model.kneighbors(queries, 7, False), original.kneighbors(queries, 7, False))
    expected = original.radius_neighbors(queries, 1.2, sort_results=True)
    assert_close(model.radius_neighbors(queries, 1.2), expected)
    assert_close(model.radius_neighbors(queries, 1.2, return_distance=False), expected[1])
    for method in "kneighbors_graph", "radius_neighbors_graph":
        for mode in "connectivity", "distance":
            assert_same_graph(*(getattr(m, method)(queries, mode=mode) for m in (model, original)))


@pytest.mark.parametrize("kind", SIZES)
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_transformers(kind, mode):
    model, original = both(f"{kind}Transformer", mode=mode, **SIZES[kind])
    assert_same_graph(model.transform(QUERIES), original.transform(QUERIES))
    assert_same_graph(model.fit_transform(X), original.fit_transform(X))
    assert_array_equal(model.get_feature_names_out(), original.get_feature_names_out())


def test_without_x_a_row_finds_its_duplicates_but_not_itself():
    model = ours.NearestNeighbors(n_neighbors=2).fit(np.ones((3, 2)))
    others = [[1, 2], [0, 2], [0, 1]]
    assert model.kneighbors(return_distance=False).tolist() == others
    assert [list(rows) for rows in model.radius_neighbors(return_distance=False)] == others


@pytest.mark.filterwarnings("ignore:Outlier label")
@pytest.mark.parametrize(
    ("y", "label"),
    [("integers", -1), ("integers", 5), ("text", "most_frequent"), ("two outputs", [2, 7])],
)
def test_outlier_labels(y, label):
    model, original = both("RadiusNeighborsClassifier", LABELS[y], outlier_label=label)
    assert model.outlier_label_ == original.outlier_label_
    for queries in QUERIES, QUERIES + 100:
        assert_array_equal(model.predict(queries), original.predict(queries), strict=True)
        assert_close(model.predict_proba(queries), original.predict_proba(queries))


def test_queries_with_no_neighbours():
    far, classifier = QUERIES[:2] + 100, ours.RadiusNeighborsClassifier()
    with pytest.raises(ValueError, match=r"No neighbors found for test samples \[0 1\]"):
        classifier.fit(X, Y).predict(far)
    classifier.set_params(outlier_label="a long label").fit(X, LABELS["text"])
    assert classifier.predict(far).tolist() == ["a long label"] * 2
    with pytest.warns(UserWarning, match="not in training classes"):
        assert not classifier.predict_proba(far).any()
    with pytest.warns(UserWarning, match="predicting NaN"):
        predicted = ours.RadiusNeighborsRegressor(1e-9).fit(X, Y).predict([X[0], far[0]])
    assert_array_equal(predicted, [Y[0], np.nan])


@pytest.mark.parametrize("name", ["KNeighborsClassifier", "KNeighborsRegressor"])
def test_changing_the_data_after_fit_changes_nothing(name):
    rows, y = X.copy(), Y.astype(np.float64)
    model = getattr(ours, name)().fit(rows, y)
    expected = model.predict(QUERIES)
    rows[:], y[:] = 0, 0
    assert_array_equal(model.predict(QUERIES), expected)


def test_column_names_are_checked():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = ours.KNeighborsClassifier(1).fit(frame, pd.Series(Y))
    assert model.feature_names_in_.tolist() == list("abcd")
    assert model.score(frame, Y) == 1
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("dcba")])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"metric": "precomputed"}, "metric='precomputed' is not supported"),
        ({"metric": "hamming"}, "metric='hamming' is not supported"),
        ({"metric": lambda x, y: 0}, "metric .*@njit"),
        ({"metric_params": {"w": np.ones(4)}}, r"metric_params\['w'\] is not supported"),
        ({"p": 0}, "^p "),
        ({"n_neighbors": 0}, "^n_neighbors "),
        ({"n_neighbors": 2.5}, "^n_neighbors "),
        ({"n_neighbors": None}, "^n_neighbors "),
        ({"n_neighbors": 120}, "^n_neighbors = 120, but only 119 rows"),
        ({"weights": "inverse"}, "^weights "),
        ({"algorithm": "fast"}, "^algorithm "),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_parameters_that_are_refused(parameters, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ours.KNeighborsClassifier(**parameters).fit(X, Y).predict(None)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.ma.masked_greater(X, 2), "^X has masked"),
        (np.where(X[7, 2] == X, np.nan, X), "^X holds NaN or infinity at row 7, column 2"),
        (np.full(X.shape, 2**53 + 1), "integer that float64 cannot hold"),
    ],
    ids=["masked", "NaN", "large integers"],
)
def test_rows_that_are_refused(rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ours.KNeighborsRegressor().fit(rows, Y)
    with pytest.raises((ValueError, TypeError), match=message):
        ours.KNeighborsRegressor().fit(X, Y).predict(rows)


def test_other_refusals():
    with pytest.raises(TypeError, match="y is sparse"):
        ours.KNeighborsClassifier().fit(X, scipy.sparse.csr_array(X > 0))
    with pytest.raises(TypeError, match="outlier_label 'none'"):
        ours.RadiusNeighborsClassifier(outlier_label="none").fit(X, Y)
    with pytest.raises(TypeError, match="radius must be a number"):
        ours.NearestNeighbors().fit(X).radius_neighbors(X[:2], radius=np.ones(2))
    with pytest.raises(NotFittedError):
        ours.KNeighborsTransformer().transform(X)
