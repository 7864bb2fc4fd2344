"""The peer comparison for the estimators beyond the classifier, and for frames."""

from functools import partial

import numpy as np

from . import oracle, peers
from .availability import require
from .contests import Contest, radius_holding
from .data import clusters, gaussian
from .peers import Task
from .targets import case

_CHECKED_ROWS = 50


def with_gaps(size, width):
    """Gaussian rows with a tenth of their values missing."""
    rows = gaussian(1, size, width).train.astype(np.float64)
    return np.where(np.random.default_rng(0).random(rows.shape) < 0.1, np.nan, rows)


def imputer(rows):
    ours, theirs = (
        require(f"{home}.KNNImputer") for home in ("numbaknn.sklearn", "sklearn.impute")
    )

    def check(filled):
        expected = theirs().fit(rows).transform(rows[:_CHECKED_ROWS])
        np.testing.assert_allclose(filled[:_CHECKED_ROWS], expected, atol=1e-12)

    rivals = {"scikit-learn": partial(theirs().fit_transform, rows)}
    return Contest(
        partial(ours().fit_transform, rows), rivals, check, "{:,} x {}".format(*rows.shape)
    )


def _against_scikit_learn(call, check, data):
    """`call` takes either library's module of estimators."""
    ours, theirs = (
        partial(call, require(home)) for home in ("numbaknn.sklearn", "sklearn.neighbors")
    )
    return Contest(
        ours, {"scikit-learn": theirs}, lambda found: check(found, theirs()), data.shape()
    )


def _one_set(size, width):
    rows = clusters(1, size, width).astype(np.float64)
    return rows._replace(queries=rows.train)


def outliers(size, width):
    data = _one_set(size, width)

    def call(module):
        model = module.LocalOutlierFactor(n_jobs=peers.THREADS).fit(data.train)
        return model.negative_outlier_factor_

    return _against_scikit_learn(call, np.testing.assert_allclose, data)


def radius_graph(size, width):
    data = _one_set(size, width)
    radius = radius_holding(data, 10)

    def call(module):
        return module.radius_neighbors_graph(data.train, radius, n_jobs=peers.THREADS)

    def check(found, expected):
        assert (found != expected).nnz == 0

    return _against_scikit_learn(call, check, data)


def one_row_of_a_frame():
    """As a service gets it: columns of several types."""
    data = gaussian(1, 2000, 200).transformed(np.round)
    polars = require("polars")
    types = dict(zip(map(str, range(200)), [polars.Float64, polars.Int32] * 100, strict=True))
    row, train = (polars.DataFrame(rows, schema=list(types)).cast(types) for rows in data.rows)
    ours, theirs = (
        partial(require(f"{home}.NearestNeighbors")(n_neighbors=10).fit(train).kneighbors, row)
        for home in ("numbaknn.sklearn", "sklearn.neighbors")
    )
    check = partial(oracle.check_neighbors, Task(data))
    return Contest(ours, {"scikit-learn": theirs}, check, data.shape())


CASES = [
    case(
        "learn/imputer", "KNNImputer, a tenth missing", 20, lambda: imputer(with_gaps(10_000, 30))
    ),
    case("learn/outliers", "LocalOutlierFactor", 1, partial(outliers, 20_000, 24)),
    case("learn/few_outliers", "The same on a small table", 1, partial(outliers, 150, 24)),
    case("learn/radius_graph", "radius_neighbors_graph", 1, partial(radius_graph, 50_000, 3)),
    case("learn/frame", "kneighbors of one Polars row", 1, one_row_of_a_frame),
]
