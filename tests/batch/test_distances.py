import shutil
import sys
from pathlib import Path

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from numbaknn import batch
from numbaknn.batch.running.task import Task


def save_normal(name, num_rows, dtype):
    rows = np.random.default_rng(num_rows).normal(100, 1, (num_rows, 8)).astype(dtype)
    np.save(name, rows)
    return rows


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_every_cell_is_accurate_and_memory_changes_no_bit(dtype, tolerance):
    queries, train = save_normal("q.npy", 700, np.float32), save_normal("t.npy", 1700, dtype)
    batch.distances("q.npy", "t.npy", output="wide.npy")
    batch.distances("q.npy", "t.npy", output="narrow.npy", memory="6MB", threads=1)
    assert np.load("wide.npy").dtype == dtype
    assert_allclose(np.load("wide.npy"), naive.distances(queries, train), rtol=tolerance)
    assert Path("narrow.npy").read_bytes() == Path("wide.npy").read_bytes()


def test_a_set_against_itself_is_exactly_symmetric():
    X = save_normal("x.npy", 1300, np.float32)
    batch.distances("x.npy", output="out.npy", memory="6MB")
    matrix = np.load("out.npy")
    assert_array_equal(matrix, matrix.T)
    assert_allclose(matrix, naive.distances(X, X), rtol=1e-5)


def test_a_matrix_larger_than_the_disk_is_refused_at_once(monkeypatch):
    save_normal("x.npy", 100, np.float32)
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(OSError, match="needs 40,000 bytes, and 1,000 are free"):
        batch.distances("x.npy", output="out.npy")


@pytest.mark.parametrize("num_train", [3, 700])  # a band is less than a page, or many
def test_no_two_tasks_write_into_one_page(monkeypatch, num_train):
    queries, train = save_normal("q.npy", 1500, "f4"), save_normal("t.npy", num_train, "f4")
    monkeypatch.setattr(sys.modules["numbaknn.batch.jobs.distances"], "_TASK_BYTES", 1)
    pages, run = [], Task.run

    def run_and_note_pages(task, *args):
        matrix = task.product.with_name("matrix.npy")
        before = np.fromfile(matrix, np.uint8)
        run(task, *args)
        pages.extend(np.unique(np.flatnonzero(np.fromfile(matrix, np.uint8) != before) >> 16))

    monkeypatch.setattr(Task, "run", run_and_note_pages)
    batch.distances("q.npy", "t.npy", output="out.npy")
    assert len(pages) == len(set(pages)) == Path("out.npy").stat().st_size >> 16
    assert_allclose(np.load("out.npy"), naive.distances(queries, train), rtol=1e-5)
