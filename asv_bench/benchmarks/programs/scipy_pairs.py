"""What a user of SciPy would write for `numbaknn duplicates`. Its pairs are unsorted."""

import sys

import numpy as np
from scipy.spatial import cKDTree

if __name__ == "__main__":
    points, radius, output = sys.argv[1:]
    tree = cKDTree(np.load(points), balanced_tree=False)
    np.save(output, tree.query_pairs(float(radius), output_type="ndarray"))
