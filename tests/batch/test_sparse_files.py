"""Sparse files give the results of their dense form."""

from pathlib import Path

import naive
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from numbaknn import batch

RNG = np.random.default_rng(0)
ROWS = np.float32(RNG.normal(size=(700, 200)) * (RNG.random((700, 200)) < 0.03))
ROWS[600] = ROWS[3]


def write_csr(path, rows, width=None):
    matrix = sp.csr_array(rows)
    header = [len(rows), width or rows.shape[1], matrix.nnz, *matrix.indptr]
    parts = np.array(header, "<i8"), matrix.indices.astype("<i4"), matrix.data.astype("<f4")
    Path(path).write_bytes(b"".join(part.tobytes() for part in parts))


def assert_found(path, expected):
    with np.load(path) as found:
        assert_array_equal(found["indices"], expected[1])
        assert_array_equal(found["distances"], expected[0])


@pytest.mark.parametrize(
    "form", ["csr_array", "csr_matrix", "csc_array", "coo_matrix", "bsr_array"]
)
def test_scipy_files(form):
    sp.save_npz("rows.npz", getattr(sp, form)(ROWS))
    batch.search("rows.npz", k=3, metric="cosine", output="out.npz")
    assert_found("out.npz", naive.knn_graph(ROWS, 3, "cosine"))


def test_rows_stream_in_any_pieces(open_dataset):
    sp.save_npz("part-1.npz", sp.csr_array(ROWS[:300].astype(float)))
    write_csr("part-2.csr", ROWS[300:])
    dataset = open_dataset("part-*")
    for block in dataset.blocks(range(5, 700), 64):
        data, indices, indptr, shape = block.values.parts
        dense = sp.csr_array((data, indices, indptr), shape).toarray()
        assert_array_equal(dense, ROWS[block.rows].astype(float), strict=True)


def test_every_job_takes_very_wide_shards():
    write_csr("queries.csr", ROWS[:20], 2**31 - 1)
    write_csr("train-1.csr", ROWS[:300], 2**31 - 1)
    write_csr("train-2.csr", ROWS[300:], 2**31 - 1)
    inputs, settings = ("queries.csr", "train-*.csr"), {"memory": "50MB"}
    batch.search(*inputs, k=3, output="out.npz", **settings)
    assert_found("out.npz", naive.knn(ROWS[:20], ROWS, 3))
    batch.index(inputs[1], output="rows.index", **settings)
    batch.search(inputs[0], "rows.index", k=3, output="again.npz", **settings)
    assert_found("again.npz", naive.knn(ROWS[:20], ROWS, 3))
    batch.distances(*inputs, output="cells.npy", **settings)
    assert_allclose(np.load("cells.npy"), naive.distances(ROWS[:20], ROWS), 1e-5)
    batch.duplicates("train-*.csr", radius=0, output="pairs.csv", **settings)
    assert "\n3,600," in Path("pairs.csv").read_text()
    batch.duplicates("train-*.csr", radius=0, groups=True, output="groups.csv", **settings)
    assert "\n600,3\n" in Path("groups.csv").read_text()
    np.save("labels.npy", np.arange(700))
    batch.classify(*inputs, k=1, train_labels="labels.npy", output="classes.npy", **settings)
    assert_array_equal(np.load("classes.npy"), naive.knn(ROWS[:20], ROWS, 1)[1][:, 0])
    np.save("rough.npy", naive.knn(ROWS[:20], ROWS, 3)[1] * [1, 1, 0] + [0, 0, 699])
    recall = batch.recall("rough.npy", "out.npz", queries=inputs[0], train=inputs[1]).recall
    assert recall == pytest.approx(2 / 3, abs=0.04)


def test_sparse_and_dense_files_mix():
    np.save("train-1.npy", ROWS[:300])
    write_csr("train-2.csr", ROWS[300:])
    batch.search("train-2.csr", "train-*", k=3, output="out.npz")
    assert_found("out.npz", naive.knn(ROWS[300:], ROWS, 3))


def test_refusals():
    def refuses(path, message, **settings):
        with pytest.raises(batch.BatchError, match=message):
            batch.search(path, k=1, **{"output": f"{path}-out.npz", **settings})

    write_csr("narrow.csr", ROWS, 150)
    refuses("narrow.csr", "narrow.csr: .* this is a malformed sparse matrix: indices")
    Path("cut.csr").write_bytes(Path("narrow.csr").read_bytes()[:-4])
    refuses("cut.csr", "cut.csr: has .* bytes, but its header promises")
    arrays = {"format": b"csr", "shape": (2, 3), "data": [1.0, np.nan], "indices": [0, 2]}
    np.savez("offsets.npz", indptr=[0, 3, 2], **arrays)
    refuses("offsets.npz", "indptr must rise")
    np.savez("nan.npz", indptr=[0, 1, 2], **arrays)
    refuses("nan.npz", "nan.npz, row 1: column 2 holds nan")
    refuses("nan.npz", "holds the rows as dense arrays", output="out.hdf5")
    sp.save_npz("columns.npz", sp.csc_array(np.ones((300, 300))))
    refuses("columns.npz", "is not stored by rows, and converting it takes 5MB", memory="2MB")


def test_a_budget_too_small_for_the_search_is_named_as_the_user_gave_it():
    write_csr("rows.csr", ROWS)
    with pytest.raises(batch.BatchError, match="memory of 200,000 bytes is too little for these"):
        batch.duplicates("rows.csr", radius=1, output="out.npz", memory="200kB")
