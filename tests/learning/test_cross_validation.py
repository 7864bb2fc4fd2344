"""`cross_validate_k` and its plot."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from learning.ballots import blobs, fold_by_fold, lattice
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import numbaknn as nk
from numbaknn._learning.folds import assign_folds


def relative_to_the_farthest(distances):
    """Weighs a neighbour differently for each k."""
    return distances[:, -1:] - distances + 0.125


@pytest.mark.parametrize("weights", ["uniform", "distance", relative_to_the_farthest])
@pytest.mark.parametrize("ties", ["smallest", "nearest"])
def test_it_equals_the_fold_by_fold_result(weights, ties):
    X, y = lattice(120)
    ks, folds = [8, 1, 2, 30, 2], np.random.default_rng(0).choice(["c", "a", "d", "b"], 120)
    options = {"metric": "minkowski", "p": 1, "weights": weights, "ties": ties}
    expected = fold_by_fold(X, y, ks, folds, **options)
    assert_array_equal(nk.cross_validate_k(X, y, ks, folds, **options), expected, strict=True)


def test_leave_one_out_keeps_a_rows_duplicates():
    X, y = lattice(50)
    expected = fold_by_fold(X, y, [1, 4, 49], np.arange(50))
    assert_array_equal(nk.cross_validate_k(X, y, [1, 4, 49], "leave-one-out"), expected)


@pytest.mark.filterwarnings("ignore:The least populated class")
@given(seed=st.integers(0, 1000), count=st.integers(2, 7), num_classes=st.integers(1, 9))
def test_a_count_gives_the_stratified_folds_of_scikit_learn(seed, count, num_classes):
    X, y = blobs(70, num_classes=num_classes, seed=seed)
    folds = np.empty(70, int)
    for fold, (_, rows) in enumerate(StratifiedKFold(count).split(X, y)):
        folds[rows] = fold
    expected = nk.cross_validate_k(X, y, range(1, 9), folds)
    assert_array_equal(nk.cross_validate_k(X, y, range(1, 9), count), expected)


def test_classes_smaller_than_the_count_of_folds():
    y = np.random.default_rng(0).permutation(np.repeat(range(12), [9, 1, 3, 2, 5, 4] * 2))
    with pytest.warns(UserWarning, match="least populated"):
        splits = list(StratifiedKFold(7).split(y, y))
    folds = assign_folds(7, y.astype(np.uint8))
    assert [np.flatnonzero(folds == f).tolist() for f in range(7)] == [list(s[1]) for s in splits]


@pytest.mark.parametrize("classes", [[0.5, 1.5, 2.5], np.arange(30.0)])
def test_floats_may_be_classes(classes):
    X, y = blobs(200, num_classes=len(classes))
    expected = nk.cross_validate_k(X, y, [1, 4])
    assert_array_equal(nk.cross_validate_k(X, np.array(classes)[y], [1, 4]), expected)


def peak_bytes(call):
    call()  # This may compile.
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_labels_and_folds_fit_the_budget():
    X, y = blobs(60_000)
    X, folds = X[:, :1], np.arange(len(X)) % 5
    assert peak_bytes(lambda: nk.cross_validate_k(X, y, [1], folds, memory="1.5MB")) < 1_500_000


def test_stratified_folds_take_about_a_byte_a_row():
    codes = np.random.default_rng(0).integers(5, size=1_000_000, dtype=np.uint8)
    assert peak_bytes(lambda: assign_folds(5, codes)) < 1_200_000


def test_it_scores_as_scikit_learn_does():
    X, y = blobs(200)
    y = np.array(["pear", "fig", "lime"])[y]
    expected = [cross_val_score(KNeighborsClassifier(k), X, y) for k in (1, 4)]
    assert_array_equal(nk.cross_validate_k(X, y, np.array([1, 4])), expected)


def test_rows_sorted_by_class_score_properly():
    assert nk.cross_validate_k(*load_iris(return_X_y=True), [5], folds=3).min() > 0.9


def test_the_budget_changes_nothing(capsys):
    X, y = blobs(400)
    expected = nk.cross_validate_k(X, y, [1, 9, 100])
    accuracy = nk.cross_validate_k(X, y, [1, 9, 100], memory="1MB", progress=True)
    assert_array_equal(accuracy, expected)
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": [[0.0]] * 9 + [[np.nan]]}, "^X .*row 9"),
        ({"y": [0, 1]}, "^y has 2 labels, but X has 10 rows"),
        ({"y": np.linspace(0, 1, 10)}, "^y looks continuous"),
        ({"y": np.linspace(0, 1, 10).astype(object)}, "^y looks continuous"),
        ({"X": np.eye(90), "y": np.arange(90) % 30 / 10}, "^y looks continuous"),
        ({"X": np.eye(90), "y": np.arange(90.0) * 1000}, "^y looks continuous"),
        ({"ks": 3}, "^ks must be a sequence"),
        ({"ks": []}, "^ks is empty"),
        ({"ks": [1, 0]}, "ks must be from 1 to the 8 rows"),
        ({"ks": [9]}, "ks must be from 1 to the 8 rows"),
        ({"ks": [1.5]}, "ks must be an integer"),
        ({"folds": 1}, "^folds must be from 2 to the 10 rows"),
        ({"folds": 11}, "^folds must be from 2 to the 10 rows"),
        ({"folds": 2.5}, "^folds must be an integer"),
        ({"folds": "loo"}, "^folds .*'leave-one-out'"),
        ({"folds": KFold()}, "^folds .*KFold"),
        ({"folds": [0, 1]}, "^folds has 2 labels"),
        ({"folds": [7] * 10}, "^folds must name at least 2"),
        ({"folds": [0, 1, np.nan, 1, 0] * 2}, "^folds has a missing label at row 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        nk.cross_validate_k(**{"X": np.eye(10), "y": [0, 1] * 5, "ks": [1]} | options)


def test_the_plot_shows_the_mean_the_folds_and_the_best_k():
    ax = Figure().subplots()
    assert nk.plot_accuracy([5, 1], [[1, 0.5], [0.25, 0.75]], ax=ax, label="raw") is ax
    assert ax.lines[0].get_xydata().tolist() == [[1, 0.5], [5, 0.75]]
    best, folds = (dots.get_offsets().tolist() for dots in ax.collections)
    assert (best, folds) == ([[5, 0.75]], [[1, 0.25], [1, 0.75], [5, 1], [5, 0.5]])
    assert ax.get_legend().get_texts()[0].get_text() == "raw: best k = 5 (75.0%)"
    with pytest.raises(ValueError, match="one row for each of the 3 ks"):
        nk.plot_accuracy([1, 2, 3], np.ones((2, 3)), ax=ax)
