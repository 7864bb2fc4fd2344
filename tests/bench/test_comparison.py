"""What the peer comparison refuses, and what it publishes. The times here are made up."""

import pytest

from asv_bench.benchmarks.harness import environment
from asv_bench.benchmarks.harness.measurement import Result
from asv_bench.benchmarks.harness.peers import THREADS
from asv_bench.compare import chart, publish

RESULTS = [
    Result("knn/w128", "1 x 2 x 3", 0.1, {"FAISS": 0.9, "intelex": 0.5}),
    Result("sweep/w67", "4 x 5 x 6", 0.004, {"FAISS": 0.002}),
    Result("fashion/uint8", skipped="needs Fashion-MNIST"),
]


def handicaps(architecture, threads=THREADS):
    pool = {"filepath": "/libs/blas.so", "internal_api": "openblas"}
    pool |= {"architecture": architecture, "num_threads": threads}
    return list(environment.handicaps([pool], ("SkylakeX", "Cooperlake")))


def test_a_handicapped_blas_is_detected():
    assert handicaps("Cooperlake") == []
    assert handicaps("Prescott") == ["blas.so runs Prescott kernels, not SkylakeX"]
    assert "threads" in handicaps("SkylakeX", THREADS - 1)[0]


def test_inherited_blas_settings_do_not_reach_the_peers(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Prescott")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    settings = environment.for_comparison(avx2_only=False)
    assert settings.get("OPENBLAS_CORETYPE") != "Prescott"
    assert "OPENBLAS_NUM_THREADS" not in settings


@pytest.mark.parametrize(
    ("result", "verdict"),
    [
        (Result("latency/knn", "", 14e-6, {"FAISS": 5e-6}), True),
        (Result("latency/knn", "", 16e-6, {"FAISS": 5e-6}), False),
        (Result("cold/search", "", 16, {}), False),
        (Result("cold/njit", "", 16, {}), None),
        (Result("knn/w128", "", 1, {}), None),
    ],
)
def test_targets(result, verdict):
    assert result.meets_target is verdict


def test_the_table_uses_the_fastest_rival_and_keeps_losses():
    text = publish.figures(RESULTS)
    assert "1 of 2 targets are met" in text
    assert "| 100 ms | intelex, 500 ms | 5.0x | 4.5x |" in text
    assert "| 4 ms | FAISS, 2 ms | 0.50x | 1x, **missed** |" in text
    assert "`fashion/uint8` was skipped" in text


def test_writing_again_replaces_only_the_figures():
    page = (publish.DOCS / "performance.md").read_text("utf-8")
    rewritten = publish.between_markers(publish.between_markers(page, "OLD"), "NEW")
    assert rewritten == publish.between_markers(page, "NEW")
    assert "NEW" in rewritten and "## Method" in rewritten


def test_the_chart_shows_the_worst_row(tmp_path):
    chart.draw(RESULTS, "some CPU", tmp_path / "speed.svg")
    picture = (tmp_path / "speed.svg").read_text("utf-8")
    assert "5.0x intelex" in picture and "0.50x FAISS" in picture
