"""Groups of any type exclude the rows whose labels are equal, or are refused."""

import datetime
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import numbaknn as nk

LINE = np.arange(4.0).reshape(4, 1)
CODED = pa.chunked_array([["a", "b", None, "c"]]).dictionary_encode()
DAYS = np.array(["2020-01-01", "2020-01-01", "2020-01-02", "2020-01-01"], "datetime64[D]")


@pytest.mark.parametrize(
    ("group", "train_groups"),
    [
        (1.5, np.array([1.5, 1.5, 2.5, 1.5])),
        (np.float16([1.5]), np.float16([1.5, 1.5, -1.5, 1.5])),
        ([0.0], np.array([0.0, -0.0, 1.0, -0.0])),
        ([-0.0], np.array([0.0, 0.0, 1.0, 0.0])),
        ([1], np.float32([1, 1, 1.5, 1])),
        ([2.0**53], np.array([2**53, 2**53, 2**53 + 1, 2**53])),
        (np.uint64([1]), np.array([1, 1, -1, 1], ">i8")),
        ("a", np.array(["a", "a", "ab", "a"])),
        ([1], [1, 1.0, "1", True]),
        (["a"], pd.Series(list("aaba"), index=[3, 2, 1, 0], dtype="category")),
        (pl.Series(["a"]), pl.Series(list("aaba"), dtype=pl.Categorical)),
        (pa.array(["a"]), pa.chunked_array([list("aab"), ["a"]])),
        (DAYS[:1], DAYS),
        (DAYS[:1].astype("datetime64[ns]"), DAYS),
        ([datetime.date(2020, 1, 1)], DAYS),
    ],
)
def test_only_row_2_is_of_another_group(group, train_groups):
    found = nk.radius_neighbors([[0.0]], LINE, 9, groups=group, train_groups=train_groups)
    assert found.indices.tolist() == [2]


def test_a_group_that_no_training_row_has_is_fine():
    found = nk.knn([[0.0]], LINE, 4, groups=["new"], train_groups=list("abcd"))
    assert found.indices.tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize(
    ("groups", "train_groups", "message"),
    [
        ([0], list("0123"), "^groups holds numbers but train_groups holds text"),
        (pd.Series(["0"]), np.arange(4.0), "^groups holds text but train_groups holds numbers"),
        ([b"a"], np.array(list("abcd")), "bytes but train_groups holds text"),
        (["2020-01-01"], DAYS, "text but train_groups holds dates"),
        ([np.nan], np.arange(4.0), "^groups has a missing label at row 0"),
        ([1.0], np.array([0, 1, np.nan, 3]), "^train_groups has a missing label at row 2"),
        (["a"], ["a", "b", None, "c"], "^train_groups has a missing label at row 2"),
        ([1], pd.array([0, 1, None, 3]), "^train_groups has a missing label at row 2"),
        ([1], pl.Series([0, 1, None, 3]), "^train_groups has a missing label at row 2"),
        (["a"], CODED, "missing label at row 2"),
        (["a"], pa.table({"group": CODED}), "missing label at row 2"),
        (["a"], pd.Series(CODED, dtype=pd.ArrowDtype(CODED.type)), "missing label at row 2"),
        (DAYS[:1], np.where([1, 1, 0, 1], DAYS, np.datetime64("NaT", "D")), "label at row 2"),
        ([1], np.ma.masked_equal([0, 1, 2, 3], 2), "^train_groups has masked labels"),
    ],
)
def test_refusals(groups, train_groups, message):
    with pytest.raises(nk.InputError, match=message):
        nk.knn([[0.0]], LINE, 1, groups=groups, train_groups=train_groups)


@pytest.mark.parametrize(
    "convert",
    [np.float64, lambda numbers: numbers * -1.0, lambda numbers: pd.Series(numbers).astype(str)],
    ids=["floats", "with minus zero", "text"],
)
def test_many_groups_fit_the_budget(convert):
    X_train = np.arange(400_000.0).reshape(-1, 1)
    groups = convert(np.arange(len(X_train)) // 2)
    options = {"groups": groups[:4], "train_groups": groups, "memory": 3_000_000}
    nk.knn(X_train[:4], X_train, 1, **options)  # This may compile.
    tracemalloc.start()
    found = nk.knn(X_train[:4], X_train, 1, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.indices.ravel().tolist() == [2, 2, 1, 4]
    assert peak < 3_000_000
