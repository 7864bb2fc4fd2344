"""pandas, Polars and Arrow tables: names, types of column, and columns of vectors."""

import pickle
from decimal import Decimal
from pathlib import Path

import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from engine.checks import assert_same
from numpy.testing import assert_array_equal

import numbaknn as nk
from numbaknn._api import cells
from numbaknn._api.arrays import as_array
from numbaknn._api.frames import plain_values
from numbaknn.neighbors import no_neighbors, refine_knn
from numbaknn.sklearn import NearestNeighbors

# Each makes a frame from a dict of columns.
LIBRARIES = {
    "pandas": lambda columns: pa.table(columns).to_pandas(),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": lambda columns: pl.from_arrow(pa.table(columns)),
    "lazy Polars": lambda columns: pl.from_arrow(pa.table(columns)).lazy(),
    "Arrow table": pa.table,
    "Arrow batch": pa.record_batch,
}
every_library = pytest.mark.parametrize("frame", LIBRARIES.values(), ids=LIBRARIES)
ROWS = np.random.default_rng(0).normal(size=(40, 3)) * [1, 10, 100]
NAMED = dict(zip("abc", ROWS.T, strict=True))
SHUFFLED = {name: NAMED[name] for name in "cab"}


def refined(X, X_train):
    best = no_neighbors(len(ROWS), 3)
    refine_knn(best, X, shard=X_train, first_row=0)
    return best


FUNCTIONS = {
    "knn": lambda X, X_train: nk.knn(X, X_train, 3),
    "keywords": lambda X, X_train: nk.knn(k=3, X_train=X_train, X=X),
    "radius_neighbors": lambda X, X_train: nk.radius_neighbors(X, X_train, 30),
    "compute_distances": nk.compute_distances,
    "two_loop": nk.compute_distances_two_loop,
    "one_loop": nk.compute_distances_one_loop,
    "no_loop": nk.compute_distances_no_loop,
    "distance_blocks": lambda X, X_train: next(nk.distance_blocks(X, X_train))[1],
    "classify": lambda X, X_train: nk.classify(X, X_train, np.arange(len(ROWS)), 1),
    "refine_knn": refined,
    "Index": lambda X, X_train: pickle.loads(pickle.dumps(nk.Index(X_train))).knn(X, 3),
    "Index by radius": lambda X, X_train: nk.Index(X_train).radius_neighbors(X, 30),
}
every_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


@every_function
def test_columns_are_matched_by_name(function):
    expected = function(ROWS, ROWS)
    for frame in LIBRARIES.values():
        np.testing.assert_equal(function(frame(SHUFFLED), pd.DataFrame(NAMED)), expected)
        np.testing.assert_equal(function(pl.DataFrame(SHUFFLED), frame(NAMED)), expected)


@every_function
def test_names_that_differ_are_refused(function):
    with pytest.raises(nk.InputError, match=r"'z'.*'b'.*by position, pass np.asarray\(X\)"):
        function(pl.DataFrame(NAMED).rename({"b": "z"}), pa.table(NAMED))


@pytest.mark.parametrize("unnamed", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_a_table_without_real_names_goes_by_position(unnamed):
    expected, named = naive.knn(ROWS, ROWS, 3), pd.DataFrame(ROWS, columns=list("zyx"))
    assert_same(nk.knn(unnamed(ROWS), named, 3), expected)
    assert_same(nk.knn(named, unnamed(ROWS), 3), expected)


def test_repeated_names_must_agree_in_order():
    frame = pd.DataFrame(ROWS, columns=list("aab")).convert_dtypes()
    table = pa.table(list(ROWS.T), names=list("aab"))
    assert_same(nk.knn(frame, table, 3), naive.knn(ROWS, ROWS, 3))
    with pytest.raises(nk.InputError, match="X repeats 'a'"):
        nk.knn(frame.iloc[:, ::-1], table, 3)


def test_a_series_is_a_row_with_names():
    row, train = pd.DataFrame(SHUFFLED).iloc[7], pd.DataFrame(NAMED)
    assert nk.knn(row, train, 1).indices.tolist() == [7]
    assert nk.distance(row, train.iloc[7]) == 0
    index, distances, indices = nk.Index(train), np.empty(1), np.empty(1, np.int64)
    index.knn_into(row, distances, indices, index.scratch(1))
    assert (distances[0], indices[0]) == (0, 7)
    with pytest.raises(nk.InputError, match=r"'z'.*'a'"):
        nk.distance(row.rename({"a": "z"}), row)
    with pytest.raises(TypeError, match="text 'tall' at row 0, column 'b'"):
        nk.distance(pd.Series({"a": 1, "b": "tall"}), row)
    with pytest.raises(nk.NonFiniteError, match=r"column 'b'$"):
        nk.distance(row, train.iloc[0].mask([False, True, False]))


def test_an_index_stored_in_format_2_has_its_names():
    index = pickle.loads((Path(__file__).parent / "data" / "index-format-2.pickle").read_bytes())
    assert (index.columns, index.rows.tolist()) == (("a", "b"), [[0, 10], [10, 0]])
    found = index.knn(pd.DataFrame({"b": [9], "a": [1]}), 2)
    assert (found.distances.tolist(), found.indices.tolist()) == ([[2, 18]], [[0, 1]])


@every_library
def test_columns_of_mixed_types(frame):
    columns = {
        "detach": [0.5, -1.5],
        "tocsr": [True, False],
        "small": np.int8([-3, 4]),
        "large": [2**60, -5],
        "unsigned": np.uint64([2**63, 0]),
        "price": [Decimal("1.25"), Decimal("-0.50")],
    }
    expected = [[0.5, 1, -3, 2**60, 2**63, 1.25], [-1.5, 0, 4, -5, 0, -0.5]]
    assert as_array(frame(columns), "X").tolist() == expected
    narrow = {"x": np.float32([0.1]), "flag": [True]}
    assert_array_equal(as_array(frame(narrow), "X"), np.float32([[0.1, 1]]), strict=True)


@pytest.mark.parametrize("dtype", ["bool", "boolean", "Int64", "Float64", "bool[pyarrow]"])
def test_a_mixed_frame_makes_no_python_objects(monkeypatch, dtype):
    monkeypatch.delattr(cells, "_from_objects")
    frame = pd.DataFrame(NAMED).assign(flag=pd.Series(ROWS[:, 0] > 0).astype(dtype))
    assert_array_equal(as_array(frame, "X"), np.column_stack([ROWS, ROWS[:, 0] > 0]), strict=True)


@pytest.mark.parametrize(
    "frame",
    [
        *(frame for name, frame in LIBRARIES.items() if "lazy" not in name),
        lambda columns: pa.table(columns).to_pandas().convert_dtypes(),
    ],
)
@pytest.mark.parametrize(
    "kinds", [("?", "f4"), ("i1", "u1"), ("i8", "f8", "?"), ("i4", "f4"), ("?", "?"), ("?", "u8")]
)
def test_plain_columns_are_read_in_one_step(frame, kinds):
    given = {f"c{at}": np.array([0, 1.5, 100]).astype(kind) for at, kind in enumerate(kinds)}
    expected, table = np.column_stack(list(given.values())), frame(given)
    assert_array_equal(as_array(table, "X"), expected, strict=True)
    assert "u8" in kinds or plain_values(table) is not None


@every_library
@pytest.mark.parametrize("other", [pa.float32(), pa.int8()])
@pytest.mark.parametrize("kind", [pa.bool_(), pa.int8(), pa.int64(), pa.float32()])
def test_a_null_among_plain_columns_is_nan(frame, kind, other):
    table = frame({"a": pa.array([1, None]).cast(kind), "b": pa.array([2, 3], other)})
    if isinstance(table, pd.DataFrame) and table["a"].dtype == object:
        table = table.convert_dtypes()
    assert_array_equal(as_array(table, "X"), [[1, 2], [np.nan, 3]])


def test_a_pandas_frame_of_one_type_is_read_in_place():
    assert np.shares_memory(as_array(pd.DataFrame(ROWS, copy=False), "X"), ROWS)


@every_library
@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1.0, np.inf], "NaN or infinity at row 1, column 'bad'"),
        ([1, None], "at row 1, column 'bad'"),
        ([True, None], "at row 1, column 'bad'"),
        (pa.array([1, None]).dictionary_encode(), "at row 1, column 'bad'"),
        (["1", "2"], "text.* column 'bad'"),
        (pa.array(["1", "2"]).dictionary_encode(), "text.* column 'bad'"),
        (np.zeros(2, "datetime64[us]"), "column 'bad'"),
        ([{"x": 1}, {"x": 2}], "column 'bad'"),
        ([0, 2**53 + 1], "cannot hold exactly at row 1, column 'bad'"),
        ([Decimal(0), Decimal(2**53 + 1)], "cannot hold exactly at row 1, column 'bad'"),
        ([[1], [2**53 + 1]], "cannot hold exactly at row 1, column 'bad'"),
        ([[0.5] * 500, [0.5] * 499], "column 'bad': row 0 has 500 values, and row 1 has 499"),
        ([[0.5] * 500, None], "no vector at row 1 in column 'bad'"),
        ([[0.5, 0.5], [0.5, None]], r"at row 1, column 'bad(\[1\])?'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_message_names_the_column(frame, column, message):
    with pytest.raises((nk.InputError, TypeError), match=f"^X .*{message}") as caught:
        nk.knn_graph(frame({"good": [0.5, 1.5], "bad": column}), 1)
    assert len(str(caught.value)) < 150


def test_a_series_of_structs_is_not_read_by_position():
    with pytest.raises(TypeError, match=r"^X holds structs"):
        nk.knn(pl.DataFrame(SHUFFLED).to_struct(), pl.DataFrame(NAMED), 1)


@every_function
def test_nan_is_located_in_the_table_as_it_was_passed(function):
    good, bad = pd.DataFrame(NAMED), pd.DataFrame(SHUFFLED)
    bad.loc[5, "a"] = np.nan
    for argument, pair in ("X", (bad, good)), ("X_train", (good, bad)):
        with pytest.raises(nk.InputError, match=f"^{argument} .* row 5, column 'a'$") as caught:
            function(*pair)
        error = pickle.loads(pickle.dumps(caught.value))
        assert (error.row, error.column, error.column_name) == (5, 1, "a")


def test_estimators_name_the_column_too_and_refuse_another_order():
    good = pd.DataFrame(NAMED)
    model = NearestNeighbors().fit(good)
    for method in model.kneighbors, model.radius_neighbors, NearestNeighbors().fit:
        with pytest.raises(nk.NonFiniteError, match=r"^X .* column 'b'$"):
            method(good.assign(b=np.nan))
    with pytest.raises(ValueError, match="same order"):
        model.kneighbors(pd.DataFrame(SHUFFLED))


VECTORS = {
    "series of arrays": lambda rows: pd.Series(list(rows), index=np.arange(len(rows))[::-1]),
    "pandas frame": lambda rows: pd.DataFrame({"embedding": list(rows)}),
    "pandas on Arrow": lambda rows: LIBRARIES["pandas on Arrow"]({"v": list(rows)})["v"],
    "array of arrays": lambda rows: np.fromiter(rows, object),
    "Polars list": lambda rows: pl.Series(list(rows)).cast(pl.List(pl.Float32)),
    "Polars array": lambda rows: pl.DataFrame({"vector": rows}),
    "Arrow list": lambda rows: pa.array([rows[0], *rows])[1:],
    "Arrow chunks": lambda rows: pa.chunked_array([list(rows[:9]), list(rows[9:])]),
    "Arrow fixed list": lambda rows: pa.table(
        {"v": pa.array(list(rows), pa.list_(pa.float32(), 3))}
    ),
}


@pytest.mark.parametrize("convert", VECTORS.values(), ids=VECTORS)
def test_a_column_of_vectors_is_a_table(convert):
    rows = ROWS.astype(np.float32)
    assert_array_equal(as_array(convert(rows), "X"), rows, strict=True)
    train = pd.DataFrame({"other name": rows.tolist()})
    assert_same(nk.knn(convert(rows), train, 3), naive.knn(rows, rows, 3))


@every_library
def test_vectors_beside_other_columns(frame):
    X, X_train = (
        {"c": NAMED["c"], "v": list(ROWS[:, :2])},
        {"v": list(ROWS[:, :2]), "c": ROWS[:, 2]},
    )
    assert_same(nk.knn(frame(X), frame(X_train), 3), naive.knn(ROWS, ROWS, 3))
