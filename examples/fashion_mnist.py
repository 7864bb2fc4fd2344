"""Classify Fashion-MNIST, and reproduce the kNN rows of the table in its paper.

    python examples/fashion_mnist.py FOLDER [--plot accuracy.png]

FOLDER holds the data set's four `*-ubyte.gz` files. The data is by Zalando Research (MIT licence);
the published figures are from Table 3 of Xiao, Rasul and Vollgraf (2017), arXiv:1708.07747.
"""

import gzip
from pathlib import Path

import click
import numpy as np

import numbaknn as nk

KS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 20, 25, 30]
PUBLISHED = {
    "manhattan": {
        (1, "uniform"): 0.838,
        (5, "uniform"): 0.852,
        (5, "distance"): 0.854,
        (9, "uniform"): 0.853,
        (9, "distance"): 0.854,
    },
    "euclidean": {
        (1, "uniform"): 0.839,
        (5, "uniform"): 0.849,
        (5, "distance"): 0.852,
        (9, "uniform"): 0.847,
        (9, "distance"): 0.849,
    },
}


def load(folder, part):
    """One row of 784 pixels for each image, and the labels."""

    def read(name, header_size):
        content = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_size)

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)


def nearest(found, k):
    """The first k neighbours of a longer search are exactly those of a search for k."""
    return nk.Neighbors(found.distances[:, :k], found.indices[:, :k])


def score_raw_pixels(X, y, X_train, y_train):
    found = nk.knn(X, X_train, 5)
    for k in 1, 3, 5:
        print(f"Raw pixels, k = {k}: {np.mean(nk.vote(nearest(found, k), y_train) == y):.4f}")


def reproduce_table(X, y, X_train, y_train):
    mean, deviation = X_train.mean(axis=0), X_train.std(axis=0)
    X, X_train = (X - mean) / deviation, (X_train - mean) / deviation
    print("\nStandardised columns:\nmetric     k  weights   accuracy  published")
    for metric, settings in PUBLISHED.items():
        found = nk.knn(X, X_train, 9, metric)
        for (k, weights), published in settings.items():
            accuracy = np.mean(nk.vote(nearest(found, k), y_train, weights) == y)
            print(f"{metric}  {k}  {weights:8}  {accuracy:.4f}    {published:.3f}")


def plot_choice_of_k(X_train, y_train, path):
    ax = None
    for metric in PUBLISHED:
        accuracy = nk.cross_validate_k(X_train, y_train, KS, 5, metric, "distance")
        ax = nk.plot_accuracy(KS, accuracy, ax=ax, label=metric)
    ax.set_title("Fashion-MNIST: raw pixels, 5 folds, distance weights")
    ax.figure.savefig(path)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--plot", type=click.Path(), help="Also cross-validate k, and save the picture here.")
def main(folder, plot):
    test, train = load(folder, "t10k"), load(folder, "train")
    score_raw_pixels(*test, *train)
    reproduce_table(*test, *train)
    if plot:
        plot_choice_of_k(*train, plot)


if __name__ == "__main__":
    main()
