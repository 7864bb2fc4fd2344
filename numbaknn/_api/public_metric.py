"""`Metric`: a metric's name with its parameters, as users give them.

Kernels never see this class. They take a `KernelMetric`, which holds addresses and traits and lasts
only as long as the process.
"""

import functools
from typing import Any

import numpy as np

from numbaknn._metrics.parameters import checked_parameters, metric_with
from numbaknn._metrics.table import NAMES, NUMBERS
from numbaknn._runtime.classes import accept_instances
from numbaknn._runtime.errors import InputError

_FORMAT = 1


class Metric:
    """A built-in metric with parameters. It is accepted wherever a metric's name is.

    `mahalanobis` needs `VI`, the inverse of a covariance matrix, and `seuclidean` needs `V`, the
    columns' variances. `minkowski` takes `p`. It and `euclidean`, `sqeuclidean`, `manhattan` and
    `chebyshev` take `w`, a weight for each column, and `box`, the lengths of a periodic box.

    It keeps copies of its parameters, and can be compared, hashed, pickled and passed to `@njit`
    code. `Metric(metric.name, **metric.parameters)` equals `metric`.
    """

    __module__ = "numbaknn"  # Pickles name the class by where users find it.

    def __init__(self, name: str, /, **parameters: Any) -> None:
        if not isinstance(name, str) or name not in NUMBERS:
            raise InputError("name must be one of {}; got {!r}", ", ".join(NAMES), name)
        self._name = NAMES[NUMBERS[name]]
        self._parameters = checked_parameters(self._name, parameters)
        self._state = metric_with(self._name, self._parameters)

    @property
    def name(self) -> str:
        """The name in its usual spelling, such as "manhattan" for "l1"."""
        return self._name

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters that were given, as floats and read-only float64 arrays."""
        return dict(self._parameters)

    @functools.cached_property
    def _identity(self) -> tuple[Any, ...]:
        arrays = {key: np.asarray(value) for key, value in self._parameters.items()}
        return self._name, *((key, array.shape, array.tobytes()) for key, array in arrays.items())

    def __eq__(self, other: object) -> bool:
        return self._identity == other._identity if isinstance(other, Metric) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        shown = [repr(self._name)]
        for key, value in self._parameters.items():
            array = np.asarray(value)
            size = " x ".join(map(str, array.shape))
            shown.append(f"{key}={array.tolist() if array.size <= 9 else f'<{size} values>'}")
        return f"Metric({', '.join(shown)})"

    def __getstate__(self) -> dict[str, Any]:
        return {"format": _FORMAT, "name": self._name, "parameters": self._parameters}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        if stored["format"] > _FORMAT:
            raise ValueError(
                f"this metric has format {stored['format']}; upgrade numbaknn to open it"
            )
        Metric.__init__(self, stored["name"], **stored["parameters"])


accept_instances(Metric)
