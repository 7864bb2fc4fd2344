"""Turn a metric's name or function into what kernels take."""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import types

from numbaknn._api.public_metric import Metric
from numbaknn._api.scalars import as_real
from numbaknn._metrics.custom import custom_address, is_njit, wrap_custom
from numbaknn._metrics.metric import KernelMetric
from numbaknn._metrics.parameters import NEEDS_PARAMETER
from numbaknn._metrics.table import CUSTOM, DEFAULT_P, NAMES, NUMBERS, TABLE, metric_for
from numbaknn._runtime.classes import InstanceType
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, twin

MetricLike = str | Metric | Callable[[Any, Any], float]

_SPELLINGS, _SPELLED_NUMBERS = tuple(NUMBERS), tuple(NUMBERS.values())
_TAKES_P = (*("p" in definition.parameters for definition in TABLE), False)
_NEEDS = tuple(definition.needs for definition in TABLE)
_UNKNOWN_METRIC = (
    f"metric must be one of {', '.join(NAMES)}, a Metric, or an @njit function; got {{!r}}"
)


def takes_p(metric: MetricLike) -> bool:
    return _TAKES_P[NUMBERS.get(metric, CUSTOM) if isinstance(metric, str) else CUSTOM]


@driver
def _with_power(number: int, p: float, function: int) -> KernelMetric:
    if not _TAKES_P[number] and p != DEFAULT_P:
        raise InputError("p={} would be ignored, since only metric='minkowski' takes p", p)
    if not p > 0:
        raise InputError("p must be above 0, not {}", p)
    return metric_for(number, p, function)


@driver
def _named_metric(name: str, p: float) -> KernelMetric:
    for place in range(len(_SPELLINGS)):
        if _SPELLINGS[place] == name:
            if _NEEDS[_SPELLED_NUMBERS[place]]:
                raise InputError(NEEDS_PARAMETER, name, _NEEDS[_SPELLED_NUMBERS[place]])
            return _with_power(_SPELLED_NUMBERS[place], p, 0)
    raise InputError(_UNKNOWN_METRIC, name)


@driver
def _as_it_is(metric: KernelMetric, p: float) -> KernelMetric:
    if p != DEFAULT_P:
        raise InputError("p={} would be ignored; give it as Metric('minkowski', p=...) instead", p)
    return metric


_remembered_metric = functools.lru_cache(_named_metric)


def as_metric(metric: MetricLike, p: float) -> KernelMetric:
    """A metric from its name, from a public Metric or from the user's function."""
    if isinstance(metric, str):
        return _remembered_metric(metric, as_real(p, "p"))
    if isinstance(metric, Metric):
        return _as_it_is(metric._state, as_real(p, "p"))
    if not is_njit(metric):
        raise TypeError(_UNKNOWN_METRIC.format(metric))
    return _with_power(CUSTOM, as_real(p, "p"), custom_address(metric))


@twin(as_metric)
def _as_metric_compiled(metric: Any, p: Any) -> Any:
    if isinstance(metric, types.UnicodeType):
        return lambda metric, p: _named_metric(metric, as_real(p, "p"))
    if isinstance(metric, InstanceType) and metric.held.instance_class is KernelMetric:
        return lambda metric, p: _as_it_is(metric._state, as_real(p, "p"))
    if isinstance(metric, types.Dispatcher):
        return lambda metric, p: _with_power(CUSTOM, as_real(p, "p"), wrap_custom(metric))
    raise TypeError(
        f"metric must be a name, a Metric or an @njit function of two rows, not {metric}"
    )


@driver
def check_metric_width(metric: KernelMetric, width: int) -> None:
    if metric.traits.required_width and metric.traits.required_width != width:
        message = "this metric takes rows of {} columns, not {}"
        raise InputError(message, metric.traits.required_width, width)
