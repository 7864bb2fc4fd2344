"""What a user of FAISS would write for `numbaknn search`."""

import sys

import faiss
import numpy as np

if __name__ == "__main__":
    queries, train, output = sys.argv[1:]
    np.savez(output, *faiss.knn(np.load(queries), np.load(train), 10))
