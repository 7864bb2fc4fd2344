import shutil

import naive
import numpy as np
import pytest
from batch.samples import whole_numbers

from numbaknn import batch

QUERIES, TRAIN = whole_numbers(60, 3, seed=1), whole_numbers(900, 3)


@pytest.fixture(autouse=True)
def inputs(in_scratch_folder):
    np.save("q.npy", QUERIES)
    np.save("t.npy", TRAIN)


@pytest.mark.parametrize("suffix", [".npz", ".csv", ".parquet", ".ivecs", ".ibin", ".bin", ".hdf5"])
def test_every_format_that_search_writes_can_be_scored(suffix):
    batch.search("q.npy", "t.npy", k=12, output=f"out{suffix}")
    indices = naive.knn(QUERIES, TRAIN, 10)[1]
    indices[:15, :2] = -1
    np.save("rough.npy", indices)
    assert batch.recall("rough.npy", f"out{suffix}") == (0.95, 10, 60)
    assert batch.recall(f"out{suffix}", f"out{suffix}", k=3) == (1, 3, 60)


def test_another_choice_among_ties_loses_nothing():
    distances, backwards = naive.knn(QUERIES, TRAIN[::-1], 10)
    other = len(TRAIN) - 1 - backwards
    np.save("bare.npy", other)
    np.savez("other.npz", indices=other, distances=distances.astype(np.float32))
    for output, k in [("exact.npz", 10), ("exact.ivecs", 10), ("deep.bin", 100)]:
        batch.search("q.npy", "t.npy", k=k, output=output)
    assert batch.recall("bare.npy", "exact.ivecs").recall < 0.9  # nothing here shows the ties
    assert batch.recall("other.npz", "deep.bin").recall == 1
    assert batch.recall("bare.npy", "deep.bin").recall == 1
    assert batch.recall("bare.npy", "exact.ivecs", queries="q.npy", train="t.npy").recall == 1


@pytest.mark.parametrize("vectors", [{}, {"queries": "q.npy", "train": "t.npy"}])
@pytest.mark.parametrize(
    ("listed", "hits"),
    [([0, 3, 4], 3), ([2, 3, 4], 2), ([0, 3, 3], 2), ([0, 1, 5], 2), ([-1, -1, 0], 1)],
)
def test_a_tie_earns_only_a_tied_place(vectors, listed, hits):
    np.save("q.npy", np.float32([[0]]))
    np.save("t.npy", np.float32([[1], [2], [2], [-2], [-2], [3]]))
    batch.search("q.npy", "t.npy", k=6, output="exact.npz")
    np.save("result.npy", [listed])
    assert batch.recall("result.npy", "exact.npz", **vectors).recall == hits / 3


def test_a_random_result_scores_as_the_definition_says():
    matrix, rng = naive.distances(QUERIES, TRAIN), np.random.default_rng(0)
    listed = np.array([rng.permutation(row)[:10] for row in naive.knn(QUERIES, TRAIN, 25)[1]])
    np.save("result.npy", listed)
    batch.search("q.npy", "t.npy", k=10, output="exact.ivecs")
    hits = 0
    for row, found in zip(matrix, listed, strict=True):
        limit = np.sort(row)[9]
        hits += (row[found] < limit).sum() + min(
            (row[found] == limit).sum(), 10 - (row < limit).sum()
        )
    score = batch.recall("result.npy", "exact.ivecs", queries="q.npy", train="t.npy")
    assert score.recall == hits / 600


def test_results_that_cannot_be_compared_are_refused():
    np.save("a.npy", np.zeros((5, 3), int))
    np.save("b.npy", np.zeros((6, 3), int))
    with pytest.raises(batch.BatchError, match=r"has 5 queries, and .*b\.npy has 6"):
        batch.recall("a.npy", "b.npy")
    with pytest.raises(batch.BatchError, match="k must be from 1 to 3"):
        batch.recall("a.npy", "a.npy", k=4)
    with pytest.raises(batch.BatchError, match="not row numbers"):
        batch.recall("q.npy", "a.npy")


def test_a_results_own_distances_prove_no_tie():
    distances, indices = naive.knn(QUERIES, TRAIN, 1)
    np.savez("exact.npz", distances=distances, indices=indices)
    np.savez("shifted.npz", distances=distances, indices=indices + 1)
    assert batch.recall("shifted.npz", "exact.npz").recall == 0


def test_ground_truth_may_have_any_name():
    batch.search("q.npy", "t.npy", k=5, output="out.bin")
    shutil.copy("out.bin", "deep-10M")
    assert batch.recall("out.bin", "deep-10M").recall == 1


def test_a_p_that_the_metric_does_not_use_is_refused():
    np.save("a.npy", np.zeros((60, 3), int))
    with pytest.raises(ValueError, match="minkowski"):
        batch.recall("a.npy", "a.npy", queries="q.npy", train="t.npy", p=1)
