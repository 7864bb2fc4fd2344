"""ann-benchmarks' Hamming sets: rows of bools, and distances that are shares of the columns."""

import h5py
import naive
import numpy as np
import pytest
from batch.samples import assert_holds
from numpy.testing import assert_array_equal

import numbaknn as nk
from numbaknn import batch

ROWS = np.random.default_rng(0).random((5100, 100)) < 0.5
QUERIES, TRAIN = ROWS[:100], ROWS[100:]
DISTANCES, INDICES = naive.knn(QUERIES, TRAIN, 5, "hamming")


def test_a_published_set_is_searched_as_bits_and_scored():
    with h5py.File("set.hdf5", "w") as file:
        file.attrs.update(distance="hamming", point_type="bit")
        file.update(train=TRAIN, test=QUERIES)
        file.update(neighbors=INDICES.astype("i4"), distances=DISTANCES.astype("f4"))
    with nk.search_report() as report:
        assert batch.search("set.hdf5", "set.hdf5", k=5, output="out.npz").metric == "hamming"
    assert set(report.served) == {"planes"}
    assert_holds("out.npz", (DISTANCES, INDICES))
    assert batch.recall("out.npz", "set.hdf5").recall == 1


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_a_set_is_written_as_bools(dtype):
    np.save("q.npy", QUERIES.astype(dtype))
    np.save("t.npy", TRAIN.astype(dtype))
    batch.search("q.npy", "t.npy", k=5, output="set.hdf5", metric="hamming")
    with h5py.File("set.hdf5") as file:
        assert (file.attrs["distance"], file.attrs["point_type"]) == ("hamming", "bit")
        arrays = {"train": TRAIN, "test": QUERIES, "neighbors": INDICES, "distances": DISTANCES}
        for name, expected in arrays.items():
            assert_array_equal(file[name][:], expected, strict=True)


def test_values_that_are_not_bits_are_refused():
    np.save("q.npy", QUERIES)
    np.save("t.npy", TRAIN * 2)
    with pytest.raises(batch.BatchError, match=r"t\.npy has other values"):
        batch.search("q.npy", "t.npy", k=5, output="set.hdf5", metric="hamming")
