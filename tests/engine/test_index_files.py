"""`Index.save` and `Index.load`, and files that are damaged, foreign or made up."""

import contextlib
import copy
import json
import os
import pickle
import sys
from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from engine.checks import assert_same
from engine.samples import first_column_counts_double, sample
from scipy.sparse import csr_array

import numbaknn as nk
from numbaknn._index import archive, file, forms
from numbaknn._index.checksum import checksum

STORED = Path(__file__).parent / "data"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows.index"


@pytest.fixture
def preparations(monkeypatch):
    sizes, prepare = [], forms.prepare
    monkeypatch.setattr(forms, "prepare", lambda *a: sizes.append(a[1].size) or prepare(*a))
    return sizes


@pytest.mark.parametrize("width", [3, 40])
def test_the_prepared_form_is_mapped_unless_the_layout_differs(
    path, monkeypatch, preparations, width
):
    X, X_train = sample("gaussian", 5, 3000, width, np.float32)
    nk.Index(X_train, "cosine").save(path)
    expected, index = naive.knn(X, X_train, 4, "cosine"), nk.Index.load(path)
    assert_same(index.knn(X, 4), expected)
    assert not (preparations or index.rows.flags.owndata or index.rows.flags.writeable)
    monkeypatch.setattr(file, "layout", lambda: "another")
    assert_same(nk.Index.load(path).knn(X, 4), expected)
    assert preparations == [3000]


def test_metrics_and_names_are_kept(path):
    table = pd.DataFrame(sample("gaussian", 1, 50, 2)[1], columns=["a", "é"])
    metrics = [(nk.Metric("minkowski", p=3, w=[1, 2]), 2), ("minkowski", np.inf)]
    for metric, p in [*metrics, (nk.Metric("euclidean", box=1.5), 2)]:
        nk.Index(table, metric, p=p).save(path)
        index = nk.Index.load(path)
        assert (index.metric, index.columns) == (metric, ("a", "é"))
        assert_same(index.knn(table[["é", "a"]], 3), nk.knn(table, table, 3, metric, p=p))
    with pytest.raises(nk.InputError, match="leave metric out"):
        nk.Index.load(path, "cosine")
    nk.Index(table, first_column_counts_double).save(path)
    with pytest.raises(nk.InputError, match="pass that as metric="):
        nk.Index.load(path)
    found = nk.Index.load(path, first_column_counts_double).knn(table, 3)
    assert_same(found, nk.knn(table, table, 3, first_column_counts_double))


def test_removed_rows_do_not_reach_the_file(path):
    rows = np.random.default_rng(0).normal(size=(100, 4))
    index = nk.Index(rows)
    index.remove(17)
    index.save(path)
    assert [row.tobytes() in path.read_bytes() for row in rows[16:19]] == [True, False, True]


@pytest.mark.skipif(os.name != "posix", reason="Windows does not replace a mapped file")
def test_saving_over_an_open_file_keeps_both_indexes_and_the_mode(path):
    X, X_train = sample("gaussian", 3, 2000, 10)
    nk.Index(X_train).save(path)
    path.chmod(0o600)
    first, second = nk.Index.load(path), nk.Index.load(path)
    second.remove(range(1990))
    second.save(path)
    assert_same(first.knn(X, 3), naive.knn(X, X_train, 3))
    assert (len(nk.Index.load(path)), path.stat().st_mode & 0o777) == (10, 0o600)


def test_a_save_that_stops_at_any_point_leaves_the_old_file(path):
    """At every call that a save makes, the file is what a kill just then would leave."""
    nk.Index(np.zeros((3, 2))).save(path)
    old, index, seen = path.read_bytes(), nk.Index(np.ones((50, 2))), set()
    index.save(path.with_suffix(".new"))
    sys.setprofile(lambda *_: seen.add(path.read_bytes()))
    try:
        index.save(path)
    finally:
        sys.setprofile(None)
    assert seen == {old, path.with_suffix(".new").read_bytes()}


def test_a_save_that_fails_leaves_nothing_behind(path, monkeypatch):
    monkeypatch.setattr(archive, "checksum", None)
    with pytest.raises(TypeError):
        nk.Index(np.zeros((3, 2))).save(path)
    assert not list(path.parent.iterdir())


def test_any_cut_or_changed_byte_is_refused(path):
    nk.Index(sample("gaussian", 1, 20, 8)[1]).save(path)
    whole = path.read_bytes()
    for place in [*range(80), *range(80, len(whole), 37), len(whole) - 1]:
        changed = whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        for data in changed, whole[:place]:
            path.write_bytes(data)
            with pytest.raises(nk.InputError, match=r"damaged|truncated|not a numbaknn|upgrade"):
                nk.Index.load(path)
    path.write_bytes(pickle.dumps(nk.Index([[0.0]])))
    with pytest.raises(nk.InputError, match="not a numbaknn index file"):
        nk.Index.load(path)


def test_the_checksum_sees_words_and_blocks_that_have_moved():
    words = np.random.default_rng(0).integers(2**63, size=(2, 1 << 17))
    versions = words, words[::-1].copy(), words[:, ::-1].copy(), words[:1]
    assert len({checksum(version.ravel().view(np.uint8)) for version in versions}) == 4


def take_apart(path):
    data = path.read_bytes()
    start = archive._HEADER.unpack_from(data)[2]
    return bytearray(data[64:start]), json.loads(data[start:])


def put_together(path, arrays, manifest):
    """A file whose checksum holds, whatever is in it."""
    text = json.dumps(manifest).encode()
    body = bytes(arrays) + text + b" " * (-len(text) % 8)
    digest = checksum(np.frombuffer(body, np.uint8))
    header = archive._HEADER.pack(archive._MAGIC, 1, 64 + len(arrays), 64 + len(body), digest)
    path.unlink()
    path.write_bytes(header + body)


def leaves(tree, route=()):
    if not isinstance(tree, dict | list):
        yield route, tree
        return
    for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield from leaves(branch, (*route, key))


def loads_only_if_sound(path):
    """Search every row, with a mask, so that any stray number or offset would show."""
    with contextlib.suppress(nk.InputError):
        index = nk.Index.load(path)
        if index.next_number < 10**6:
            x, mask = np.ones(index.rows.shape[1]), np.ones(index.next_number, bool)
            for filters in {}, {"mask": mask}:
                found = index.knn(x, len(index) + 1, pad=True, **filters).indices
                assert np.isin(found, [-1, *index.numbers]).all()


@pytest.mark.parametrize(("convert", "width"), [(np.array, 2), (np.array, 30), (csr_array, 9)])
def test_a_made_up_file_with_a_good_checksum_does_no_harm(path, convert, width):
    index = nk.Index(convert(sample("gaussian", 1, 1200 if width == 2 else 70, width)[1]))
    index.remove([3, 40])
    index.save(path)
    arrays, manifest = take_apart(path)
    for route, value in leaves(manifest):
        for other in (value + 1, value + 64, -1, 2**40) if type(value) is int else (None, "<i8"):
            forged = branch = copy.deepcopy(manifest)
            for key in route[:-1]:
                branch = branch[key]
            branch[route[-1]] = other
            put_together(path, arrays, forged)
            loads_only_if_sound(path)
        for word in (b"\xff\xff\xff\x7f", b"\0\0\x80\xff") if route[-1] == "offset" else ():
            put_together(path, arrays[: value - 64] + word * 4 + arrays[value - 48 :], manifest)
            loads_only_if_sound(path)


@pytest.mark.parametrize("name", ["index-file-1.index", "index-format-3.pickle"])
def test_a_stored_index_opens(name):
    path = STORED / name
    index = nk.Index.load(path) if name.endswith("index") else pickle.loads(path.read_bytes())
    rows, metric = np.arange(90.0).reshape(30, 3) ** 2 % 17, nk.Metric("manhattan", w=[1, 2, 3])
    present = ~np.isin(np.arange(30), [0, 7, 29])
    assert (index.metric, index.columns, index.next_number) == (metric, ("a", "b", "c"), 30)
    assert_same(index.knn(rows, 4), nk.knn(rows, rows, 4, metric, mask=present))


def test_stored_files_of_the_other_kinds_of_row_open():
    rows = np.arange(110).reshape(10, 11) ** 2 % 7 < 2
    pickled = pickle.loads((STORED / "index-format-3-sparse-and-packed.pickle").read_bytes())
    loaded = [nk.Index.load(STORED / f"index-file-1-{kind}.index") for kind in ("sparse", "packed")]
    for index in *loaded, *pickled:
        assert_same(index.knn(rows, 3), naive.knn(rows, rows, 3, "manhattan"))
