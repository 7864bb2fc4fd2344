"""Check the parameters that users give a metric, and build the metric that kernels take."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from numbaknn._metrics import mahalanobis, weighted
from numbaknn._metrics.metric import LOWER_BOUND, KernelMetric
from numbaknn._metrics.table import (
    DEFAULT_P,
    NUMBERS,
    PERIODIC,
    TABLE,
    WEIGHTED,
    metric_for,
)
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.memory import Array, read_only
from numbaknn._simd.widen import LANES

Parameters = Mapping[str, Any]  # Floats, and read-only float64 arrays.

NEEDS_PARAMETER = "metric {0!r} needs {1}: pass Metric({0!r}, {1}=...)"
_POWERS = {NUMBERS["manhattan"]: 1.0, NUMBERS["chebyshev"]: math.inf}
_TINY = float(np.finfo(np.float64).tiny)
_ONE_A_COLUMN = "one value for each column"
# For each parameter: its numbers of dimensions, those in words, its test, and that in words.
_RULES: dict[str, tuple[tuple[int, ...], str, Any, str]] = {
    "p": ((0,), "a number", lambda p: p > 0, "above 0"),
    "w": ((1,), _ONE_A_COLUMN, lambda w: (w >= 0) & (w < math.inf), "finite and not negative"),
    "V": ((1,), _ONE_A_COLUMN, lambda V: (V >= _TINY) & (V <= 1 / _TINY), "finite and above 0"),
    "box": ((0, 1), f"a number, or {_ONE_A_COLUMN}", lambda box: box >= 0, "0 or more"),
    "VI": ((2,), "a square matrix", np.isfinite, "finite"),
}


def checked_parameters(name: str, given: Parameters) -> dict[str, Any]:
    """Copies of the parameters, in the table's order. One that is None counts as not given."""
    row = TABLE[NUMBERS[name]]
    given = {key: value for key, value in given.items() if value is not None}
    if unknown := [key for key in given if key not in row.parameters]:
        takes = ", ".join(row.parameters) or "no parameters"
        raise InputError("{} would be ignored: metric {!r} takes {}", unknown[0], name, takes)
    if row.needs and not given:
        raise InputError(NEEDS_PARAMETER, name, row.needs)
    return {key: _checked(key, given[key]) for key in row.parameters if key in given}


def _checked(key: str, value: Any) -> Any:
    dimensions, shape_in_words, is_good, good_in_words = _RULES[key]
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{key} must hold real numbers, not {value!r}")
    if array.ndim not in dimensions or array.size == 0 or len(set(array.shape)) > 1:
        raise InputError("{} must be {}, but has shape {}", key, shape_in_words, array.shape)
    array = np.array(array, np.float64, order="C") + 0.0  # Equal values get equal bits.
    if not is_good(array).all():
        place = np.unravel_index(np.argmin(is_good(array)), array.shape)
        where = f"{key}[{', '.join(map(str, place))}]" if place else key
        raise InputError("{} must be {}, but {} is {}", key, good_in_words, where, array[place])
    return read_only(array) if array.ndim else float(array)


def metric_with(name: str, parameters: Parameters) -> KernelMetric:
    """The metric for a name and checked parameters."""
    plain = metric_for(NUMBERS[name], parameters.get("p", DEFAULT_P), 0)
    if "VI" in parameters:
        width, cycles = len(parameters["VI"]), 0.2 + len(parameters["VI"]) / 10
        return plain._replace(
            traits=plain.traits._replace(required_width=width, cycles_per_column=cycles),
            parameters=read_only(mahalanobis.lay_out(parameters["VI"])),
        )
    weights = 1 / parameters["V"] if "V" in parameters else parameters.get("w")
    if weights is None and "box" not in parameters:
        return plain
    return _weighted(plain, weights, np.asarray(parameters.get("box", math.inf)))


def _weighted(plain: KernelMetric, weights: Array | None, box: Array) -> KernelMetric:
    """A norm with weights, a box, or both."""
    width = box.size * box.ndim if weights is None else len(weights)
    if box.ndim and box.size != width:
        raise InputError("w and box have unequal widths: {} and {} columns", width, box.size)
    weights = np.ones(width or LANES) if weights is None else weights
    periods = np.broadcast_to(np.where(box > 0, box, math.inf), weights.shape)
    p, wraps = _POWERS.get(plain.number, plain.p), bool(np.isfinite(periods).any())
    traits = plain.traits._replace(
        is_length=False, embeds_linearly=not wraps, required_width=width, sparse_lanes=0
    )
    if wraps:
        traits = traits._replace(bound=traits.bound and LOWER_BOUND, coordinates_per_column=2)
    table = read_only(weighted.lay_out(weights, _roots(weights, p), periods))
    metric = metric_for(PERIODIC if wraps else WEIGHTED, p, 0)
    kernels = metric.kernels if p == 2 and width else metric.kernels._replace(across=0)
    return metric._replace(kernels=kernels, traits=traits, parameters=table)


def _roots(weights: Array, p: float) -> Array:
    """As in SciPy, the largest gap takes no notice of a weight unless it is 0."""
    with np.errstate(over="ignore"):
        roots = np.where(weights > 0, np.sqrt(weights) if p == 2 else weights ** (1 / p), 0.0)
    if not ((weights == 0) | ((roots >= _TINY) & (roots < math.inf))).all():
        raise InputError("w ** (1 / p) is beyond the range of float64; scale w nearer to 1")
    return roots


def compile_metrics() -> None:
    """Compile the kernels of every built-in metric."""
    for number in *range(len(TABLE)), WEIGHTED, PERIODIC:
        metric_for(number, 3.0, 0)
    mahalanobis.lay_out(np.eye(1))
