"""`progress=True` draws a bar with the time left, and changes nothing else."""

import re

import numpy as np
import pytest
from engine.checks import assert_same
from engine.samples import sample

import numbaknn as nk

CALLS = {
    "knn": lambda X, X_train, **options: nk.knn(X, X_train, 3, **options),
    "graph": lambda X, X_train, **options: nk.knn_graph(X_train, 3, **options),
    "radius": lambda X, X_train, **options: nk.radius_neighbors(X, X_train, 3.0, **options),
    "index": lambda X, X_train, **options: nk.Index(X_train).knn(X, 3, **options),
    "blocks": lambda X, X_train, **options: np.vstack(
        [block for _, block in nk.distance_blocks(X, X_train, **options)]
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_bar_is_drawn_only_on_request_and_ends_full(strategy, call, capsys):
    X, X_train = sample("far_clusters", 60, 1500, 20)
    quiet = call(X, X_train)
    assert capsys.readouterr() == ("", "")
    assert_same(call(X, X_train, progress=True), quiet)
    printed = capsys.readouterr()
    assert not printed.out
    assert re.match(r"100%.*\d\d:\d\d<00:00", printed.err.split("\r")[-1])
