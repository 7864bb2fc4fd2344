"""An `Index` that changes gives what a fresh search of its present rows gives."""

import gc
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pandas as pd
import pytest
from engine.checks import assert_same
from scipy.sparse import csr_array

import numbaknn as nk
from numbaknn._index import groups, stored, tail, upkeep

KINDS = {
    "dense": lambda rows: rows,
    "sparse": csr_array,
    "packed": lambda rows: nk.PackedBits(np.packbits(rows != 0, axis=1), rows.shape[1]),
}


@pytest.fixture
def small_segments(monkeypatch):
    """A few hundred rows then go through all that millions do."""
    monkeypatch.setattr(tail, "MOST_ROWS", 16)
    monkeypatch.setattr(upkeep, "MOST_ROWS", 100)


@pytest.fixture
def prepared_sizes(monkeypatch):
    """The number of rows in each segment that gets prepared."""
    sizes, prepare = [], stored.prepare
    monkeypatch.setattr(stored, "prepare", lambda *a: sizes.append(a[1].size) or prepare(*a))
    return sizes


def new_rows(rng, count, width, kind):
    """Rows with many ties, of several types, which now and then drift in place or scale."""
    rows = rng.integers(-2, 3, (count, width)) * (rng.random((count, width)) < 0.7)
    if kind == "packed":
        return rows > 0
    if rng.random() < 0.3:
        return rows.astype(rng.choice([np.int8, np.int64]))
    scale, shift = rng.choice([1, 1, 1, 1e-3, 1e4]), rng.choice([0, 0, 0, 0.1, 1e3])
    return (rows * scale + shift).astype(rng.choice([np.float32, np.float64]))


def check_searches(index, rows, present, metric, rng, queries):
    """The oracle sees every row so far, with the removed ones masked."""
    filters = {}
    if rng.random() < 0.5:
        filters["mask"] = rng.random(len(rows)) < rng.choice([0.03, 0.6])
    if rng.random() < 0.3:
        filters["groups"] = rng.integers(3, size=len(queries))
        filters["train_groups"] = rng.integers(3, size=len(rows))
    matrix = naive.distances(queries, rows, metric)
    orders = naive.ranked(matrix, **filters | {"mask": present & filters.get("mask", True)})
    k, radius = int(rng.choice([1, 4, 30])), float(np.quantile(matrix[0], 0.1, method="lower"))
    assert_same(index.knn(queries, k, pad=True, **filters), naive.padded(matrix, orders, k))
    if min(map(len, orders)) < k:
        with pytest.raises(nk.InputError, match=f"only {min(map(len, orders))} training rows"):
            index.knn(queries, k, **filters)
    near = [order[row[order] <= radius] for row, order in zip(matrix, orders, strict=True)]
    assert_same(index.knn(queries, k, radius=radius, **filters), naive.padded(matrix, near, k))
    found = index.radius_neighbors(queries, radius, **filters)
    assert_same(found.indices, np.concatenate(near))
    assert_same(found.distances, np.concatenate(list(map(np.take, matrix, near))))
    assert_same(np.diff(found.indptr), np.array(list(map(len, near))))
    assert_same(index.radius_counts(queries, radius, **filters), np.diff(found.indptr))
    if k <= present.sum():
        out = np.empty(k), np.empty(k, np.int64)
        index.knn_into(queries[0], *out, index.scratch(k))
        assert_same(out[1], naive.ranked(matrix[:1], present)[0][:k])


@pytest.mark.parametrize(
    ("kind", "width", "metric"),
    [
        ("dense", 2, "euclidean"),
        ("dense", 24, "euclidean"),
        ("dense", 24, "cosine"),
        ("dense", 9, "manhattan"),
        ("sparse", 24, "cosine"),
        ("packed", 21, "hamming"),
    ],
)
def test_any_history_matches_the_oracle(small_segments, tmp_path, kind, width, metric):
    rng, convert = np.random.default_rng(width), KINDS[kind]
    rows, present = np.empty((0, width)), np.empty(0, bool)
    index = nk.Index(convert(rows), metric)
    for step in range(90):
        action = rng.choice(["add", "trickle", "remove", "store"], p=[0.2, 0.3, 0.38, 0.12])
        if step == 0 or action in ("add", "trickle"):
            added = new_rows(rng, rng.choice([1, 5, 40] if step % 30 else [700]), width, kind)
            pieces = np.split(added, len(added)) if action == "trickle" and step % 30 else [added]
            numbers = np.concatenate([index.add(convert(piece)) for piece in pieces])
            assert_same(numbers, len(rows) + np.arange(len(added)))
            rows, present = np.vstack([rows, added]), np.append(present, np.ones(len(added), bool))
        elif action == "remove":
            count = rng.choice([1, 3, 5, 5, present.sum() // 9, present.sum() // 3])
            numbers = rng.permutation(np.flatnonzero(present))[:count]
            index.remove(numbers)
            present[numbers] = False
        elif step % 4 == 0:
            index = pickle.loads(pickle.dumps(index))
        elif step % 4 == 1:
            index.compact()
        else:
            index.save(tmp_path / "index")
            index = nk.Index.load(tmp_path / "index")
        assert (len(index), index.next_number) == (present.sum(), len(rows))
        assert_same(index.numbers, np.flatnonzero(present))
        for count in 1, 3:
            queries = new_rows(rng, count, width, kind).astype(np.float64)
            check_searches(index, rows, present, metric, rng, queries)
    if kind == "dense":
        assert np.array_equal(index.rows, rows[present])


def test_an_empty_index_answers_and_numbers_are_not_used_again():
    index = nk.Index(np.empty((0, 2)))
    assert index.knn([0, 0], 2, pad=True).indices.tolist() == [-1, -1]
    assert index.radius_neighbors([[0, 0]], 9).indptr.tolist() == [0, 0]
    with pytest.raises(nk.InputError, match="only 0 training rows"):
        index.knn(np.zeros(2), 1)
    index.remove(index.add([[1, 2], [3, 4]]))
    assert (len(index), index.add(np.empty((0, 2))).size, index.rows.shape) == (0, 0, (0, 2))
    assert pickle.loads(pickle.dumps(index)).add([5, 6]).tolist() == [2]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda index: index.add(np.array([1, np.nan])), nk.NonFiniteError, "rows holds NaN"),
        (lambda index: index.add(np.zeros(3)), nk.InputError, "3 columns, but the index has 2"),
        (lambda index: index.add(np.zeros((2, 1))), nk.InputError, "1 columns"),
        (lambda index: index.add([[2**60 + 1, 0]]), nk.InputError, "cannot hold exactly"),
        (lambda index: index.remove([1, 0]), nk.InputError, "no row 0"),
        (lambda index: index.remove([1, 21]), nk.InputError, "no row 21"),
        (lambda index: index.remove(-1), nk.InputError, "no row -1"),
        (lambda index: index.remove(np.ones(21, bool)), TypeError, "must be integers"),
    ],
)
def test_a_refused_change_changes_nothing(change, error, message):
    rows = np.arange(42.0).reshape(21, 2)
    index = nk.Index(rows[:20])
    index.add(rows[20])
    index.remove({0})
    with pytest.raises(error, match=message):
        change(index)
    assert_same(index.rows, rows[1:])
    assert index.add(rows[0]).tolist() == [21]


def test_added_rows_take_the_indexs_columns_and_kind():
    index = nk.Index(pd.DataFrame({"a": [0.0], "b": [1.0]}))
    index.add(pd.DataFrame({"b": [3], "a": [2]}))
    index.add(csr_array([[0, 5]]))
    assert index.rows.tolist() == [[0, 1], [2, 3], [0, 5]]
    bits = nk.Index(np.empty((0, 3)), "hamming")
    bits.add(KINDS["packed"](np.eye(3)))
    bits.add([1, 1, 0])
    assert bits.rows.codes.ravel().tolist() == [128, 64, 32, 192]
    with pytest.raises(nk.InputError, match="only 0 and 1"):
        bits.add([2, 0, 0])


def test_a_search_sees_each_change_whole(small_segments):
    """Rows come and go five at a time, and each holds the number of its batch."""
    index, is_done, mask = nk.Index(np.empty((0, 8))), threading.Event(), np.ones(9999, bool)
    batches = [index.add(np.zeros((5, 8)))]

    def search(queries, filters):
        searches = 0
        while not is_done.is_set() or not searches:
            found = index.radius_neighbors(queries, np.inf, **filters)
            numbers = found.indices[: found.indptr[1]]
            assert set(np.bincount(numbers // 5).tolist()) <= {0, 5}
            assert_same(found.distances[: len(numbers)], np.sqrt(8.0 * (numbers // 5) ** 2))
            searches += 1

    with ThreadPoolExecutor(2) as pool:
        readers = [
            pool.submit(search, np.zeros(8), {}),
            pool.submit(search, np.zeros((2, 8)), {"mask": mask}),
        ]
        try:
            for batch in range(1, 200):
                batches.append(index.add(np.full((5, 8), float(batch))))
                if batch % 3 == 0:
                    index.remove(batches.pop(batch * 7 % len(batches)))
        finally:
            is_done.set()
        for reader in readers:
            reader.result()


def test_threads_that_add_get_distinct_numbers():
    index, rows = nk.Index(np.empty((0, 2))), np.arange(4000.0).reshape(-1, 2)
    with ThreadPoolExecutor(4) as pool:
        numbers = np.concatenate(list(pool.map(index.add, rows)))
    assert_same(index.rows[numbers], rows)


def test_no_small_change_prepares_many_rows(small_segments, prepared_sizes):
    rows = np.random.default_rng(0).normal(size=(3000, 8))
    index = nk.Index(rows[:2000])
    for number in range(1000):
        prepared_sizes.clear()
        index.add(rows[2000 + number])
        index.remove(2 * number)
        assert sum(prepared_sizes) <= 2 * upkeep.MOST_ROWS + tail.MOST_ROWS
        if number % 64 == 3:  # Some of these come while the first segment is half made again.
            present = (np.arange(2001 + number) > 2 * number) | (np.arange(2001 + number) % 2 == 1)
            queries, rng = rows[-1 - number % 2 :], np.random.default_rng(number)
            check_searches(index, rows[: len(present)], present, "euclidean", rng, queries)
    members = index._contents.members()
    assert sum(len(member.rows) for member in members) <= len(index) * 8 / 7
    assert len(members) < 3 * len(index) / upkeep.MOST_ROWS


def test_removed_rows_give_their_memory_back():
    rows = np.random.default_rng(0).normal(size=(4000, 64))
    nk.Index(rows).remove(range(3600))  # Compiling takes memory too.
    tracemalloc.start()
    try:
        index = nk.Index(rows)
        full = tracemalloc.get_traced_memory()[0]
        index.knn(rows[0], 1)
        gc.disable()
        index.remove(range(3600))
        assert tracemalloc.get_traced_memory()[0] < full / 5
    finally:
        gc.enable()
        tracemalloc.stop()


@pytest.mark.parametrize(("shift", "scale"), [(1e4, 1), (0, 1e-4), (1e3, 1e-2)])
@pytest.mark.parametrize("queries", [1, 8])
def test_rows_that_have_drifted_are_still_screened(shift, scale, queries):
    old, new = np.random.default_rng(0).normal(size=(2, 3000, 32))
    index, new = nk.Index(old), new * scale + shift
    index.add(new)
    for rows in [new] if shift == 0 else [old, new]:
        with nk.search_report() as report:
            found = index.knn(rows[:queries], 5)
        assert_same(found, naive.knn(rows[:queries], index.rows, 5))
        assert report.rechecked < 100 * queries


@pytest.mark.parametrize("holder", [np.array, list, pd.Series, lambda x: np.array(x, object)])
def test_text_groups_are_coded_once_but_changes_are_seen(monkeypatch, holder):
    codings, encode = [], groups.encode
    monkeypatch.setattr(groups, "encode", lambda *a: codings.append(1) or encode(*a))
    index, labels = nk.Index(np.arange(4.0)[:, None]), holder(["a", "a", "b", "c"])
    for group, nearest in ("a", 2), ("b", 0), ("z", 0):
        assert index.knn([0], 1, groups=group, train_groups=labels).indices == nearest
    assert len(codings) == 1
    labels[1] = "c"
    assert index.knn([0], 1, groups="a", train_groups=labels).indices == 1
    with pytest.raises(nk.InputError, match="none can match"):
        index.knn([0], 1, groups=1, train_groups=labels)


@pytest.mark.parametrize(("size", "width"), [(2000, 3), (2000, 40), (40_000, 96)])
def test_one_query_takes_one_step(monkeypatch, size, width):
    """The largest is shared among threads."""
    rows = np.random.default_rng(0).normal(size=(size, width)).astype(np.float32)
    index, x, mask = nk.Index(rows), rows[7] + 0.1, np.arange(size) % 50 == 0
    expected, radius = nk.knn(x, rows, 9), float(nk.knn(x, rows, 9).distances[-1])
    monkeypatch.setattr("numbaknn.index.index_options", None)
    with nk.search_report() as report:
        assert_same(index.knn(x, 9), expected)
        assert_same(index.radius_neighbors(x, radius)[:2], expected)
    assert report.rechecked < size / 5
    with nk.search_report() as report:
        found = index.knn(x[None], 9, mask=mask)
    assert_same(found.indices, 50 * naive.knn(x[None], rows[mask], 9)[1])
    assert report.rechecked == mask.sum()
    index.remove(found.indices[0, :3])
    mask[np.arange(size) % 100 < 8] = True
    kept = np.setdiff1d(np.flatnonzero(mask), found.indices[0, :3])
    assert_same(index.knn(x, 9, mask=mask).indices, kept[naive.knn(x[None], rows[kept], 9)[1][0]])
