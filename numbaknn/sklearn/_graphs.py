"""The graph of a table's rows, in one call."""

from typing import Any

from sklearn.neighbors._base import NeighborsBase
from sklearn.neighbors._graph import _check_params

from numbaknn._api.arrays import ArrayLike
from numbaknn._api.metrics import MetricLike
from numbaknn._runtime.errors import InputError
from numbaknn.sklearn._searches import Graph
from numbaknn.sklearn._unsupervised import NearestNeighbors


def kneighbors_graph(
    X: ArrayLike,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: MetricLike = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Graph:
    """`sklearn.neighbors.kneighbors_graph`: link each row to its `n_neighbors` nearest rows."""
    model, rows = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return model.kneighbors_graph(_queries(rows, include_self, mode), n_neighbors, mode)


def radius_neighbors_graph(
    X: ArrayLike,
    radius: ArrayLike,
    *,
    mode: str = "connectivity",
    metric: MetricLike = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Graph:
    """`sklearn.neighbors.radius_neighbors_graph`: link each row to the rows within `radius`."""
    model, rows = _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)
    return model.radius_neighbors_graph(_queries(rows, include_self, mode), radius, mode)


def _fitted(X: ArrayLike, n_jobs: int | None, **metric: Any) -> tuple[Any, ArrayLike]:
    """An estimator and its training rows, from either of the two."""
    if isinstance(X, NeighborsBase):
        _check_params(X, **metric)
        return X, X._fit_X
    return NearestNeighbors(n_jobs=n_jobs, **metric).fit(X), X


def _queries(rows: ArrayLike, include_self: bool | str, mode: str) -> ArrayLike | None:
    if include_self not in (True, False, "auto"):
        raise InputError("include_self must be True, False or 'auto', not {!r}", include_self)
    finds_itself = mode == "connectivity" if include_self == "auto" else include_self
    return rows if finds_itself else None
