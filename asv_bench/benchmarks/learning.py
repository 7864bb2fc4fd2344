"""Classification, the choice of k, and the scikit-learn estimators."""

from .harness import data, peers, real_data
from .harness.availability import require
from .harness.estimator_cases import with_gaps
from .harness.timed import Timed, call_of


class Classify(Timed):
    params = ([10, 1000], ["uniform", "distance"])
    param_names = ("classes", "weights")

    def prepare(self, num_classes, weights):
        labelled = data.labelled(data.gaussian(1000, 20_000, 64), num_classes)
        return call_of("classify", *labelled, 50, weights=weights)


class CrossValidateK(Timed):
    def prepare(self):
        _, rows, labels = data.labelled(data.random_bytes(1, 5000, 3072), 10)
        return call_of("cross_validate_k", rows, labels, [1, 3, 5, 10, 20, 50, 100])


class Estimator(Timed):
    params = (["KNeighborsClassifier", "KNeighborsRegressor"], ["iris", "gaussian"])
    param_names = ("estimator", "rows")

    def prepare(self, name, rows):
        model = require(f"numbaknn.sklearn.{name}")()
        if rows == "iris":
            labelled = real_data.uci_table("iris")
        else:
            labelled = data.labelled(data.gaussian(1000, 50_000, 128), 10)
        return peers.fit_and_predict(model, labelled)


class Transformer(Timed):
    def prepare(self):
        model = require("numbaknn.sklearn.KNeighborsTransformer")(n_neighbors=15)
        rows = data.gaussian(1, 10_000, 64).train
        return lambda: model.fit_transform(rows)


class Imputer(Timed):
    def prepare(self):
        model, rows = require("numbaknn.sklearn.KNNImputer")(), with_gaps(4000, 30)
        return lambda: model.fit_transform(rows)
