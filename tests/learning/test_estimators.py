"""`numbaknn.sklearn` against the estimators that it stands in for."""

import inspect
import sys

import naive
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.impute
import sklearn.neighbors as theirs
from learning.ballots import blobs
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.utils.estimator_checks import check_estimator

import numbaknn as nk
import numbaknn.sklearn as ours
from numbaknn._runtime.gate import available_threads
from numbaknn._runtime.launch import run
from numbaknn._search.strategies import restricted_to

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
CLASS_NAMES = [name for name in ours.__all__ if name[0].isupper()]
COVARIANCE = np.cov(X.T)


def both(name, y=None, rows=X, **parameters):
    modules = ours, sklearn.impute if name == "KNNImputer" else theirs
    return [getattr(module, name)(**parameters).fit(rows, y) for module in modules]


def parameters(function):
    listed = inspect.signature(function).parameters.values()
    return [(p.name, p.kind, p.default) for p in listed if p.kind != p.VAR_KEYWORD]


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
@pytest.mark.parametrize("name", CLASS_NAMES)
def test_check_estimator(name):
    results = check_estimator(getattr(ours, name)(), on_fail=None)
    assert len(results) > 30
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("name", CLASS_NAMES)
def test_the_same_parameters_methods_and_attributes(name):
    model, original = both(name, Y)
    assert isinstance(model, type(original))
    assert parameters(type(model)) == parameters(type(original))
    for attribute in dir(original):
        if attribute.endswith("_") and not attribute.startswith("_"):
            assert getattr(model, attribute) == pytest.approx(getattr(original, attribute))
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
        *({"metric": name} for name in ["euclidean", "l2", "sqeuclidean", "cosine"]),
        *({"metric": name} for name in ["manhattan", "l1", "cityblock", "chebyshev", "infinity"]),
        *({"p": p} for p in [1, 1.5, 3, np.inf]),
        {"p": None, "metric_params": {"p": 3}},
        {"metric": "correlation"},
        {"p": 3, "metric_params": {"w": [1, 2, 0, 4]}},
        {"metric": "seuclidean", "metric_params": {"V": X.var(axis=0)}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.linalg.inv(COVARIANCE)}},
        {"metric": "mahalanobis", "metric_params": {"V": COVARIANCE}},
        {"metric": "nan_euclidean", "metric_params": {"squared": True}},
        {"algorithm": "kd_tree", "leaf_size": 5, "n_jobs": -1},
    ],
    ids=lambda parameters: str(parameters)[:55],
)
def test_metric_spellings(parameters):
    model, original = both("NearestNeighbors", **parameters)
    assert_close(model.kneighbors(QUERIES), original.kneighbors(QUERIES))
    assert model.effective_metric_ == original.effective_metric_
    assert_equal(model.effective_metric_params_, original.effective_metric_params_)


def test_the_spelling_p_uses_p():
    assert ours.NearestNeighbors(metric="p", p=1).fit(X).effective_metric_ == "manhattan"


def test_a_users_metric():
    model, original = both("NearestNeighbors", metric=njit(lambda x, y: abs(x[0] - y[0])))
    assert_close(model.kneighbors(QUERIES), original.kneighbors(QUERIES))


def test_metrics_that_only_numbaknn_has():
    for metric, options in ("inner_product", {}), ("euclidean", {"box": 2.0}):
        expected = nk.knn(QUERIES, X, 5, nk.Metric(metric, **options))
        for given in {"metric_params": options}, {"metric": nk.Metric(metric, **options)}:
            model = ours.NearestNeighbors(**{"metric": metric} | given).fit(X)
            assert_equal(model.kneighbors(QUERIES), expected)


def scaled_gap(x, y, scale):
    return scale * np.abs(x - y).sum()


GRID = np.random.default_rng(0).integers(4, size=(40, 2)).astype(float)  # Full of ties and copies.
GRID_DISTANCES = pairwise_distances(GRID, metric="manhattan")
WITHOUT_KERNELS = {
    "function": (GRID, {"metric": scaled_gap, "metric_params": {"scale": 1}}),
    "pyfunc": (GRID, {"metric": "pyfunc", "metric_params": {"func": scaled_gap, "scale": 1}}),
    "DistanceMetric": (GRID, {"metric": DistanceMetric.get_metric("manhattan")}),
    "matrix": (GRID_DISTANCES, {"metric": "precomputed"}),
    "graph": (None, {"metric": "precomputed"}),
}


@pytest.mark.parametrize(("rows", "options"), WITHOUT_KERNELS.values(), ids=WITHOUT_KERNELS)
def test_searches_without_a_kernel_break_ties_alike(rows, options, monkeypatch):
    monkeypatch.setattr("numbaknn.sklearn._exhaustive.DEFAULT_MEMORY", 20_000)  # Several blocks.
    plain, radii = ours.NearestNeighbors(p=1).fit(GRID), np.arange(len(GRID)) % 3
    rows = plain.radius_neighbors_graph(GRID, 4, "distance") if rows is None else rows
    model = ours.NearestNeighbors(**options).fit(rows)
    for queries, plain_queries in (rows, GRID), (None, None):
        for k in 1, 7:
            assert_close(model.kneighbors(queries, k), plain.kneighbors(plain_queries, k))
        for radius in 0, 2, radii:
            expected = plain.radius_neighbors(plain_queries, radius)
            assert_close(model.radius_neighbors(queries, radius), expected)


def test_a_graph_without_its_diagonal_keeps_each_rows_nearest():
    graph = ours.kneighbors_graph(X, 4, mode="distance")
    model = ours.NearestNeighbors(n_neighbors=3, metric="precomputed").fit(graph)
    assert_close(model.kneighbors(), nk.knn_graph(X, 3))


def test_bad_distances_are_refused():
    model = ours.KNeighborsClassifier(1, metric="precomputed")
    with pytest.raises(ValueError, match="must be square"):
        model.fit(X**2, Y)
    model.fit(np.eye(2), [0, 1])
    with pytest.raises(ValueError, match="has 3 features"):
        model.predict(np.ones((1, 3)))
    with pytest.raises(ValueError, match="indices must be < 2"):
        model.predict(scipy.sparse.csr_array(([1.0], [7], [0, 1]), shape=(1, 2)))
    with pytest.raises(ValueError, match="radius must be"):
        ours.NearestNeighbors(metric="precomputed").fit(np.eye(2)).radius_neighbors(None, [1] * 3)


def test_a_radius_for_each_query():
    model, original = both("NearestNeighbors", algorithm="ball_tree")
    radii = np.linspace(0, 2, len(QUERIES))
    expected = original.radius_neighbors(QUERIES, radii, sort_results=True)
    assert_close(model.radius_neighbors(QUERIES, radii), expected)


@pytest.mark.parametrize("container", [scipy.sparse.csr_matrix, scipy.sparse.coo_array])
def test_sparse_rows_give_the_results_of_dense_ones(container):
    rows, queries = X * (X > 0), QUERIES * (QUERIES > 0)
    dense, sparse = (
        ours.KNeighborsClassifier(metric="cosine").fit(given, Y)
        for given in (rows, container(rows))
    )
    for given, plain in (container(queries), queries), (queries, queries), (None, None):
        assert_equal(sparse.kneighbors(given), dense.kneighbors(plain))
    assert_equal(
        ours.NearestNeighbors(metric="cosine").fit(sparse).kneighbors(), dense.kneighbors()
    )


def test_packed_bits_give_the_results_of_bools():
    packed = nk.PackedBits(np.packbits(X > 0, axis=1), width=4)
    models = (ours.KNeighborsClassifier(metric="jaccard").fit(rows, Y) for rows in (packed, X > 0))
    assert_equal(*(model.predict_proba(packed) for model in models))


@pytest.mark.parametrize("name", ["kneighbors_graph", "radius_neighbors_graph"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [False, True, "auto"])
def test_graph_functions(name, mode, include_self):
    function, original = getattr(ours, name), getattr(theirs, name)
    assert parameters(function) == parameters(original)
    options = {"mode": mode, "include_self": include_self, "p": 1}
    for given in X, ours.NearestNeighbors(p=1).fit(X):
        assert_same_graph(function(given, 2, **options), original(X, 2, **options))


def test_local_outlier_factor():
    model, original = both("LocalOutlierFactor", contamination=0.1)
    assert_array_equal(model.fit_predict(X), original.fit_predict(X))
    model, original = both("LocalOutlierFactor", novelty=True)
    assert_close(model.decision_function(QUERIES), original.decision_function(QUERIES))
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="same order"):
        model.fit(frame).predict(frame[list("dcba")])


@pytest.mark.parametrize("name", [name for name in CLASS_NAMES if name != "KNNImputer"])
def test_n_jobs_holds_in_every_launch(name, monkeypatch):
    limits = []

    def counted(task, job, work, bar=None):
        limits.append(available_threads())
        return run(task, job, work, bar)

    def most_threads(n_jobs):
        limits.clear()
        model = getattr(ours, name)(n_jobs=n_jobs)
        if "weights" in model.get_params():
            model.set_params(weights="distance")
        model.fit(rows, labels)
        for method in "predict", "kneighbors", "radius_neighbors":
            getattr(model, method, len)(rows)
        return max(limits)

    rows, labels = blobs(1000)
    for module in list(sys.modules.values()):
        if module.__name__.startswith("numbaknn.") and vars(module).get("run") is run:
            monkeypatch.setattr(module, "run", counted)
    assert most_threads(1) == 1
    assert most_threads(None) == available_threads()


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
    with pytest.warns(UserWarning, match="not in training classes"):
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
        ({"metric": "nearby"}, "^metric must be one of .*'nearby'"),
        ({"metric": "seuclidean"}, "needs metric_params={'V'"),
        ({"metric": lambda x, y: np.nan}, "^metric returned NaN"),
        ({"metric_params": {"weights": np.ones(4)}}, "'weights'"),
        ({"p": 0}, "'p' parameter"),
        ({"p": None}, "^p must be given"),
        ({"n_neighbors": 0}, "'n_neighbors' parameter"),
        ({"n_neighbors": None}, "^n_neighbors "),
        ({"n_neighbors": 120}, "n_neighbors = 120, n_samples_fit = 120"),
        ({"weights": "inverse"}, "'weights' parameter"),
        ({"algorithm": "fast"}, "'algorithm' parameter"),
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
    with pytest.raises(NotFittedError):
        ours.KNeighborsTransformer().transform(X)


@pytest.mark.parametrize("change", [0, 1])
def test_the_training_rows_as_queries_are_searched_as_a_graph(change):
    rows = np.random.default_rng(0).normal(size=(700, 20))
    model, queries = ours.NearestNeighbors().fit(rows), rows.copy()
    queries[-1, -1] += change
    with restricted_to("symmetric", "bytes"), nk.search_report() as report:
        found = model.kneighbors(queries)
    assert ("symmetric" in report.served) == (not change)
    assert_equal(tuple(found), naive.knn(queries, rows, 5))
