"""Score rows by how much sparser their neighbourhoods are than their neighbours'."""

import numpy as np
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from numbaknn._api.arrays import ArrayLike
from numbaknn._runtime.memory import Array
from numbaknn.sklearn._searches import KSearch


class LocalOutlierFactor(KSearch, neighbors.LocalOutlierFactor):
    """`sklearn.neighbors.LocalOutlierFactor`: outlier and novelty detection by local density."""

    @available_if(neighbors.LocalOutlierFactor._check_novelty_score_samples)
    def score_samples(self, X: ArrayLike) -> Array:
        """Minus each new row's local outlier factor: near -1 for inliers, lower for outliers."""
        # scikit-learn's own method drops the column names unchecked, and refuses missing values.
        distances, indices = self._nearest(X, getattr(self, "n_neighbors_", None))
        density = self._local_reachability_density(distances.astype(self._lrd.dtype), indices)
        return -np.mean(self._lrd[indices] / density[:, None], axis=1)
