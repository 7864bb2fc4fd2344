"""A metric's parameters, as they are given on the command line."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from numbaknn._api.metrics import DEFAULT_P
from numbaknn._api.public_metric import Metric
from numbaknn.batch.errors import BatchError
from numbaknn.batch.readers.locations import expand_home


def metric_from(name: str | None, p: float, assignments: Sequence[str]) -> Metric:
    """The metric of `--metric`, `-p` and each `--parameter`."""
    if name is None:
        raise BatchError("--parameter needs a --metric")
    parameters: dict[str, Any] = {} if p == DEFAULT_P else {"p": p}
    for key, _, text in (assignment.partition("=") for assignment in assignments):
        if key in parameters:
            raise BatchError(f"the parameter {key} is given twice")
        try:
            parameters[key] = _value_of(key, text)
        except (ValueError, TypeError, EOFError):
            raise BatchError(
                f"--parameter {key}={text}: give a number, a list such as 1,2,3, "
                "or an .npy file of numbers"
            ) from None
    return Metric(name, **parameters)


def _value_of(key: str, text: str) -> Any:
    if text.lower().endswith(".npy"):
        return np.load(expand_home(text)).astype(np.float64, casting="same_kind")
    numbers = [float(number) for number in text.split(",")]
    return numbers[0] if len(numbers) == 1 and key in ("p", "box") else numbers
