"""Which files and arrays a job takes as its rows."""

import shutil
from pathlib import Path

import h5py
import naive
import numpy as np
import pytest
from batch.samples import assert_holds, save_vecs, whole_numbers
from numpy.testing import assert_array_equal

from numbaknn import batch

QUERIES, TRAIN = whole_numbers(20, 4, seed=1), whole_numbers(60, 4)
EXPECTED = naive.knn(QUERIES, TRAIN, 4)


@pytest.fixture(autouse=True)
def inputs(in_scratch_folder):
    Path("shards/v2").mkdir(parents=True)
    np.save("q.npy", QUERIES)
    np.save("shards/old.npy", TRAIN[:25])
    np.save("shards/v2/part.npy", TRAIN[25:])


def search(train="shards", output="out.npz", queries="q.npy"):
    return batch.search(queries, train, k=4, output=output)


@pytest.mark.parametrize("name", ["README.md", "README.txt", "dataset_info.json", "part-9.csv"])
def test_documents_and_empty_files_are_not_shards(name):
    Path("shards", name).write_text("" if name.startswith("part") else "1,2,3,4\n")
    search()
    assert_holds("out.npz", EXPECTED)


@pytest.mark.parametrize("train", ["shards", "shards/**/*.npy"])
def test_a_link_does_not_repeat_rows(train):
    Path("shards/latest").symlink_to("v2")
    if train == "shards":
        Path("shards/v2/up").symlink_to("..")
    search(train)
    assert_holds("out.npz", EXPECTED)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npz", ".hdf5", ".gt"])
def test_an_earlier_result_is_not_a_shard(suffix):
    for _ in range(2):
        search(output=f"shards/earlier{suffix}")
    search()
    assert_holds("out.npz", EXPECTED)


@pytest.mark.parametrize("train", ["shards", "shards/*"])
def test_a_result_that_would_pass_for_a_shard_is_not_written_among_them(train):
    with pytest.raises(batch.BatchError, match="would be read as a shard"):
        batch.distances("q.npy", train, output="shards/out.npy")


def test_row_numbers_among_vectors_are_refused():
    save_vecs(Path("shards/truth.ivecs"), EXPECTED[1].astype("<i4"))
    with pytest.raises(batch.BatchError, match=r"truth\.ivecs: may hold a search's row numbers"):
        search()


R = np.random.default_rng(0).normal(size=(60, 4))
PIXELS = np.random.default_rng(0).integers(0, 4, (60, 4)).astype(float)


@pytest.mark.parametrize(
    ("rows", "name", "result", "sign"),
    [
        (R, "a.npy", naive.knn(R, R, 4)[1], "row numbers"),
        (PIXELS, "a.csv", naive.knn(R, R, 4)[1], "row numbers"),
        (np.abs(R), "a.npy", naive.knn(R, R, 4)[0], "in order"),
        (R, "a.npy", naive.distances(R, R[-4:]), "no negative"),
        (np.abs(R), "a.npy", naive.distances(R[:4], R[:4]), "symmetric"),
        (np.abs(R), "old_distances.npy", naive.distances(R, R[:4]), "name of a result"),
    ],
)
def test_a_result_of_the_shards_width_is_refused_unless_listed(read, rows, name, result, sign):
    Path("set").mkdir()
    np.save("set/part-1.npy", rows[:40])
    np.save("set/part-2.npy", rows[40:])
    if name.endswith(".csv"):
        np.savetxt(f"set/{name}", result, delimiter=",")
    else:
        np.save(f"set/{name}", result)
    with pytest.raises(batch.BatchError, match=f"{name}: .*{sign}"):
        read("set", header=False, columns=["*"] * name.endswith(".csv"))
    if name.endswith(".npy"):
        Path("files.txt").write_text(f"set/part-*.npy\nset/{name}\n")
        assert_array_equal(read("@files.txt"), np.vstack([rows, result]))


def test_our_matrix_is_known_whatever_its_name_and_values(read):
    Path("set").mkdir()
    np.save("set/part-1.npy", np.abs(R))
    np.save("four.npy", R[:4])
    batch.distances("set/part-1.npy", "four.npy", output="a.npy")
    np.testing.assert_allclose(np.load("a.npy"), naive.distances(np.abs(R), R[:4]))
    for matrix in "a.npy", Path(__file__).parent / "stored/matrix-1.npy":
        shutil.copy(matrix, "set/part-2.npy")
        with pytest.raises(batch.BatchError, match=r"part-2\.npy: was written by a distances job"):
            read("set")
    shutil.copy("a.npy", "set/part-1.npy")  # distances to landmarks are features
    assert len(read("set")) > 60


@pytest.mark.parametrize("width", [1, 2, 3, 4, 30])
def test_ordinary_shards_are_not_taken_for_results(read, width):
    rng = np.random.default_rng(width)
    for rows in [rng.normal(size=(90, width)), rng.integers(0, 256, (90, width))] * 10:
        rng.shuffle(rows)
        for name, part in zip("abcd", np.split(rows, [1, 4, 20]), strict=True):
            np.save(f"set-{name}.npy", part)
        assert_array_equal(read("set-*.npy"), rows)


def test_the_output_never_replaces_a_list_of_inputs():
    Path("files.csv").write_text("shards/old.npy\n")
    with pytest.raises(batch.BatchError, match="is one of the inputs"):
        search("@files.csv", output="files.csv")


@pytest.mark.parametrize("is_virtual", [False, True])
def test_rows_that_hdf5_keeps_in_another_file_are_read_from_it(is_virtual):
    with h5py.File("queries.h5", "w") as file:
        file["rows"] = QUERIES
    with h5py.File("set.h5", "w") as file:
        file["train"] = TRAIN
        if is_virtual:
            layout = h5py.VirtualLayout(QUERIES.shape, QUERIES.dtype)
            layout[:] = h5py.VirtualSource("queries.h5", "rows", QUERIES.shape)
            file.create_virtual_dataset("test", layout)
        else:
            file["test"] = h5py.ExternalLink("queries.h5", "rows")
    search("set.h5", queries="set.h5")
    assert_holds("out.npz", EXPECTED)
    with pytest.raises(batch.BatchError, match="is one of the inputs"):
        search("set.h5", queries="set.h5", output="queries.h5")
    Path("queries.h5").unlink()
    with pytest.raises(batch.BatchError, match=r"set\.h5: "):
        search("set.h5", queries="set.h5")
