import os
import signal
from pathlib import Path

import naive
import numba
import numpy as np
import pytest
from batch.samples import assert_holds, save_csv, save_lists, whole_numbers
from click.testing import CliRunner
from distributed import Client, LocalCluster

from numbaknn import batch
from numbaknn.batch.jobs import nearest
from numbaknn.cli import main

QUERIES, TRAIN = whole_numbers(600, 16, seed=1), whole_numbers(12_000, 16)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    folder = tmp_path_factory.mktemp("workers")
    with (
        LocalCluster(n_workers=2, local_directory=folder, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def inputs(in_scratch_folder):
    np.save("q.npy", QUERIES)
    np.save("t-0.npy", TRAIN[:5000])
    save_lists("t-1.parquet", TRAIN[5000:])


@pytest.mark.parametrize(
    ("job", "options"),
    [
        (batch.search, {"k": 50, "output": "out.npz"}),
        (batch.distances, {"output": "out.npy"}),
        (batch.duplicates, {"radius": 5, "output": "out.csv"}),
    ],
)
def test_a_cluster_writes_the_bytes_that_one_machine_does(client, job, options):
    job("q.npy", "t-*", **options)
    alone = Path(options["output"]).read_bytes()
    job("q.npy", "t-*", client=client, **options)
    assert Path(options["output"]).read_bytes() == alone


@pytest.mark.parametrize("least_queries", [300, 301])  # each worker takes half the queries, or rows
def test_the_client_neither_searches_nor_merges(client, monkeypatch, least_queries):
    monkeypatch.setattr(nearest, "_MIN_QUERY_ROWS", least_queries)
    monkeypatch.delattr(nearest, "refine_knn")
    monkeypatch.delattr(nearest, "_save")
    result = CliRunner().invoke(
        main, ["search", "q.npy", "t-*", "-o", "out.npz", "--scheduler", client.scheduler.address]
    )
    assert result.exit_code == 0, result.output
    assert_holds("out.npz", naive.knn(QUERIES, TRAIN, 10))


def test_a_workers_refusal_reaches_the_user(client):
    save_csv("bad.csv", TRAIN)
    with open("bad.csv", "a") as file:
        file.write("1,2\n")
    with pytest.raises(batch.BatchError, match=r"bad\.csv, line 12002: has width 2"):
        batch.search("q.npy", "bad.csv", k=3, output="out.npz", client=client)


def test_a_killed_worker_changes_nothing(client):
    last_words = Path("last-words").absolute()

    def die_at_the_second_block():
        from numbaknn.batch.jobs import nearest

        refine, calls = nearest.refine_knn, iter([1, 2])

        def refine_or_die(*args, **kwargs):
            if next(calls) == 2:
                last_words.write_text(f"{numba.get_num_threads()} thread")
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
            refine(*args, **kwargs)

        nearest.refine_knn = refine_or_die

    client.run(die_at_the_second_block, workers=[min(client.nthreads())])
    batch.search("q.npy", "t-*", k=50, output="out.npz", memory="1MB", client=client)
    assert last_words.read_text() == "1 thread"
    assert_holds("out.npz", naive.knn(QUERIES, TRAIN, 50))
