from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from batch.samples import whole_numbers
from engine.test_pairs import naive_groups, naive_pairs
from numpy.testing import assert_array_equal

from numbaknn import batch
from numbaknn.batch.jobs import close_pairs


def assert_lists_pairs(path, matrix, is_pair):
    queries, neighbors = np.nonzero(is_pair)
    with np.load(path) as saved:
        assert_array_equal(saved["query"], queries)
        assert_array_equal(saved["neighbor"], neighbors)
        assert_array_equal(saved["distance"], matrix[is_pair])


@pytest.mark.parametrize("memory", ["1MB", None])
@pytest.mark.parametrize("radius", [0, 1, 2])  # many pairs lie exactly at each of these
def test_each_pair_within_one_set_is_listed_once(memory, radius):
    X = whole_numbers(1800, 4)
    np.save("x.npy", X)
    summary = batch.duplicates("x.npy", radius=radius, output="out.npz", memory=memory)
    matrix = naive.distances(X, X)
    is_pair = np.triu(matrix <= radius, 1)
    assert_lists_pairs("out.npz", matrix, is_pair)
    assert summary.num_results == is_pair.sum()


def test_one_query_may_have_more_pairs_than_fit_in_memory():
    queries, train = whole_numbers(12, 4, seed=1), whole_numbers(9000, 4)
    train[::2] = queries[5]
    np.save("q.npy", queries)
    np.save("t.npy", train)
    batch.duplicates("q.npy", "t.npy", radius=1, output="out.npz", memory="1MB")
    matrix = naive.distances(queries, train)
    assert_lists_pairs("out.npz", matrix, matrix <= 1)


@pytest.mark.parametrize("memory", ["1MB", None])
def test_pairs_that_fit_are_each_measured_once(spy, memory):
    X = whole_numbers(3000, 40)
    X[2000:] = X[:1000]
    np.save("x.npy", X)
    searches = spy(close_pairs, "within_up_to")
    assert batch.duplicates("x.npy", radius=0, output="out.npz", memory=memory).num_results == 1000
    sizes = [(call[0].queries.size, call[0].train.size, call[2]) for call in searches]
    assert sum(m * (n - 1) // 2 if is_same else m * n for m, n, is_same in sizes) == 1500 * 2999


def test_a_crowd_among_lone_rows_takes_few_passes(spy):
    X = np.arange(4000.0)[:, None] * [1, 1]
    X[1500:1800] = -1
    np.save("x.npy", X)
    passes = spy(close_pairs, "_one_pass")
    batch.duplicates("x.npy", radius=0, output="out.npz", memory="1MB")
    matrix = naive.distances(X, X)
    assert_lists_pairs("out.npz", matrix, np.triu(matrix == 0, 1))
    assert len(passes) < 45  # the pairs fill the room 15 times


def test_pairs_carry_the_users_ids():
    pd.DataFrame({"sku": [70, 2**62], "v": [[0.0, 0.0], [9.0, 9.0]]}).to_parquet("a.parquet")
    Path("b.csv").write_text("sku,x,y\nfar,50,50\n007,3,4\nsame,9,9\n")
    table = batch.TableOptions(id_column="sku")
    batch.duplicates("a.parquet", "b.csv", radius=5, output="out.parquet", table=table)
    assert pd.read_parquet("out.parquet").to_dict("list") == {
        "query": [0, 1],
        "neighbor": [1, 2],
        "distance": [5, 0],
        "query_id": [70, 2**62],
        "neighbor_id": ["007", "same"],
    }


def test_shards_may_hold_ids_of_different_types():
    for name, ids in {"a": [7], "b": pa.array([bytes(16)], pa.uuid()), "c": ["x"]}.items():
        pq.write_table(pa.table({"id": ids, "petal.length": [0.5]}), f"{name}.parquet")
    table = batch.TableOptions(id_column="id")
    batch.duplicates("?.parquet", radius=0, output="out.csv", table=table)
    zeros = "00000000-0000-0000-0000-000000000000"
    ids = pd.read_csv("out.csv")[["query_id", "neighbor_id"]]
    assert ids.to_numpy().tolist() == [["7", zeros], ["7", "x"], [zeros, "x"]]


def test_no_pairs_give_a_header_alone():
    Path("a.csv").write_text("id,x\na,0.5\nb,9\n")
    batch.duplicates("a.csv", radius=1, output="out.csv", table=batch.TableOptions(id_column="id"))
    assert Path("out.csv").read_text() == "query,neighbor,distance,query_id,neighbor_id\n"


@pytest.mark.parametrize("radius", [-1, np.nan, np.inf])
def test_a_radius_that_is_no_distance_is_refused(radius):
    with pytest.raises(batch.BatchError, match="radius"):
        batch.duplicates("x.npy", radius=radius, output="out.csv")


@pytest.mark.parametrize("memory", ["500kB", None])
@pytest.mark.parametrize(("size", "radius"), [(1, 0), (2200, 0), (2200, 2)])
def test_groups_are_linked_across_blocks(memory, size, radius):
    X = np.random.default_rng(0).integers(0, 100, (size, 2)).astype(float)
    np.save("x.npy", X)
    summary = batch.duplicates("x.npy", radius=radius, groups=True, output="out.npz", memory=memory)
    expected = naive_groups(size, *naive_pairs(X, radius)[:2])
    with np.load("out.npz") as saved:
        assert_array_equal(saved["group"], expected)
    assert summary.num_results == len(set(expected))


def test_groups_carry_ids_and_need_one_input():
    Path("a.csv").write_text("id,x\nann,0\nbob,9\ncy,2\ndi,1\n")
    options = {"radius": 1, "groups": True, "table": batch.TableOptions(id_column="id")}
    batch.duplicates("a.csv", output="out.csv", **options)
    assert pd.read_csv("out.csv").to_dict("list") == {
        "query": [0, 1, 2, 3],
        "group": [0, 1, 0, 0],
        "query_id": ["ann", "bob", "cy", "di"],
        "group_id": ["ann", "bob", "ann", "ann"],
    }
    with pytest.raises(batch.BatchError, match="one input"):
        batch.duplicates("a.csv", "a.csv", output="out.csv", **options)
