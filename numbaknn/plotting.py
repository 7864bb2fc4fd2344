"""Pictures of results. They need the `plot` extra."""

from typing import Any

import numpy as np

from numbaknn._api.arrays import ArrayLike
from numbaknn._runtime.errors import InputError

_MOST_FOLDS_SHOWN = 20  # Beyond this, as under leave-one-out, single folds are only clutter.


def plot_accuracy(
    ks: ArrayLike, accuracy: ArrayLike, *, ax: Any = None, label: str | None = None
) -> Any:
    """Plot what `cross_validate_k` returned against k, and return the matplotlib axes.

    The line is the mean over the folds, with its best k ringed, and the dots are single folds.
    To compare settings, pass the same `ax` again with another `label`.
    """
    ks, accuracy = np.asarray(ks), np.asarray(accuracy)
    if ks.ndim != 1 or accuracy.ndim != 2 or len(accuracy) != len(ks):
        message = "accuracy must have one row for each of the {} ks, but has shape {}"
        raise InputError(message, ks.size, accuracy.shape)
    order = np.argsort(ks)
    ks, accuracy = ks[order], accuracy[order]
    mean = accuracy.mean(axis=1)
    best = mean.argmax()
    caption = f"best k = {ks[best]} ({mean[best]:.1%})"
    if label is not None:
        caption = f"{label}: {caption}"

    ax = _new_axes() if ax is None else ax
    (line,) = ax.plot(ks, mean, marker=".", label=caption)
    color = line.get_color()
    ax.scatter(ks[best], mean[best], s=120, facecolors="none", edgecolors=color)
    if accuracy.shape[1] <= _MOST_FOLDS_SHOWN:
        ax.scatter(ks.repeat(accuracy.shape[1]), accuracy.ravel(), s=8, color=color, alpha=0.3)
    ax.set(xlabel="k", ylabel="Cross-validated accuracy")
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax


def _new_axes() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install 'numbaknn[plot]'") from error
    return pyplot.subplots(layout="constrained")[1]
