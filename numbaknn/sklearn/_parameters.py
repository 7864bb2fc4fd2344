"""scikit-learn's parameters in numbaknn's terms, or the reason why one cannot be used."""

import math
from numbers import Integral, Real
from typing import Any

from numbaknn._api.metrics import MetricLike
from numbaknn._metrics.table import TABLE

_SPELLINGS = {name: row.name for row in TABLE for name in (row.name, *row.aliases)}
_SPELLINGS |= {"infinity": "chebyshev", "p": "minkowski"}
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_CHOICES = {
    "algorithm": ("auto", "ball_tree", "brute", "kd_tree"),
    "mode": ("connectivity", "distance"),
}
_MINIMUMS: dict[str, tuple[Any, str, int]] = {
    "leaf_size": (Integral, "an integer", 1),
    "n_neighbors": (Integral, "an integer", 1),
    "radius": (Real, "a number", 0),
}


def check_parameters(**parameters: Any) -> None:
    """Check those that the search would see late or never. None leaves a size to each call."""
    for name, value in parameters.items():
        if name in _CHOICES and value not in _CHOICES[name]:
            raise ValueError(f"{name} must be one of {', '.join(_CHOICES[name])}, not {value!r}")
        if name in _MINIMUMS and value is not None:
            kind, description, minimum = _MINIMUMS[name]
            if not (isinstance(value, kind) and value >= minimum):
                error = ValueError if isinstance(value, kind) else TypeError
                raise error(f"{name} must be {description} of at least {minimum}, not {value!r}")


def resolve_metric(metric: Any, p: Any, metric_params: Any) -> tuple[MetricLike, float]:
    """The metric and the power to search with."""
    options = dict(metric_params or {})
    if isinstance(metric, str):
        if metric not in _SPELLINGS:
            names = ", ".join(sorted(_SPELLINGS))
            message = f"metric={metric!r} is not supported; use {names} or an @njit function"
            raise ValueError(message)
        metric = _SPELLINGS[metric]
    p = options.pop("p", p) if metric == "minkowski" else 2
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"metric_params[{name!r}] is not supported; only minkowski's 'p' is")
    return (_NAMED_POWERS[p], 2) if metric == "minkowski" and p in _NAMED_POWERS else (metric, p)
