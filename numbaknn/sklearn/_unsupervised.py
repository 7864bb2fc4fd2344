"""Estimators that return the neighbours themselves."""

from sklearn import neighbors

from numbaknn.sklearn._searches import KSearch, RadiusSearch


class NearestNeighbors(KSearch, RadiusSearch, neighbors.NearestNeighbors):
    """`sklearn.neighbors.NearestNeighbors`: search by count or by radius."""


class KNeighborsTransformer(KSearch, neighbors.KNeighborsTransformer):
    """`sklearn.neighbors.KNeighborsTransformer`: rows to a sparse graph of their nearest rows."""


class RadiusNeighborsTransformer(RadiusSearch, neighbors.RadiusNeighborsTransformer):
    """`sklearn.neighbors.RadiusNeighborsTransformer`: rows to a sparse graph within `radius`."""
