"""How much each neighbour counts."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.core import types

from numbaknn._learning.spans import Spans, divide_queries, queries_of
from numbaknn._metrics.metric import KernelMetric
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, entry_kernel, kernel, twin
from numbaknn._runtime.launch import run
from numbaknn._runtime.memory import Array

Weights = str | Callable[[Array], Any]

_CYCLES_PER_INVERSE = 6
_UNKNOWN = "weights must be 'uniform', 'distance' or a function of the distances, not {!r}"
_NEGATIVE_DISTANCES = (
    "weights='distance' cannot invert negative distances, such as those of inner_product; "
    "pass a function as weights"
)


@driver
def check_weights(weights: Weights, metric: KernelMetric) -> None:
    """Refuse, before the search, what `weigh` would refuse after it."""
    if _is_inverse(weights) and metric.traits.can_be_negative and not metric.function:
        raise InputError(_NEGATIVE_DISTANCES)


def _is_inverse(weights: Weights) -> bool:
    if isinstance(weights, str):
        return _names_inverse(weights)
    if not callable(weights):
        raise TypeError(_UNKNOWN.format(weights))
    return False


@twin(_is_inverse)
def _is_inverse_compiled(weights: Any) -> Any:
    if isinstance(weights, types.UnicodeType):
        return lambda weights: _names_inverse(weights)
    if isinstance(weights, types.Dispatcher):
        return lambda weights: False
    raise TypeError(f"weights must be 'uniform', 'distance' or an @njit function, not {weights}")


@driver
def _names_inverse(name: str) -> bool:
    if name != "uniform" and name != "distance":
        raise InputError(_UNKNOWN, name)
    return name == "distance"


def weigh(distances: Array, indptr: Array, weights: Weights) -> Array:
    """One weight for each distance, in a flat array. A query's weights have a positive sum."""
    if callable(weights):
        return _checked(np.asarray(weights(distances.copy())), distances, indptr)
    return _by_name(distances, indptr, weights)


@twin(weigh)
def _weigh_compiled(distances: Any, indptr: Any, weights: Any) -> Any:
    def by_function(distances: Array, indptr: Array, weights: Any) -> Array:
        return _checked(weights(distances.copy()), distances, indptr)

    if isinstance(weights, types.Dispatcher):
        return by_function
    return lambda distances, indptr, weights: _by_name(distances, indptr, weights)


@driver
def _by_name(distances: Array, indptr: Array, name: str) -> Array:
    if not _is_inverse(name):
        return np.ones(distances.size)
    weights = distances.astype(np.float64).ravel()
    spans, work = divide_queries(indptr, _CYCLES_PER_INVERSE)
    if not run(_invert_item, _Inversion(weights, indptr, spans), work, None):
        raise InputError(_NEGATIVE_DISTANCES)
    return weights


class _Inversion(NamedTuple):
    values: Array  # Distances, which become weights in place.
    indptr: Array
    spans: Spans


@kernel
def _invert_item(job: _Inversion, item: int, worker: int) -> int:
    """Reports a fault if a distance is negative."""
    for query in queries_of(job.spans, item):
        row = job.values[job.indptr[query] : job.indptr[query + 1]]
        nearest = row[0] if len(row) else 0.0
        if nearest < 0:
            return 1
        # 1 / 0 and 1 / inf are no use as weights, so then the nearest rows share the vote equally.
        is_extreme = nearest == 0 or nearest == math.inf
        # A power of two changes no vote, and keeps tiny distances from overflowing.
        scale = math.ldexp(0.5, math.frexp(nearest)[1])
        for place in range(len(row)):
            row[place] = (row[place] == nearest) if is_extreme else scale / row[place]
    return 0


@driver
def _checked(returned: Array, distances: Array, indptr: Array) -> Array:
    if returned.shape != distances.shape:
        message = "weights must return one number for each distance: shape {}, not {}"
        raise InputError(message, distances.shape, returned.shape)
    weights = returned.astype(np.float64).ravel()
    fault = _first_fault(weights, distances.astype(np.float64).ravel(), indptr)
    if fault >= 0 and 0 <= weights[fault] < math.inf:
        message = "weights add up to 0 or overflow for a query whose nearest row is at distance {}"
        raise InputError(message, distances.ravel()[fault])
    if fault >= 0:
        message = "weights returned {} for distance {}; a weight must be finite and at least 0"
        raise InputError(message, weights[fault], distances.ravel()[fault])
    return weights


@entry_kernel
def _first_fault(weights: Array, distances: Array, indptr: Array) -> int:
    """The position of a bad weight, or of the first in a query with a bad total, or else -1.

    A function such as 1 / d**2 is infinite for exact matches. Those get all the weight, in place.
    """
    for query in range(len(indptr) - 1):
        start, stop, total = indptr[query], indptr[query + 1], 0.0
        has_match = start < stop and distances[start] == 0 and weights[start] == math.inf
        for place in range(start, stop):
            if has_match:
                weights[place] = distances[place] == 0
            if not 0 <= weights[place] < math.inf:
                return place
            total += weights[place]
        if start < stop and not 0 < total < math.inf:
            return int(start)
    return -1
