"""scikit-learn's neighbour estimators, on numbaknn's search. Change the import to switch.

Each class inherits from its namesake, which gives it its parameters and lets it pass `isinstance`.
"""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("numbaknn.sklearn needs scikit-learn: pip install 'numbaknn[sklearn]'")

# Users' pickles name these modules, so the classes must not move.
from numbaknn.sklearn._classifiers import KNeighborsClassifier, RadiusNeighborsClassifier
from numbaknn.sklearn._graphs import kneighbors_graph, radius_neighbors_graph
from numbaknn.sklearn._imputer import KNNImputer
from numbaknn.sklearn._outliers import LocalOutlierFactor
from numbaknn.sklearn._regressors import KNeighborsRegressor, RadiusNeighborsRegressor
from numbaknn.sklearn._unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)

__all__ = [
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
