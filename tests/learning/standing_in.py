"""A pytest plugin that puts our estimators in the place of scikit-learn's, for its own tests."""

import sklearn.impute
import sklearn.neighbors

import numbaknn.sklearn as ours

for name in ours.__all__:
    module = sklearn.impute if name == "KNNImputer" else sklearn.neighbors
    setattr(module, name, getattr(ours, name))
