from decimal import Decimal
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
        (np.where(np.arange(2000) == 17, "", "a"), "row 17: its label"),
        (np.where(np.arange(2000) == 17, np.nan, 1).astype(str), "row 17: its label"),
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


BY_LABEL = batch.TableOptions(label_column="label")


def save_labelled(name, labels):
    if name.endswith(".csv"):
        Path(name).write_text("x,label\n" + "".join(f"{n}.5,{y}\n" for n, y in enumerate(labels)))
    else:
        pd.DataFrame({"x": np.arange(len(labels)) + 0.5, "label": labels}).to_parquet(name)


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ([True, False], ["True", "False"]),
        ([True, False], ["TRUE", "FALSE"]),
        ([True, False], ["1", "0"]),
        ([1, 0], ["true", "false"]),
        ([1, 20], ["1.000e+00", "20.0"]),
        ([2**60, 2**60 + 1], [2**60, 2**60 + 1]),
        (np.float32([0.1, 1.5]), ["0.1", "1.50"]),
        ([Decimal("1.50"), Decimal("2.00")], ["1.5", "2"]),
        (pd.to_datetime(["2020-01-02", "2021-03-04"]).date, ["2020-01-02", "2021-03-04"]),
        (pd.to_datetime(["2020-01-02", "2021-03-04"]), ["2020-01-02", "2021-03-04 00:00:00"]),
        (pd.Categorical([" a", "b"]), ["a", "b"]),
        ([b"a", b"b"], ["a", "b"]),
    ],
)
def test_labels_mean_the_same_in_every_format(typed, text):
    save_labelled("a.parquet", typed)
    save_labelled("b.csv", text)
    both = ["a.parquet", "b.csv"]
    for inputs in (both, both[::-1], [both]):
        assert batch.classify(*inputs, k=1, output="out.csv", table=BY_LABEL).accuracy == 1


@pytest.mark.parametrize(
    "labels", [[True, False], [7, -1], [0.5, 2.0], ["01", "1"], ["1.1", "1.10"]]
)
def test_predictions_keep_the_labels_type_and_spelling(labels):
    save_labelled("a.parquet", labels)
    batch.classify("a.parquet", k=1, output="out.parquet", table=BY_LABEL)
    assert repr(pd.read_parquet("out.parquet")["label"].tolist()) == repr(labels[::-1])


def test_queries_with_no_known_class_are_refused():
    save_labelled("t.csv", ["cat", "dog"])
    save_labelled("q.csv", [0, 1])
    with pytest.raises(batch.BatchError, match="none of its labels, such as '0'"):
        batch.classify("q.csv", "t.csv", k=1, output="out.csv", table=BY_LABEL)


@pytest.mark.parametrize("missing", ["NA", "NaN", "NULL", "#N/A"])
def test_a_missing_label_is_refused_unless_it_is_quoted(missing):
    save_labelled("t.csv", ['"a"', missing])
    with pytest.raises(batch.BatchError, match="row 1: its label is"):
        batch.classify("t.csv", k=1, output="out.npy", table=BY_LABEL)
    save_labelled("t.csv", ['"a"', f'"{missing}"'])
    batch.classify("t.csv", k=1, output="out.npy", table=BY_LABEL)
    assert np.load("out.npy").tolist() == [missing, "a"]
