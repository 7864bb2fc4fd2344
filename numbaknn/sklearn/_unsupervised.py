"""Estimators that return the neighbours themselves."""

from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from numbaknn._api.arrays import ArrayLike
from numbaknn._api.metrics import MetricLike
from numbaknn.sklearn._base import NeighborsBase
from numbaknn.sklearn._searches import Graph, KSearch, RadiusSearch


class _Unsupervised(NeighborsBase):
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Index a copy of `X`."""
        self._fit_rows(X)
        return self


class NearestNeighbors(_Unsupervised, KSearch, RadiusSearch):
    """`sklearn.neighbors.NearestNeighbors`: search by count or by radius."""

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


class KNeighborsTransformer(_Transformer, KSearch):
    """`sklearn.neighbors.KNeighborsTransformer`: rows to a sparse graph of their nearest rows."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def transform(self, X: ArrayLike) -> Graph:
        """The graph. In distance mode it has one more neighbour, as a row may find itself."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(_Transformer, RadiusSearch):
    """`sklearn.neighbors.RadiusNeighborsTransformer`: rows to a sparse graph within `radius`."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def transform(self, X: ArrayLike) -> Graph:
        """The graph, with each row sorted by distance and with its zeros stored."""
        return self.radius_neighbors_graph(X, mode=self.mode)
