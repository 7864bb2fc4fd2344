"""Turn a metric's name or function into what kernels take."""

import math
from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.extending import is_jitted

from numbaknn._api.scalars import as_real
from numbaknn._metrics import metric as _metrics
from numbaknn._metrics.custom import custom_address, wrap_custom
from numbaknn._metrics.metric import Metric
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, twin

MetricLike = str | Callable[[Any, Any], float]

_UNKNOWN_METRIC = (
    f"metric must be one of {', '.join(_metrics.NAMES)}, or an @njit function; got {{!r}}"
)


@driver
def _named_metric(name: str, p: float) -> Metric:
    kind = 0
    while kind < len(_metrics.NAMES) and _metrics.NAMES[kind] != name:
        kind += 1
    if kind == len(_metrics.NAMES):
        raise InputError(_UNKNOWN_METRIC, name)
    if kind == _metrics.MINKOWSKI:
        if not p > 0:
            raise InputError("p must be above 0, not {}", p)
        if p == 1 or p == 2:
            kind = _metrics.MANHATTAN if p == 1 else _metrics.EUCLIDEAN
        elif p == math.inf:
            kind = _metrics.CHEBYSHEV
    return Metric(kind, p, 0)


def as_metric(metric: MetricLike, p: float) -> Metric:
    """A metric from its name or from the user's function."""
    if isinstance(metric, str):
        return _named_metric(metric, as_real(p, "p"))
    if not is_jitted(metric):
        raise TypeError(_UNKNOWN_METRIC.format(metric))
    return Metric(_metrics.CUSTOM, 0.0, custom_address(metric))


@twin(as_metric)
def _as_metric_compiled(metric: Any, p: Any) -> Any:
    if isinstance(metric, types.UnicodeType):
        return lambda metric, p: _named_metric(metric, as_real(p, "p"))
    if isinstance(metric, types.Dispatcher):
        return lambda metric, p: Metric(int(_metrics.CUSTOM), 0.0, wrap_custom(metric))
    raise TypeError(f"metric must be a name or an @njit function of two rows, not {metric}")
