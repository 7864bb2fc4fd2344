"""The textbook example."""

import numpy as np

import numbaknn as nk

X = np.array([[1.0, 2, 3], [4, 5, 6], [7, 8, 9]])
nk.compute_distances(X, np.vstack([X, X[:, ::-1]]))
