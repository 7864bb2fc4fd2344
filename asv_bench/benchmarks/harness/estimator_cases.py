"""The peer comparison for `KNNImputer`."""

from functools import partial

import numpy as np

from .availability import require
from .contests import Contest
from .data import gaussian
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


CASES = [
    case(
        "learn/imputer", "KNNImputer, a tenth missing", 20, lambda: imputer(with_gaps(10_000, 30))
    ),
]
