"""scikit-learn's neighbour estimators, on numbaknn's search. Change the import to switch."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("numbaknn.sklearn needs scikit-learn: pip install 'numbaknn[sklearn]'")

# Users' pickles name these modules, so the classes must not move.
from numbaknn.sklearn._classifiers import KNeighborsClassifier, RadiusNeighborsClassifier
from numbaknn.sklearn._regressors import KNeighborsRegressor, RadiusNeighborsRegressor
from numbaknn.sklearn._unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
]
