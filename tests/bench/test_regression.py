"""When the regression command finds a benchmark worse. The times here are made up."""

import re

import pytest

pytest.importorskip("asv")

from asv_bench import regression

NAME = "neighbors.Width.time_call(32)"


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([(1, 1.19)], {}),
        ([(1, 1.4), (1.1, 1.05)], {}),
        ([(1, 2), (1.1, 1.9), (1, 2)], {NAME: (1, 1.9)}),
        ([(1, 2), (1, 2), (16, 16)], {NAME: (1, 2)}),
    ],
    ids=["within the band", "noise", "slowdown", "slowdown hidden by noise"],
)
def test_the_best_samples_of_all_runs_decide(monkeypatch, runs, expected):
    remaining = list(runs)

    def measure(config, commits, patterns):
        assert any(re.search(pattern, NAME) for pattern in patterns)
        before, after = remaining.pop(0)
        return {NAME: before}, {NAME: after, "skipped on the base": 1}

    monkeypatch.setattr(regression, "measure", measure)
    assert regression.regressions(None, ["base", "head"], ["Width"], band=0.2) == expected
    assert not remaining
