"""The estimators at work inside scikit-learn, and stored."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import sklearn.neighbors as theirs
from learning.ballots import blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, Isomap, trustworthiness
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import numbaknn.sklearn as ours

X, Y = blobs(120)
STORED = Path(__file__).with_name("classifier-format-1.pickle")


def test_a_grid_search_over_a_pipeline_in_two_processes():
    def scores(module, n_jobs):
        pipeline = make_pipeline(StandardScaler(), module.KNeighborsClassifier())
        grid = {"kneighborsclassifier__n_neighbors": [1, 6], "kneighborsclassifier__p": [1, 2]}
        search = GridSearchCV(pipeline, grid, cv=3, n_jobs=n_jobs, error_score="raise")
        return search.fit(X, Y).cv_results_["mean_test_score"]

    assert_array_equal(scores(ours, 2), scores(theirs, 1))


@pytest.mark.filterwarnings("error")  # Unsorted graphs only draw a warning.
def test_graphs_feed_dbscan_even_with_duplicates():
    rows = make_blobs(100, centers=4, cluster_std=0.5, random_state=0)[0]
    rows[:4] = 50  # A cluster that only the stored zeros hold together.
    expected = DBSCAN(0.6, min_samples=4).fit_predict(rows)
    graph = ours.RadiusNeighborsTransformer(radius=0.6)
    labels = make_pipeline(graph, DBSCAN(0.6, min_samples=4, metric="precomputed")).fit_predict(
        rows
    )
    assert_array_equal(labels, expected)
    assert labels[0] >= 0


def test_graphs_feed_isomap():
    options = {"n_neighbors": 10, "eigen_solver": "dense"}
    graph = ours.KNeighborsTransformer(n_neighbors=10)
    pipeline, direct = (
        make_pipeline(graph, Isomap(metric="precomputed", **options)),
        Isomap(**options),
    )
    assert_allclose(pipeline.fit_transform(X[20:]), direct.fit_transform(X[20:]), atol=1e-9)
    assert_allclose(pipeline.transform(X[:20]), direct.transform(X[:20]), atol=1e-9)


def test_graphs_feed_tsne():
    tsne = TSNE(perplexity=8, metric="precomputed", init="random", max_iter=300, random_state=0)
    embedding = make_pipeline(ours.KNeighborsTransformer(n_neighbors=25), tsne).fit_transform(X)
    assert trustworthiness(X, embedding) > 0.9


def test_graphs_feed_scikit_learns_own_classifier():
    classifier = theirs.KNeighborsClassifier(metric="precomputed")
    pipeline = make_pipeline(ours.KNeighborsTransformer(), classifier).fit(X[20:], Y[20:])
    expected = theirs.KNeighborsClassifier().fit(X[20:], Y[20:]).predict(X[:20])
    assert_array_equal(pipeline.predict(X[:20]), expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_stored_classifier_still_loads():
    # KNeighborsClassifier(2, weights="distance", p=1).fit([[0, 0], [1, 0], [4, 4]], list("abc"))
    model = pickle.loads(STORED.read_bytes())
    assert model.predict([[0, 0.5], [3, 3]]).tolist() == ["a", "c"]
    assert_allclose(model.predict_proba([[0, 0.5]]), [[0.75, 0.25, 0]])


@pytest.mark.parametrize("version", [1, 2])
def test_stored_estimators_of_every_class_still_load(version):
    """Each file holds a list of (estimator, the name of a method, its argument, its result)."""
    path = STORED.with_name(f"estimators-format-{version}.pickle")
    for model, method, argument, expected in pickle.loads(path.read_bytes()):
        found = getattr(model, method)(argument)
        assert_allclose(found.toarray() if hasattr(found, "toarray") else found, expected)
        if method == "transform":
            assert len(model.get_feature_names_out()) == np.shape(expected)[1]


def test_a_later_format_is_refused():
    state = ours.NearestNeighbors().__getstate__() | {"_numbaknn_format": 3}
    with pytest.raises(ValueError, match="pickled in format 3"):
        ours.NearestNeighbors().__setstate__(state)
