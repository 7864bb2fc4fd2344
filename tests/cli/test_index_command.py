"""The `index` command, and jobs that read an index file."""

from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from engine.checks import assert_same
from scipy.sparse import csr_array, save_npz

import numbaknn as nk
from numbaknn.cli import main

QUERIES, TRAIN = np.split(np.random.default_rng(0).integers(64, size=(4020, 8)) / 8, [20])
NAMES = list("abcdefgh")


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(TRAIN, columns=NAMES).to_parquet("train.parquet")
    pd.DataFrame(QUERIES, columns=NAMES)[NAMES[::-1]].to_csv("queries.csv", index=False)


def run(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def found():
    with np.load("out.npz") as result:
        return result["distances"], result["indices"]


def test_an_index_is_built_in_blocks_and_searched_with_its_own_metric_and_names():
    run("index train.parquet --metric l1 --memory 1MB -o train.index")
    index, expected = nk.Index.load("train.index"), naive.knn(QUERIES, TRAIN, 5, "manhattan")
    assert len(index._contents.segments) > 1
    assert (index.metric, index.columns) == ("manhattan", tuple(NAMES))
    assert_same(index.knn(QUERIES, 5), expected)
    run("search queries.csv train.index -k 5 -o out.npz")
    assert_same(found(), expected)
    run("search train.index -k 2 --metric cityblock --memory 1MB -o out.npz")
    assert_same(found(), nk.knn_graph(TRAIN, 2, "manhattan"))


def test_a_search_gives_the_numbers_of_an_index_that_has_changed():
    index = nk.Index(TRAIN[:3000], "minkowski", p=np.inf)
    index.add(TRAIN[3000:])
    index.remove(range(0, 4000, 2))
    index.save("train.index")
    np.save("queries.npy", QUERIES)
    run("search queries.npy train.index -k 5 -o out.npz")
    assert_same(found(), naive.knn(QUERIES, TRAIN, 5, "chebyshev", mask=np.arange(4000) % 2 == 1))
    assert "from 1 to 2000" in run("search queries.npy train.index -k 2001 -o out.npz", 1)
    assert "has removed" in run("distances queries.npy train.index -o out.npy", 1)


def test_an_index_of_sparse_rows_stays_sparse():
    queries, train = QUERIES * (QUERIES > 5), TRAIN * (TRAIN > 5)
    save_npz("queries.npz", csr_array(queries))
    save_npz("train.npz", csr_array(train))
    run("index train.npz --metric cosine -o train.index")
    assert isinstance(nk.Index.load("train.index").rows, nk.SparseRows)
    run("search queries.npz train.index -k 5 -o out.npz")
    assert_same(found(), naive.knn(queries, train, 5, "cosine"))


def test_what_an_index_cannot_do_is_refused():
    assert "no ids" in run("index train.parquet --id-column a -o train.index", 1)
    assert "one input" in run("index train.parquet queries.csv -o train.index", 1)
    np.save("bad.npy", np.where(np.arange(4000)[:, None] == 3500, np.nan, TRAIN))
    assert "bad.npy, row 3500" in run("index bad.npy --memory 1MB -o bad.index", 1)
    assert not Path("bad.index").exists()
    run("index train.parquet -o train.index")
    line = "search queries.csv train.index -o other.npz"
    assert "index for euclidean" in run(f"{line} --metric cosine", 1)
    Path("train.index").write_bytes(b"IxF2" + bytes(100))
    assert "not a numbaknn index file" in run(f"{line} --restart", 1)
