import subprocess
import sys
from pathlib import Path

import naive
import numpy as np
import pytest
from batch.samples import assert_holds, save_vecs, whole_numbers
from click.testing import CliRunner

import numbaknn
from numbaknn._metrics.table import NAMES
from numbaknn.batch.jobs import nearest
from numbaknn.batch.running import progress
from numbaknn.cli import main

QUERIES, TRAIN = whole_numbers(30, 16, seed=1), whole_numbers(9000, 16)


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_vecs(Path("q.fvecs"), QUERIES)
    save_vecs(Path("t.fvecs"), TRAIN)


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.mark.parametrize("arguments", [["--help"], ["search", "--help"], ["--version"]])
def test_help_does_not_load_numba(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "numbaknn", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "numbaknn" in result.stdout
    assert "click" in imported
    assert "numba" not in imported


def test_a_ground_truth_scores_one_against_the_oracles():
    save_vecs(Path("published.ivecs"), naive.knn(QUERIES, TRAIN, 20)[1].astype("<i4"))
    result = run("search q.fvecs t.fvecs -k 20 -o ours.ivecs --threads 1 --memory 1MB")
    assert "train: 9,000 x 16 from t.fvecs" in result.stderr
    assert run("recall ours.ivecs published.ivecs").stdout == "recall@20: 1.0\n"


def test_one_miss_in_millions_does_not_print_as_perfect():
    indices = np.tile(np.arange(100, dtype=np.int8), (30_000, 1))
    np.save("exact.npy", indices)
    indices[5, 5] = -1
    np.save("result.npy", indices)
    assert run("recall result.npy exact.npy").stdout == "recall@100: 0.999999\n"


@pytest.mark.parametrize(("metric", "p"), [("sqeuclidean", 2), ("manhattan", 2), ("minkowski", 1)])
def test_the_metric_reaches_the_search(metric, p):
    assert run(f"search q.fvecs t.fvecs -o out.npz --metric {metric} -p {p} -q").output == ""
    assert_holds("out.npz", naive.knn(QUERIES, TRAIN, 10, metric, p=p))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("search q.fvecs cut.fvecs -o out.npz", "cut.fvecs, row 29:"),
        ("search bad.csv -k 1 -o out.npz", "bad.csv, line 3: 'two' in column 'b'"),
        ("search q.fvecs missing.npy -o out.npz", "missing.npy: no such file"),
        ("search q.fvecs t.fvecs -o out.npz --memory plenty", "plenty"),
        ("search bad.csv -o out.npz --encoding klingon", "klingon"),
        ("search q.fvecs -o out.npz -p 3", "only metric='minkowski' takes p"),
        ("search a.npy b.npy c.npy -o out.npz", "put each pattern in quotes"),
        ("distances q.fvecs -o q.fvecs", "is one of the inputs"),
        ("classify q.fvecs t.fvecs -o out.csv", "--label-column"),
        ("recall q.fvecs t.fvecs", "not row numbers"),
    ],
)
def test_bad_input_gets_one_line(line, message):
    Path("cut.fvecs").write_bytes(Path("q.fvecs").read_bytes()[:-1])
    Path("bad.csv").write_text("a,b\n0.5,1\n1.5,two\n")
    result = run(line)
    assert result.exit_code == 1
    (only_line,) = result.stderr.splitlines()
    assert message in only_line
    assert not list(Path().glob("out*"))


def test_ctrl_c_says_how_to_go_on(monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(nearest, "refine_knn", interrupt)
        result = run("search q.fvecs t.fvecs -o out.npz")
    assert (result.exit_code, result.stderr.count("\n")) == (130, 1)
    assert "resuming" in run("search q.fvecs t.fvecs -o out.npz").stderr


def test_a_log_gets_plain_lines(monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    log = run("search q.fvecs t.fvecs -o out.npz --memory 1MB").stderr
    assert log.startswith("searching: 33%, ")
    assert "\r" not in log


def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    numbaknn.batch.search("q.fvecs", k=1, output="out.npz", progress=True)
    assert "\rsearching:   0%|" in capsys.readouterr().err


def test_every_metric_is_on_offer():
    assert f"metrics: {', '.join(NAMES)}\n" in run("info").stdout
    assert ", ".join(NAMES) in run("search q.fvecs -o out.npz --metric nearby").stderr
    assert "metric: euclidean" in run("search q.fvecs -o out.bin --metric L2").stderr


def test_info_shows_what_is_in_use():
    info, text = numbaknn.runtime_info(), run("info").stdout
    assert f"vector path: {info.vector_path}\n" in text
    assert f"threads: {info.threads}\n" in text


@pytest.mark.parametrize(
    ("arguments", "is_graph"),
    [
        ("q.fvecs part-1.npy part-10.npy part-2.npy", False),
        ("q.fvecs train/a.npy train/b.npy train/c.npy", False),
        ("part-1.npy part-10.npy part-2.npy", True),
    ],
)
def test_shards_may_come_expanded_by_the_shell(arguments, is_graph):
    Path("train").mkdir()
    for number, letter, rows in zip([1, 2, 10], "abc", np.split(TRAIN[:90], 3), strict=True):
        np.save(f"part-{number}.npy", rows)
        np.save(f"train/{letter}.npy", rows)
    assert run(f"search {arguments} -o out.npz").exit_code == 0
    X = TRAIN[:90]
    assert_holds("out.npz", naive.knn_graph(X, 10) if is_graph else naive.knn(QUERIES, X, 10))
