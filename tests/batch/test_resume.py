import errno
import os
import stat
import subprocess
import sys
from functools import partial
from pathlib import Path

import naive
import numpy as np
import pytest
from batch.samples import assert_holds, save_csv, whole_numbers

from numbaknn import batch
from numbaknn.batch.jobs import close_pairs, nearest
from numbaknn.batch.running import checkpoint, runner
from numbaknn.batch.running.checkpoint import Checkpoint

QUERIES, TRAIN = whole_numbers(200, 16, seed=1), whole_numbers(15_000, 16)
EXPECTED = naive.knn(QUERIES, TRAIN, 100)
OPTIONS = {"k": 100, "output": "out.npz", "memory": "1MB"}  # 2 blocks of queries, 5 of rows
matrix_job = sys.modules["numbaknn.batch.jobs.distances"]


@pytest.fixture(autouse=True)
def inputs(in_scratch_folder, monkeypatch):
    np.save("q.npy", QUERIES)
    np.save("t.npy", TRAIN)
    monkeypatch.setattr(nearest, "_MIN_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(nearest, "_WORK_PER_SAVE", 0)


def search(**changes):
    return batch.search("q.npy", **{"train": "t.npy"} | OPTIONS | changes)


@pytest.fixture
def interrupt(spy):
    """Interrupts a search, and returns the list of its calls to the engine."""

    def search_until(call, **changes):
        calls = spy(nearest, "refine_knn", interrupt_at=call)
        with pytest.raises(KeyboardInterrupt):
            search(**changes)
        assert not Path("out.npz").exists()
        return calls

    return search_until


@pytest.mark.parametrize("call", [1, 3, 6, 10])
def test_an_interrupted_search_repeats_no_saved_work(interrupt, call):
    calls = interrupt(call)
    search(threads=1)
    assert len(calls) == 10
    assert_holds("out.npz", EXPECTED)
    assert sorted(os.listdir()) == ["out.npz", "q.npy", "t.npy"]


def test_a_killed_process_is_resumed(spy):
    script = f"""
import os, signal
from numbaknn import batch
from numbaknn.batch.jobs import nearest

def die_in_the_second_block(best, X, shard, first_row, *args, refine=nearest.refine_knn, **kwargs):
    if first_row == 0 and next(blocks) == 2:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    refine(best, X, shard, first_row, *args, **kwargs)

blocks, nearest.refine_knn = iter([1, 2]), die_in_the_second_block
batch.search("q.npy", "t.npy", **{OPTIONS})
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode != 0
    calls = spy(nearest, "refine_knn")
    search()
    assert len(calls) == 5
    assert_holds("out.npz", EXPECTED)


def test_a_disk_that_fills_at_any_write_loses_nothing(monkeypatch):
    output = Path("out.npz")
    search(output=output)
    whole, room = output.read_bytes(), 0
    output.write_bytes(b"the result before")

    def fsync(descriptor):
        nonlocal room
        if (room := room - 1) < 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    for _ in range(13):  # the manifest, the plan, ten saves and the output: one more at each try
        with pytest.raises(OSError, match="the same command will resume"):
            search(output=output)
        assert output.read_bytes() == b"the result before"
        room = 1
    room = 2
    search(output=output)
    assert output.read_bytes() == whole


@pytest.mark.parametrize("suffix", [".npz", ".csv", ".parquet", ".ivecs", ".hdf5"])
def test_a_write_that_fails_halfway_through_the_output_loses_nothing(spy, suffix):
    resource = pytest.importorskip("resource")
    output, limits = Path(f"out{suffix}"), resource.getrlimit(resource.RLIMIT_FSIZE)
    search(output=output)
    whole = output.read_bytes()
    output.unlink()
    spy(Checkpoint, "writing_output", interrupt_at=1)
    with pytest.raises(KeyboardInterrupt):
        search(output=output)
    calls = spy(nearest, "refine_knn")
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match="the same command will resume"):
            search(output=output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not output.exists()
    search(output=output)
    assert (output.read_bytes(), calls) == (whole, [])


def test_a_changed_input_is_never_resumed_even_with_its_old_date(interrupt):
    interrupt(8)
    before = os.stat("t.npy")
    np.save("t.npy", TRAIN[::-1])
    os.utime("t.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    search()
    assert_holds("out.npz", naive.knn(QUERIES, TRAIN[::-1], 100))


def test_without_a_change_time_the_content_tells_that_an_input_changed(monkeypatch):
    monkeypatch.setattr(checkpoint, "_HAS_CHANGE_TIME", False)
    before = checkpoint.stamp(Path("t.npy"))
    np.save("t.npy", TRAIN[::-1])
    assert checkpoint.stamp(Path("t.npy"))[3:] != before[3:]


@pytest.mark.parametrize("change", [{"k": 5}, {"metric": "cosine"}, {"train": "q.npy"}])
def test_work_for_other_options_is_neither_used_nor_lost(interrupt, change):
    calls = interrupt(8)
    with pytest.raises(batch.BatchError, match="--restart"):
        search(**change)
    search()
    assert len(calls) == 10


def test_restart_discards_the_work(interrupt):
    interrupt(8)
    search(k=5, restart=True)
    assert_holds("out.npz", naive.knn(QUERIES, TRAIN, 5))


DAMAGES = {
    "cut": lambda content: content[: len(content) // 48 * 24],
    "zeroed": lambda content: bytes(len(content)),
    "flipped": lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
    "a list": lambda content: b"[]",
    "no keys": lambda content: b"{}",
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize(
    ("pattern", "most_repeated"),
    [("job.json", 7), ("*/plan.json", 0), ("*/part-0-*0.npz", 5), ("*/*.partial.npz", 2)],
)
def test_damaged_work_of_a_search_is_done_again(interrupt, pattern, most_repeated, damage):
    calls = interrupt(8)
    (path,) = Path("out.npz.checkpoint").glob(pattern)
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    search()
    assert len(calls) <= 10 + most_repeated
    assert_holds("out.npz", EXPECTED)


@pytest.mark.parametrize("damage", ["cut", "zeroed", "flipped"])
@pytest.mark.parametrize("pattern", ["*.pairs", "*.rows", "*.parquet", "matrix.npy", "part-0"])
def test_damaged_work_of_any_job_is_done_again(spy, pattern, damage):
    save_csv("x.csv", TRAIN[:600])
    table = batch.TableOptions(id_column="f0")
    output, job = Path("out.csv"), partial(batch.duplicates, radius=6)
    if not pattern.startswith("*"):
        output, job = Path("out.npy"), batch.distances
    job("x.csv", output=output, table=table)
    whole = output.read_bytes()
    spy(Checkpoint, "_check_inputs_unchanged", interrupt_at=1)
    with pytest.raises(KeyboardInterrupt):
        job("x.csv", output=output, table=table)
    (path,) = Path().glob(f"*.checkpoint/*/{pattern}")
    path.write_bytes(DAMAGES[damage](path.read_bytes().ljust(9)))
    job("x.csv", output=output, table=table)
    assert output.read_bytes() == whole


def test_a_folder_that_cannot_be_synced_is_no_failure(monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    search()
    assert_holds("out.npz", EXPECTED)


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK])
def without_flock(request, monkeypatch):
    def flock(*args):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    monkeypatch.setattr("numbaknn.batch.running.lock._SECONDS_BETWEEN_TOUCHES", 0.02)


def test_the_lock_of_a_run_that_died_on_another_host_is_taken_over(
    without_flock, interrupt, monkeypatch
):
    monkeypatch.setattr("numbaknn.batch.running.lock._SECONDS_UNTIL_STALE", 0.1)
    calls = interrupt(8)
    Path("out.npz.checkpoint/lock").write_text("12345\nanother-host\n")
    search()
    assert len(calls) == 10
    assert sorted(os.listdir()) == ["out.npz", "q.npy", "t.npy"]


def test_a_living_run_keeps_its_lock_without_flock(without_flock):
    test_two_runs_cannot_share_a_checkpoint()


def test_an_input_that_changes_during_the_run_gives_no_output(monkeypatch):
    monkeypatch.setattr(nearest, "refine_knn", lambda *args, **kwargs: np.save("q.npy", -QUERIES))
    with pytest.raises(batch.BatchError, match=r"q\.npy: changed while"):
        search()
    assert not Path("out.npz").exists()


def test_two_runs_cannot_share_a_checkpoint():
    with Checkpoint(Path("out.npz").resolve(), []).held({}, restart=False):
        for restart in (False, True):
            with pytest.raises(batch.BatchError, match="another run"):
                search(restart=restart)


def test_a_csv_file_is_parsed_only_once(interrupt, spy):
    from numbaknn.batch.readers.csv_table import CsvTable

    save_csv("t.csv", TRAIN)
    parses = spy(CsvTable, "parse")
    interrupt(3, train="t.csv")
    search(train="t.csv")
    assert len(parses) == 1
    assert_holds("out.npz", EXPECTED)


@pytest.mark.parametrize(("seconds", "is_saved"), [(0, True), (1000, False)])
def test_a_copy_is_saved_once_it_is_old_enough(monkeypatch, seconds, is_saved):
    save_csv("t.csv", TRAIN[:200])
    seals = []
    monkeypatch.setattr(runner, "_MOST_UNSAVED_SECONDS", seconds)
    monkeypatch.setattr(
        nearest, "refine_knn", lambda *_, **__: seals.extend(Path().glob("*/*/input-*.crc"))
    )
    search(train="t.csv")
    assert bool(seals) == is_saved


@pytest.mark.parametrize(
    ("job", "module", "step", "options"),
    [
        (batch.distances, matrix_job, "_tile", {"output": "out.npy", "memory": "6MB"}),
        (
            batch.duplicates,
            close_pairs,
            "open_request",
            {"output": "out.csv", "memory": "1MB", "radius": 5},
        ),
    ],
)
def test_the_other_jobs_resume_to_the_same_bytes(monkeypatch, spy, job, module, step, options):
    np.save("x.npy", TRAIN[:2000])
    monkeypatch.setattr(matrix_job, "_TASK_BYTES", 1)
    calls, output = spy(module, step), Path(options["output"])
    job("x.npy", **options)
    whole, num_steps = output.read_bytes(), len(calls)
    output.unlink()
    spy(module, step, interrupt_at=num_steps)
    with pytest.raises(KeyboardInterrupt):
        job("x.npy", **options)
    calls.clear()
    job("x.npy", **options)
    assert 0 < len(calls) < num_steps
    assert output.read_bytes() == whole


def test_dying_just_after_the_matrix_is_moved_does_not_give_an_empty_one(spy):
    spy(Checkpoint, "_clear", interrupt_at=2)
    with pytest.raises(KeyboardInterrupt):
        batch.distances("q.npy", output="out.npy")
    whole = Path("out.npy").read_bytes()
    batch.distances("q.npy", output="out.npy")
    assert Path("out.npy").read_bytes() == whole
