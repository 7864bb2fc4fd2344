"""scikit-learn's `metric`, `p` and `metric_params` in numbaknn's terms."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.metrics import DistanceMetric

from numbaknn._api.metrics import MetricLike
from numbaknn._api.public_metric import Metric
from numbaknn._metrics.custom import is_njit
from numbaknn._metrics.table import NUMBERS, TABLE
from numbaknn._runtime.errors import InputError

_THEIR_SPELLINGS = {"infinity": "chebyshev", "p": "minkowski", "sokalmichener": "rogerstanimoto"}
_NAMES = sorted([*NUMBERS, *_THEIR_SPELLINGS, "precomputed", "pyfunc"])
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def widened(constraints: dict[str, Any]) -> dict[str, Any]:
    """scikit-learn's table of what each parameter may be, with what only numbaknn takes."""
    metrics = [str, callable, Metric, DistanceMetric]
    return constraints | {"metric": metrics, "outlier_label": "no_validation"}


def effective_metric(
    metric: Any, p: Any, metric_params: Any, algorithm: str
) -> tuple[Any, dict[str, Any]]:
    """The values of `effective_metric_` and `effective_metric_params_`, by scikit-learn's rules."""
    parameters = dict(metric_params or {})
    if isinstance(metric, str) and metric not in _NAMES:
        message = "metric must be one of {}, a Metric or a function; got {!r}"
        raise InputError(message, ", ".join(_NAMES), metric)
    if metric == "pyfunc":
        return parameters.pop("func"), parameters
    if metric not in ("minkowski", "p"):
        return metric, parameters
    if "p" in parameters and p is not None:
        warnings.warn("Parameter p is found in metric_params, which wins", SyntaxWarning, 4)
    p, w = parameters.pop("p", p), parameters.pop("w", None)
    if p is None:
        raise InputError("p must be given, by itself or in metric_params")
    if 0 < p < 1:
        _check_fractional_power(algorithm)
    if w is None and p in _NAMED_POWERS:
        return _NAMED_POWERS[p], parameters
    return "minkowski", parameters | {"p": p, "w": w}


def _check_fractional_power(algorithm: str) -> None:
    """scikit-learn's rule, in the words that its users' warning filters match."""
    if algorithm in ("ball_tree", "kd_tree"):
        raise InputError(
            f'algorithm="{algorithm}" does not support 0 < p < 1 for the Minkowski metric. '
            'To resolve this problem either set p >= 1 or algorithm="brute".'
        )
    message = (
        "Mind that for 0 < p < 1, Minkowski metrics are not distance metrics. "
        "Continuing the execution with `algorithm='brute'`."
    )
    warnings.warn(message, stacklevel=5)


def compiled_metric(metric: Any, parameters: dict[str, Any]) -> MetricLike | None:
    """An effective metric as an `Index` takes it, or None if no kernel computes it."""
    given = {name: value for name, value in parameters.items() if value is not None}
    if isinstance(metric, Metric):
        return Metric(metric.name, **metric.parameters | given)
    if not isinstance(metric, str):
        return metric if is_njit(metric) and not parameters else None
    name = _THEIR_SPELLINGS.get(metric, metric)
    if name == "mahalanobis" and "V" in given:  # scikit-learn's trees take the covariance too.
        given.setdefault("VI", np.linalg.inv(given.pop("V")))
    if name == "precomputed" or not given.keys() <= set(TABLE[NUMBERS[name]].parameters):
        return None
    if (needed := TABLE[NUMBERS[name]].needs) and not given:
        raise InputError("metric={!r} needs metric_params={{{!r}: ...}}", name, needed)
    return Metric(name, **given) if given else name
