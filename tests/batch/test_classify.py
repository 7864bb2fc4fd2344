from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from batch.samples import whole_numbers
from numpy.testing import assert_array_equal

from numbaknn import batch

QUERIES, TRAIN = whole_numbers(600, 6, seed=1), whole_numbers(2000, 6)
TRUTH, LABELS = (rows[:, 0].astype(int) + 7 for rows in (QUERIES, TRAIN))  # 7 to 12


def naive_predictions(X, X_train, k):
    _, indices = naive.knn_graph(X, k) if X_train is None else naive.knn(X, X_train, k)
    return np.array([np.bincount(LABELS[rows]).argmax() for rows in indices])


def test_labels_in_a_column_give_predictions_and_accuracy():
    pd.DataFrame(TRAIN).add_prefix("f").assign(Kind=LABELS).to_csv("t.csv", index=False)
    pd.DataFrame(QUERIES).add_prefix("f").assign(kind=TRUTH * 1.0).to_parquet("q.parquet")
    table = batch.TableOptions(label_column="kind")
    summary = batch.classify("q.parquet", "t.csv", k=4, output="out.csv", table=table, memory="1MB")
    expected = naive_predictions(QUERIES, TRAIN, 4)  # a tie goes to 9, though "10" sorts first
    assert pd.read_csv("out.csv").to_dict("list") == {"query": [*range(600)], "label": [*expected]}
    assert summary.accuracy == (expected == TRUTH).mean()


def test_labels_may_be_arrays_of_text():
    names = np.array([f"class {n:02}" for n in range(13)])
    np.savez("data.npz", train=TRAIN, test=QUERIES, y=names[LABELS])
    summary = batch.classify(
        "data.npz", "data.npz", k=3, output="out.npy", train_labels="data.npz:y"
    )
    assert_array_equal(np.load("out.npy"), names[naive_predictions(QUERIES, TRAIN, 3)])
    assert summary.accuracy is None


def test_one_input_predicts_each_row_from_the_others():
    np.save("x.npy", TRAIN)
    np.save("y.npy", LABELS)
    summary = batch.classify("x.npy", k=5, output="out.npy", train_labels="y.npy")
    assert summary.accuracy == (naive_predictions(TRAIN, None, 5) == LABELS).mean()


@pytest.mark.parametrize(("weights", "label"), [("uniform", "far"), ("distance", "near")])
def test_weights(weights, label):
    Path("t.csv").write_text("x,label\n0.5,near\n5,far\n6,far\n")
    Path("q.csv").write_text("x\n0.25\n")
    table = batch.TableOptions(label_column="label")
    batch.classify("q.csv", "t.csv", k=3, output="out.npy", weights=weights, table=table)
    assert np.load("out.npy").tolist() == [label]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (None, "need labels"),
        (LABELS[:-1], "1999 labels for 2000 rows"),
        (np.where(np.arange(2000) == 17, np.nan, 1), "row 17: its label is NaN"),
    ],
)
def test_missing_labels_are_refused(labels, cause):
    np.save("x.npy", TRAIN)
    np.save("y.npy", labels)
    files = None if labels is None else "y.npy"
    with pytest.raises(batch.BatchError, match=cause):
        batch.classify("x.npy", k=1, output="out.csv", train_labels=files)


def test_an_empty_label_is_named():
    Path("t.csv").write_text("x,label\n0.5,a\n5,\n")
    with pytest.raises(batch.BatchError, match="line 3: column 'label' is empty"):
        batch.classify(
            "t.csv", k=1, output="out.csv", table=batch.TableOptions(label_column="label")
        )


def test_labels_that_differ_only_in_case_are_pointed_out(caplog):
    Path("t.csv").write_text("x,label\n0.5,cat\n5,Cat\n")
    batch.classify("t.csv", k=1, output="out.npy", table=batch.TableOptions(label_column="label"))
    assert np.load("out.npy").tolist() == ["Cat", "cat"]
    assert caplog.messages == ["labels 'Cat' and 'cat' count as two classes"]


@pytest.mark.parametrize("other", ["Zu\u0308rich blue", "Zürich\xa0blue", "\uff3aürich blue"])
def test_two_encodings_of_one_text_are_one_class(other):
    Path("t.csv").write_text(f"x,label\n0.5,Zürich blue\n1.5,{other}\n2.5,Bern\n", "utf-8")
    Path("q.csv").write_text(f"x,label\n2.25,{other}\n", "utf-8")
    table = batch.TableOptions(label_column="label")
    assert batch.classify("q.csv", "t.csv", k=3, output="out.npy", table=table).accuracy == 1
    assert np.load("out.npy").tolist() == ["Zürich blue"]
