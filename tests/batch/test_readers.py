import pickle
import sys
import threading
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from batch.samples import FORMATS, save_bin, save_columns, save_lists, save_vecs, whole_numbers
from numpy.testing import assert_array_equal

from numbaknn._runtime.gate import available_threads, limit_threads
from numbaknn.batch import BatchError
from numbaknn.batch.readers import parquet

X = whole_numbers(700, 5)


@pytest.mark.parametrize("memory", [1 << 16, 1 << 28])
@pytest.mark.parametrize("name", FORMATS)
def test_any_rows_can_be_read_in_any_order(open_dataset, name, memory):
    FORMATS[name](Path(name), X)
    dataset = open_dataset(name, memory)
    assert (len(dataset), dataset.width) == X.shape
    for start, stop in [(0, 700), (10, 11), (11, 300), (450, 690), (5, 5), (233, 470), (699, 700)]:
        assert_array_equal(dataset.read(range(start, stop)).values, X[start:stop])
    dataset.read(range(20))
    on_worker = pickle.loads(pickle.dumps(dataset))
    blocks = [block.values.copy() for block in on_worker.blocks(range(3, 700), 100)]
    assert_array_equal(np.concatenate(blocks), X[3:])
    assert_array_equal(dataset.take(np.array([0, 7, 7, 650])), X[[0, 7, 7, 650]])


@pytest.mark.parametrize("name", [name for name in FORMATS if name[-4:] not in (".csv", ".txt")])
@pytest.mark.parametrize("kept", [0, 3, 40, -3, -500])
def test_a_truncated_file_is_refused_by_name(read, name, kept):
    FORMATS[name](Path(name), X)
    Path(name).write_bytes(Path(name).read_bytes()[:kept])
    with pytest.raises(BatchError, match=name) as refusal:
        read(name)
    assert "\n" not in str(refusal.value)


def test_a_header_that_promises_too_much_names_the_row(read):
    Path("a.fbin").write_bytes(np.array([2**32 - 1, 5], "<u4").tobytes() + X.tobytes())
    with pytest.raises(BatchError, match="ends at row 700, but its header promises 4294967295"):
        read("a.fbin")


def test_values_of_the_wrong_type_for_the_suffix_are_refused(read):
    save_bin(Path("a.u8bin"), X)
    with pytest.raises(BatchError, match="10500 bytes beyond the 700 rows"):
        read("a.u8bin")


@pytest.mark.parametrize("width", [4, 11])  # 11 leaves the file's size a whole number of rows
def test_a_ragged_vecs_row_is_named(read, width):
    for name, rows in {"a": X[:9], "b": whole_numbers(1, width), "c": X[9:]}.items():
        save_vecs(Path(name), rows)
    Path("a.fvecs").write_bytes(b"".join(Path(name).read_bytes() for name in "abc"))
    with pytest.raises(BatchError, match=f"a.fvecs, row 9: has width {width}, not 5"):
        read("a.fvecs")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones(3), r"shape \(3,\)"),
        (np.ones((2, 2, 2)), r"shape \(2, 2, 2\)"),
        (np.ones((2, 0)), r"shape \(2, 0\)"),
        (np.ones((2, 2), complex), "complex128"),
        (np.array([["a"]]), "U1"),
        (np.array([[None]]), "pickled"),
        (np.array([[0], [2**53 + 1]]), "row 1: float64 cannot hold 9007199254740993"),
    ],
)
def test_arrays_that_are_not_vectors_are_refused(read, array, cause):
    np.save("a.npy", array)
    with pytest.raises(BatchError, match=cause):
        read("a.npy")


@pytest.mark.parametrize(
    ("bad_row", "cause"),
    [(None, "holds a null"), ([1.0, None], "holds a null"), ([1.0], "has 1 values, not 2")],
)
def test_a_bad_parquet_list_is_named_and_not_dropped(read, bad_row, cause):
    rows = [[1.0, 2.0]] * 900
    rows[801] = bad_row
    pq.write_table(pa.table({"v": rows}), "a.parquet", row_group_size=400)
    with pytest.raises(BatchError, match=f"a.parquet, row 801: .*{cause}"):
        read("a.parquet")


@pytest.mark.parametrize("memory", [1 << 16, 1 << 28])
@pytest.mark.parametrize("bad", [None, 2**53 + 1])
def test_a_bad_parquet_cell_is_named(read, memory, bad):
    pq.write_table(pa.table({"a": [0.5] * 900, "b": [1] * 899 + [bad]}), "a.parquet")
    with pytest.raises(BatchError, match=r"a\.parquet, row 899"):
        read("a.parquet", memory=memory)


def test_parquet_columns_are_chosen_with_care(read):
    frame = pd.DataFrame({"a": [0.5, 1.5], "b": [True, False], "city": ["x", "y"]}, index=[7, 3])
    frame.to_parquet("a.parquet")
    with pytest.raises(BatchError, match=r"column 'city' holds .*string"):
        read("a.parquet")
    assert_array_equal(read("a.parquet", ignore=["City"]), [[0.5, 1], [1.5, 0]])
    assert_array_equal(read("a.parquet", columns=["b", "a"]), [[1, 0.5], [0, 1.5]])
    with pytest.raises(BatchError, match="no column 'aa'"):
        read("a.parquet", ignore=["city", "aa"])


def test_one_of_several_lists_must_be_chosen(read):
    pq.write_table(pa.table({"text": [[1.0]], "image": [[2.0, 3.0]]}), "a.parquet")
    with pytest.raises(BatchError, match="choose one of text, image"):
        read("a.parquet")
    assert_array_equal(read("a.parquet", columns=["image"]), [[2, 3]])


def test_a_list_that_is_ignored_or_holds_text_is_not_the_features(read):
    pq.write_table(pa.table({"x": [0.5], "codes": [[1, 2]], "tags": [["a"]]}), "a.parquet")
    assert_array_equal(read("a.parquet"), [[1, 2]])
    assert_array_equal(read("a.parquet", ignore=["codes", "tags"]), [[0.5]])


def test_spark_vectors_may_be_dense_or_sparse(read):
    fields = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32())}
    kind = pa.struct(fields | {"values": pa.list_(pa.float64())})

    def save(rows):
        pq.write_table(pa.table({"features": pa.array(rows, kind)}), "a.parquet")

    rows = [(0, 3, [0, 2], [1.5, 2]), (1, None, None, [3, 4, 5]), (0, 3, [], [])] * 300
    save(rows)
    assert_array_equal(read("a.parquet"), [[1.5, 0, 2], [3, 4, 5], [0, 0, 0]] * 300)
    for bad, cause in [
        (None, "row 900: .*null"),
        ((0, 4, [], []), "row 900: has 4 values"),
        ((0, 3, [3], [1]), "bad indices"),
        ((0, 3, [1], [1, 2]), "bad indices"),
    ]:
        save([*rows, bad])
        with pytest.raises(BatchError, match=cause):
            read("a.parquet")


@pytest.mark.parametrize("limit", [1, 2])
@pytest.mark.parametrize("layout", ["lists", "shards", "columns", "long columns", "copied columns"])
def test_parquet_is_decoded_by_as_many_threads_as_are_allowed(
    open_dataset, monkeypatch, layout, limit
):
    if available_threads() < limit:
        pytest.skip("needs two threads")
    rows = whole_numbers(40_000, 64)
    lists = pa.table({"v": pa.FixedSizeListArray.from_arrays(rows.ravel(), 64)})
    columns = pa.table(list(rows.T), [f"f{number}" for number in range(64)])
    for start in range(0, len(rows), size := 7000 if layout == "shards" else len(rows)):
        table = (columns if "columns" in layout else lists).slice(start, size)
        pq.write_table(table, f"{start}.parquet", None if " " in layout else 3000)
    # The first decodings wait for each other, which they can do only if they run at once.
    meeting, numbers, threads = threading.Barrier(limit, timeout=30), parquet._numbers, []

    def watched(*arguments):
        if threading.current_thread() not in threads:
            threads.append(threading.current_thread())
            if len(threads) <= limit:
                meeting.wait()
        assert sum(thread.is_alive() for thread in threads) <= limit
        return numbers(*arguments)

    monkeypatch.setattr(parquet, "_numbers", watched)
    monkeypatch.setattr(parquet.ParquetTable, "_has_too_many_columns", " " in layout)
    monkeypatch.setattr(parquet.ParquetTable, "needs_copy", layout == "copied columns")
    with limit_threads(limit):
        dataset = open_dataset("*.parquet", 1 << 29, columns=["*"])
        blocks = [block.values.copy() for block in dataset.blocks(range(100, 40_000), 17_000)]
    assert_array_equal(np.vstack(blocks), rows[100:])


def test_many_parquet_columns_are_read_without_a_copy(open_dataset):
    rows = whole_numbers(9000, 40)
    table = pa.table(list(rows.T), [f"f{number}" for number in range(40)])
    pq.write_table(table, "a.parquet", 4000)
    dataset = open_dataset("a.parquet", 1 << 21)
    assert isinstance(dataset.shards[0].vectors, parquet.ColumnwiseArray)
    for start, stop in [(0, 9000), (3999, 4001), (4001, 4600), (100, 8000), (8999, 9000), (0, 1)]:
        assert_array_equal(dataset.read(range(start, stop)).values, rows[start:stop])
    with_null = pa.array(rows[:, 7], mask=np.arange(9000) == 5000)
    pq.write_table(table.set_column(7, "f7", with_null), "a.parquet", 4000)
    with pytest.raises(BatchError, match="row 5000: column 'f7' holds a null"):
        open_dataset("a.parquet", 1 << 21).read(range(4500, 9000))


def test_only_plain_hdf5_is_read_without_the_library(open_dataset):
    twelve_bits = h5py.h5t.STD_I16LE.copy()
    twelve_bits.set_precision(12)
    twelve_bits.set_offset(4)
    with h5py.File("a.h5", "w", userblock_size=1024) as file:
        file["plain"], file["swapped"] = X, X.astype(">f8")
        file.create_dataset("chunked", data=X, chunks=(100, 2))
        file.create_dataset("unwritten", X.shape, "f4", fillvalue=3)
        h5py.h5d.create(file.id, b"shifted", twelve_bits, h5py.h5s.create_simple(X.shape))
        file["shifted"][:] = X
    with h5py.File("a.h5") as file:
        for name in file:
            dataset = open_dataset(f"a.h5:{name}")
            assert dataset.is_plain == (name in ("plain", "swapped"))
            assert_array_equal(dataset.read(range(9, 700)).values, file[name][9:])


def test_a_parquet_page_must_match_its_checksum(read):
    options = {"write_page_checksum": True, "compression": None, "use_dictionary": False}
    pq.write_table(pa.table({"x": np.arange(500) + 0.5}), "a.parquet", **options)
    content = bytearray(Path("a.parquet").read_bytes())
    content[content.index(np.float64(300.5).tobytes()) + 5] ^= 1
    Path("a.parquet").write_bytes(content)
    with pytest.raises(BatchError, match="checksum"):
        read("a.parquet")


def test_the_headers_and_names_of_the_benchmark_suites(read):
    Path("wide.fbin").write_bytes(np.array(X.shape, "<u8").tobytes() + X.tobytes())
    save_bin(Path("base.1B.fbin.crop_nb_700"), X)
    assert_array_equal(read("wide.fbin"), X)
    assert_array_equal(read("base.1B.fbin.crop_nb_700"), X)


def test_an_archive_that_promises_too_much_is_refused(read):
    with zipfile.ZipFile("a.npz", "w") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**30, 5)}
        np.lib.format.write_array_header_1_0(member, header)
        member.write(X.tobytes())
    with pytest.raises(BatchError, match="ends at row 700"):
        read("a.npz")


def test_a_folder_may_begin_with_a_tilde(read):
    Path("~y").mkdir()
    np.save("./~y/x.npy", X)
    assert_array_equal(read("./~y/x.npy"), X)
    with pytest.raises(BatchError, match="no such file"):
        read("~nobody-here/x.npy")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ID", X[:, 0]),
        ("user_id", X[:, 0]),
        ("userId", X[:, 0]),
        ("label", X[:, 0]),
        ("serial", np.arange(700) * 3),
        ("image", np.random.default_rng(0).permutation(700) - 350),
        ("sku", np.random.default_rng(0).permutation(700) + 10_000),
    ],
)
def test_an_id_is_never_silently_a_feature(read, suffix, name, values):
    frame = pd.DataFrame(X, columns=list("abcde")).assign(**{name: values})
    getattr(frame, f"to_{suffix}")(f"a.{suffix}", index=False)
    with pytest.raises(BatchError, match=f"column '{name}' looks like an id"):
        read(f"a.{suffix}")
    assert_array_equal(read(f"a.{suffix}", id_column=name), X)
    assert_array_equal(read(f"a.{suffix}", columns=["*"]), frame.to_numpy())


def test_shards_are_numbered_in_their_stated_order(read):
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    np.save("parts/part-2.npy", X[:100].astype(np.uint8))
    save_lists(Path("parts/part-9.parquet"), X[:0])
    save_vecs(Path("parts/part-10.fvecs"), X[100:400])
    save_columns(Path("parts/part-11.parquet"), X[400:])
    assert_array_equal(read("parts"), X)
    assert_array_equal(read("parts/part-*"), X)
    Path("parts/.order").write_text("part-11.parquet\n\npart-2.npy\n")
    for files in ("@parts/.order", ["parts/part-11.parquet", Path("parts/part-2.npy")]):
        assert_array_equal(read(files), np.vstack([X[400:], X[:100]]))


def test_shards_that_do_not_belong_together_are_refused(read):
    np.save("a.npy", X)
    np.save("b.npy", X[:, :4])
    with pytest.raises(BatchError, match=r"b\.npy: has 4 features, but .*a\.npy has 5"):
        read("*.npy")
    Path("c.jsonl").write_text("[1]")
    with pytest.raises(BatchError, match=r"c\.jsonl: the suffix"):
        read(".")
    with pytest.raises(BatchError, match="no such file"):
        read("d*.npy")


def test_columns_are_matched_by_name_across_files(read):
    Path("a.csv").write_text("x,y\n1.5,2\n")
    Path("b.csv").write_text("Y,X\n4,3.5\n")
    Path("c.csv").write_text("x,z\n5.5,6\n")
    assert_array_equal(read(["a.csv", "b.csv"]), [[1.5, 2], [3.5, 4]])
    with pytest.raises(BatchError, match=r"c\.csv has the unmatched 'z'.*--by-position"):
        read(["a.csv", "c.csv"])


def test_names_as_r_respells_them_match_and_unrelated_ones_are_refused(read):
    Path("0.csv").write_text("V1,V2\n0.5,0\n")
    Path("a.csv").write_text("sepal length,petal width\n1.5,2\n")
    Path("b.csv").write_text("petal.width,sepal.length\n4,3.5\n")
    Path("c.csv").write_text("height,weight\n5.5,6\n")
    assert_array_equal(read(["0.csv", "a.csv", "b.csv"]), [[0.5, 0], [1.5, 2], [3.5, 4]])
    with pytest.raises(BatchError, match="do not match"):
        read(["a.csv", "c.csv"])
    assert_array_equal(read(["a.csv", "c.csv"], by_position=True), [[1.5, 2], [5.5, 6]])


def test_an_array_is_named_after_a_colon(read):
    with h5py.File("a.h5", "w") as file:
        file["one"], file["group/two"] = X, X[:2]
    assert_array_equal(read("a.h5:group/two"), X[:2])
    with pytest.raises(BatchError, match=r"name one of \[group/two, one\]"):
        read("a.h5")


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("rows.hdf5", "h5py", "hdf5"), ("rows.csv", "pyarrow", "tables")]
)
def test_a_missing_extra_gives_the_install_command(read, monkeypatch, name, module, extra):
    FORMATS[name](Path(name), X)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(BatchError, match=rf'pip install "numbaknn\[{extra}\]"'):
        read(name)
