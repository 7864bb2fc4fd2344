"""Files in every format, written without the code under test."""

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def whole_numbers(num_rows, width, seed=0, dtype=np.float32):
    """Rows whose squared distances are exact in any order of addition, and often tied."""
    return np.random.default_rng(seed).integers(0, 6, (num_rows, width)).astype(dtype)


def assert_holds(path, expected):
    with np.load(path) as saved:
        assert sorted(saved.files) == ["distances", "indices"]
        np.testing.assert_array_equal(saved["distances"], expected[0], strict=True)
        np.testing.assert_array_equal(saved["indices"], expected[1].astype(np.int64), strict=True)


def save_vecs(path, X):
    width = np.int32(X.shape[1]).tobytes()
    path.write_bytes(b"".join(width + row.tobytes() for row in X))


def save_bin(path, X):
    path.write_bytes(np.array(X.shape, "<u4").tobytes() + X.tobytes())


def save_hdf5(path, X):
    with h5py.File(path, "w") as file:
        file.create_dataset("vectors", data=X, compression="gzip")


def save_lists(path, X, kind=pa.list_):
    lists = pa.array(X.tolist(), kind(pa.from_numpy_dtype(X.dtype)))
    table = pa.table({"id": np.arange(len(X)), "embedding": lists})
    pq.write_table(table, path, row_group_size=len(X) // 3 + 1)


def save_tensors(path, X):
    pq.write_table(pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(X)}), path)


def save_columns(path, X):
    table = pa.table({f"f{number}": column for number, column in enumerate(X.T)})
    pq.write_table(table, path, row_group_size=len(X) // 3 + 1)


def save_csv(path, X):
    np.savetxt(path, X, "%g", ",", header=",".join(f"f{n}" for n in range(X.shape[1])), comments="")


FORMATS = {
    "rows.npy": np.save,
    "fortran.npy": lambda path, X: np.save(path, np.asfortranarray(X)),
    "big-endian.npy": lambda path, X: np.save(path, X.astype(">f8")),
    "int64.npy": lambda path, X: np.save(path, X.astype(np.int64)),
    "rows.npz": np.savez_compressed,
    "fortran.npz": lambda path, X: np.savez_compressed(path, np.asfortranarray(X)),
    "rows.parquet.gzip": save_columns,
    "rows.fvecs": save_vecs,
    "rows.ivecs": lambda path, X: save_vecs(path, X.astype("<i4")),
    "rows.bvecs": lambda path, X: save_vecs(path, X.astype("u1")),
    "ROWS.FBIN": save_bin,
    "rows.f16bin": lambda path, X: save_bin(path, X.astype("<f2")),
    "rows.ibin": lambda path, X: save_bin(path, X.astype("<i4")),
    "rows.u8bin": lambda path, X: save_bin(path, X.astype("u1")),
    "rows.i8bin": lambda path, X: save_bin(path, X.astype("i1")),
    "rows.hdf5": save_hdf5,
    "lists.parquet": save_lists,
    "large-lists.parquet": lambda path, X: save_lists(path, X, pa.large_list),
    "tensors.parquet": save_tensors,
    "columns.parquet": save_columns,
    "rows.csv": save_csv,
    "spaces.txt": np.savetxt,
}
