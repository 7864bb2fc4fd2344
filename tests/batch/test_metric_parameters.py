"""Jobs under a metric that has parameters, or that takes other values than the finite ones."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import numbaknn as nk
from numbaknn import batch
from numbaknn.batch.jobs import nearest
from numbaknn.cli import main

X = np.random.default_rng(0).random((50, 3))
VI = np.linalg.inv(np.cov(X.T))


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.fixture(autouse=True)
def inputs(in_scratch_folder):
    np.save("X.npy", X)
    np.save("VI.npy", VI)


@pytest.mark.parametrize(
    ("options", "metric"),
    [
        ("mahalanobis --parameter VI=VI.npy", nk.Metric("mahalanobis", VI=VI)),
        (
            "minkowski -p 3 --parameter w=1,2,0 --parameter box=0.5",
            nk.Metric("minkowski", p=3, w=[1, 2, 0], box=0.5),
        ),
    ],
)
def test_the_command_takes_parameters(options, metric):
    assert f"metric: {metric}" in run(f"search X.npy X.npy -o out.npz --metric {options}").stderr
    assert (np.load("out.npz")["distances"] == nk.knn(X, X, 10, metric).distances).all()
    run(f"distances X.npy -o matrix.npy --metric {options}")
    assert (np.load("matrix.npy") == nk.compute_distances(X, None, metric)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--parameter box=1", "needs a --metric"),
        ("--metric mahalanobis", "needs VI"),
        ("--metric l2 --parameter box", "give a number"),
        ("--metric l2 --parameter box=1 --parameter box=2", "given twice"),
        ("--metric l2 --parameter name=1", "name would be ignored"),
        ("--metric l2 --parameter box=1 -p 3", "p would be ignored"),
        ("--metric l2 --parameter w=1,2", "X.npy: has 3 columns, but the metric takes 2"),
        ("--metric l2 --parameter w=absent.npy", "absent.npy: No such file"),
        ("--metric l2 --parameter box=1 -o out.hdf5", "this format defines only"),
    ],
)
def test_the_command_refuses_bad_parameters(options, message):
    result = run(f"search X.npy X.npy -o out.npz {options}")
    assert result.exit_code == 1
    assert message in result.stderr


def test_saved_work_is_resumed_only_with_the_same_parameters(spy):
    def search(metric):
        batch.search("X.npy", "X.npy", k=2, output="out.npz", metric=metric)

    spy(nearest, "_batches", interrupt_at=1)
    with pytest.raises(KeyboardInterrupt):
        search(nk.Metric("euclidean", box=1))
    recorded = json.loads(Path("out.npz.checkpoint/job.json").read_text())["options"]["metric"]
    assert recorded == {
        "name": "euclidean",
        "box": "6c3c396ed6b5c36dcae172271f462051b1266b851e92df3deea8ac65478fd712",
    }
    for other in "euclidean", nk.Metric("euclidean", box=2):
        with pytest.raises(batch.BatchError, match="differs in metric"):
            search(other)
    searches = spy(nearest, "refine_knn")
    search(nk.Metric("l2", box=1.0))
    assert not searches


@pytest.mark.parametrize("name", ["empty.csv", "marks.csv", "nulls.parquet", "lists.parquet"])
def test_missing_cells_are_nan_only_under_nan_euclidean(name):
    rows = [[1, None, 3], [1, 2, None], [None, 2, 7]]
    Path("empty.csv").write_text("a,b,c\n1,,3\n1,2,\n,2,7\n")
    Path("marks.csv").write_text("a,b,c\n1,NA,3\n1,2,\nnan,2,7\n")
    pq.write_table(
        pa.table(dict(zip("abc", zip(*rows, strict=True), strict=True))), "nulls.parquet"
    )
    pq.write_table(pa.table({"vector": rows}), "lists.parquet")
    batch.distances(name, output="out.npy", metric="nan_euclidean")
    expected = nk.compute_distances(np.array(rows, float), None, "nan_euclidean")
    assert (np.load("out.npy") == expected).all()
    with pytest.raises(batch.BatchError, match=name):
        batch.distances(name, output="out.npy")


@pytest.mark.parametrize(("metric", "value"), [("nan_euclidean", np.inf), ("jensenshannon", -1.0)])
def test_a_value_that_the_metric_refuses_is_found_in_its_file(metric, value):
    rows = X.copy()
    rows[3, 0], rows[40, 2] = np.nan if metric == "nan_euclidean" else 0, value
    np.save("bad.npy", rows)
    with pytest.raises(batch.BatchError, match=f"bad.npy, row 40: column 2 holds {value}"):
        batch.search("X.npy", ["X.npy", "bad.npy"], k=1, output="out.npz", metric=metric)
