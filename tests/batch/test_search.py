import csv
import os
from decimal import Decimal
from pathlib import Path

import h5py
import naive
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from batch.samples import FORMATS, assert_holds, whole_numbers
from numpy.testing import assert_allclose, assert_array_equal

from numbaknn import batch, search_report
from numbaknn._search.strategies import restricted_to
from numbaknn.batch.jobs import nearest

QUERIES, TRAIN = whole_numbers(300, 16, seed=1), whole_numbers(9000, 16)


@pytest.fixture(autouse=True)
def inputs(in_scratch_folder):
    np.save("q.npy", QUERIES)
    np.save("t.npy", TRAIN)


@pytest.mark.parametrize("name", ["rows.fvecs", "rows.hdf5", "lists.parquet", "columns.parquet"])
def test_search_matches_the_oracle(name):
    FORMATS[name](Path(name), TRAIN)
    summary = batch.search("q.npy", name, k=10, output="out.npz", memory="1MB")
    assert_holds("out.npz", naive.knn(QUERIES, TRAIN, 10))
    assert (summary.num_results, summary.metric) == (300, "euclidean")
    assert sorted(os.listdir()) == sorted([name, "out.npz", "q.npy", "t.npy"])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_no_way_of_cutting_the_work_changes_a_byte(monkeypatch, metric):
    rng = np.random.default_rng(0)
    queries, train = (
        rng.normal(size=(300, 16)).astype("f4"),
        rng.normal(size=(9000, 16)).astype("f4"),
    )
    np.save("q.npy", queries)
    for number, shard in enumerate(np.split(train, [3, 5000])):
        np.save(f"shard-{number}.npy", shard)
    batch.search("q.npy", "shard-*", k=100, output="whole.npz", metric=metric)
    monkeypatch.setattr(nearest, "_MAX_SPAN_BYTES", 50_000)
    batch.search(
        "q.npy", "shard-*", k=100, output="cut.npz", metric=metric, memory="1MB", threads=1
    )
    assert Path("cut.npz").read_bytes() == Path("whole.npz").read_bytes()
    assert_holds("cut.npz", naive.knn(queries, train, 100, metric))


@pytest.mark.parametrize("name", ["rows.npy", "lists.parquet"])
def test_one_input_gives_its_graph_even_among_duplicates(monkeypatch, name):
    X = whole_numbers(1500, 3)
    FORMATS[name](Path(name), X)
    monkeypatch.setattr(nearest, "_MAX_SPAN_BYTES", 2000)
    batch.search(name, k=20, output="out.npz", memory="1MB")
    assert_holds("out.npz", naive.knn_graph(X, 20))


@pytest.mark.parametrize("suffix", [".npz", ".csv", ".parquet", ".ivecs", ".bin", ".hdf5"])
def test_no_queries_give_an_empty_result(suffix):
    np.save("q.npy", QUERIES[:0])
    assert batch.search("q.npy", "t.npy", k=3, output=f"out{suffix}").num_results == 0
    assert Path(f"out{suffix}").exists()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_tables_have_a_row_for_each_neighbor(suffix):
    batch.search("q.npy", "t.npy", k=7, output=f"out.{suffix}", memory="1MB")
    table = getattr(pd, f"read_{suffix}")(f"out.{suffix}")
    distances, indices = naive.knn(QUERIES, TRAIN, 7)
    assert_allclose(table.pop("distance"), distances.ravel(), rtol=1e-15)
    assert table.to_dict("list") == {
        "query": [query for query in range(300) for _ in range(7)],
        "rank": [1, 2, 3, 4, 5, 6, 7] * 300,
        "neighbor": indices.ravel().tolist(),
    }


def test_ids_are_repeated_and_never_become_formulas():
    Path("a.csv").write_text('name,x\n=1+1,0.5\n@a,1.5\n-7,10.5\n"+b,c",12.5\n007,50.5\n')
    table = batch.TableOptions(id_column="name")
    batch.search("a.csv", k=1, output="out.csv", table=table)
    with open("out.csv", newline="") as file:
        pairs = [(row["query_id"], row["neighbor_id"]) for row in csv.DictReader(file)]
    assert pairs == [
        ("'=1+1", "'@a"),
        ("'@a", "'=1+1"),
        ("-7", "'+b,c"),
        ("'+b,c", "-7"),
        ("007", "'+b,c"),
    ]
    batch.search("a.csv", k=1, output="out.parquet", table=table)
    assert pd.read_parquet("out.parquet")["query_id"][0] == "=1+1"


@pytest.mark.parametrize(
    ("ids", "cause"), [(["a", None], "row 1: .* null"), ([[1], [2]], "not single values")]
)
def test_unusable_ids_are_refused_before_the_search(spy, ids, cause):
    pd.DataFrame({"name": ids, "v": [[0.5], [1.5]]}).to_parquet("a.parquet")
    calls = spy(nearest, "refine_knn")
    with pytest.raises(batch.BatchError, match=cause):
        batch.search("a.parquet", k=1, output="out.csv", table=batch.TableOptions(id_column="name"))
    assert not calls


def test_binary_ids_are_escaped_in_csv():
    pd.DataFrame({"name": [b"=a", b"\xff"], "v": [[0.5], [1.5]]}).to_parquet("a.parquet")
    batch.search("a.parquet", k=1, output="out.csv", table=batch.TableOptions(id_column="name"))
    assert pd.read_csv("out.csv")["query_id"].tolist() == ["'=a", r"\xff"]


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([Decimal(n**9) for n in range(3000)], pa.decimal128(38, 0)),
        pa.array(range(3000), pa.timestamp("ms", "Europe/Zurich")),
    ],
    ids=["decimal", "timestamp"],
)
def test_ids_keep_their_type_and_are_read_once(spy, ids):
    pq.write_table(pa.table({"id": ids, "x": np.arange(3000) ** 2 + 0.5}), "a.parquet")
    options = {"k": 2, "table": batch.TableOptions(id_column="id"), "memory": "1MB"}
    reads = spy(pq.ParquetFile, "iter_batches")
    batch.search("a.parquet", output="out.parquet", **options)
    assert sum(call[3] == ["id"] for call in reads) == 1
    result = pq.read_table("out.parquet")
    for side in ("query", "neighbor"):
        assert result[f"{side}_id"] == ids.take(result[side])
    batch.search("a.parquet", output="out.csv", **options)
    last = pd.read_csv("out.csv", dtype=str)["query_id"].iloc[-1]
    assert last == ids.cast(pa.string())[-1].as_py()


def test_ids_are_found_in_every_segment():
    X = np.random.default_rng(0).random((40_000, 1))
    pq.write_table(pa.table({"id": [f"row {n}" for n in range(len(X))], "x": X[:, 0]}), "a.parquet")
    np.save("q.npy", X[::-40])
    table = batch.TableOptions(id_column="id")
    batch.search("q.npy", "a.parquet", k=1, output="out.csv", table=table, memory="1MB")
    assert pd.read_csv("out.csv")["neighbor_id"].tolist() == [
        f"row {n}" for n in range(39_999, 0, -40)
    ]


def test_row_number_formats():
    _, indices = naive.knn(QUERIES, TRAIN, 4)
    batch.search("q.npy", "t.npy", k=4, output="out.ivecs")
    assert np.fromfile("out.ivecs", "<i4").reshape(300, 5).tolist() == [
        [4, *row] for row in indices
    ]
    batch.search("q.npy", "t.npy", k=4, output="out.ibin")
    assert np.fromfile("out.ibin", "<i4").tolist() == [300, 4, *indices.ravel()]


@pytest.mark.parametrize(
    ("metric", "indices", "stored"),
    [
        ("euclidean", [1, 0], [10, 40]),
        ("cosine", [0, 1], [0.6, 0]),
        ("inner_product", [0, 1], [21, 0]),
    ],
)
def test_big_ann_ground_truth_keeps_that_suites_conventions(metric, indices, stored):
    np.save("q.npy", np.float32([[3, 0]]) if metric == "euclidean" else np.float32([[7, 0]]))
    np.save("t.npy", np.float32([[9, 2], [0, 1]] if metric == "euclidean" else [[3, 4], [0, 1]]))
    batch.search("q.npy", "t.npy", k=2, output="out.bin", metric=metric)
    assert np.fromfile("out.bin", "<i4", 4).tolist() == [1, 2, *indices]
    assert_allclose(np.fromfile("out.bin", "<f4", offset=16), stored, atol=1e-7)


def test_an_ann_benchmarks_file_is_written_and_searched_by_its_own_metric():
    batch.search("q.npy", "t.npy", k=5, output="set.hdf5", metric="cosine")
    with h5py.File("set.hdf5") as file:
        assert dict(file.attrs) == {
            "type": "dense",
            "distance": "angular",
            "dimension": 16,
            "point_type": "float",
        }
        assert_array_equal(file["train"], TRAIN)
        assert_array_equal(file["test"], QUERIES)
        distances, indices = file["distances"][:], file["neighbors"][:]
    X, X_train = (rows / np.linalg.norm(rows, axis=1)[:, None] for rows in (QUERIES, TRAIN))
    assert_allclose(distances, np.sort(1 - X @ X_train.T)[:, :5], atol=1e-6)
    assert batch.search("set.hdf5", "set.hdf5", k=5, output="out.npz").metric == "cosine"
    assert_holds("out.npz", (distances, indices))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"k": 9001}, "k must be from 1 to 9000"),
        ({"k": 0}, "k must be from 1"),
        ({"train": None, "k": 300}, "k must be from 1 to 299"),
        ({"output": "out.json"}, "suffix must be one of"),
        ({"output": "nowhere/out.npz"}, "no such folder"),
        ({"output": "out.bin", "metric": "manhattan"}, "defines only"),
        ({"metric": "nearby"}, "nearby"),
        ({"memory": 100}, "memory"),
        ({"threads": 0}, "threads"),
        ({"table": batch.TableOptions(id_column="id")}, "no column 'id'"),
    ],
)
def test_a_refused_job_leaves_nothing_behind(change, cause):
    with pytest.raises(ValueError, match=cause):
        batch.search("q.npy", **{"train": "t.npy", "k": 3, "output": "out.npz"} | change)
    assert sorted(os.listdir()) == ["q.npy", "t.npy"]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("is_query", [True, False])
@pytest.mark.parametrize(
    ("job", "options"),
    [
        (batch.search, {"k": 3, "output": "out.npz"}),
        (batch.distances, {"output": "out.npy"}),
        (batch.duplicates, {"radius": 1, "output": "out.npz"}),
    ],
)
def test_a_bad_value_is_named_by_its_file_and_row(value, is_query, job, options):
    spoilt = TRAIN[:700].copy()
    spoilt[600, 2] = value
    np.save("bad.npy", spoilt)
    inputs = [["q.npy", "bad.npy"], "q.npy"][:: 1 if is_query else -1]
    with pytest.raises(batch.BatchError, match=rf"bad\.npy, row 600: column 2 holds {value}"):
        job(*inputs, **options)
    assert not Path(options["output"]).exists()


def test_the_output_never_replaces_an_input():
    os.link("t.npy", "alias.npy")
    for output in ("t.npy", "./q.npy", "alias.npy"):
        with pytest.raises(batch.BatchError, match="is one of the inputs"):
            batch.distances("q.npy", "t.npy", output=output)
    assert_array_equal(np.load("t.npy"), TRAIN)


def test_a_graph_that_fits_in_one_block_measures_each_pair_once():
    np.save("x.npy", X := TRAIN[:700])
    with restricted_to("symmetric", "bytes"), search_report() as report:
        batch.search("x.npy", k=5, output="out.npz")
    assert "symmetric" in report.served
    assert_holds("out.npz", naive.knn_graph(X, 5))
