"""The peer comparison from files to files: jobs called from Python, and the whole command.

The files are in the page cache. A job flushes its work to disk, and its rivals do not.
"""

from functools import partial

import numpy as np
from numpy.testing import assert_array_equal

from . import oracle, peers
from .availability import require
from .contests import Contest
from .data import Data, clusters, gaussian, labelled
from .files import FORMATS, Folder
from .pairs_cases import kd_tree_pairs, particles
from .peers import Task
from .processes import PROGRAMS, run_python
from .targets import case


def _check_saved_neighbors(task, folder, _):
    with np.load(folder.path("out.npz")) as saved:
        oracle.check_neighbors(task, (saved["distances"], saved["indices"]))


def _search_job(task, paths, folder, rivals, **settings):
    search = require("numbaknn.batch.search")
    ours = partial(search, *paths, k=task.k, output=folder.path("out.npz"), **settings)
    return Contest(ours, rivals, partial(_check_saved_neighbors, task, folder), task.data.shape())


def _faiss_ground_truth(task, paths):
    search = require("faiss.contrib.exhaustive_search.knn_ground_truth")

    def call():
        train = np.load(paths[1], mmap_mode="r")
        blocks = (train[start : start + 100_000] for start in range(0, len(train), 100_000))
        return search(np.load(paths[0]), blocks, task.k)

    return call


def ground_truth():
    """The training rows are five times what the job holds at once."""
    task, folder = Task(gaussian(2000, 500_000, 128), k=100), Folder()
    paths = folder.saved(task.data)
    rivals = peers.installed({"FAISS": partial(_faiss_ground_truth, paths=paths)}, task)
    return _search_job(task, paths, folder, rivals, memory="256MB")


def against_memory():
    contest, (queries, train, _) = ground_truth(), gaussian(2000, 500_000, 128)
    in_memory = partial(require("numbaknn.knn"), queries, train, 100)
    return contest._replace(rivals={"knn in memory": in_memory})


def on_dask():
    contest = ground_truth()
    client = require("distributed.Client")(
        n_workers=peers.THREADS,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        set_as_default=False,
    )
    on_workers = partial(contest.ours, client=client)
    return contest._replace(ours=on_workers, rivals={"one process": contest.ours})


def reading(name, size):
    """With one query, reading is nearly all the work. The rival holds the whole file."""
    data, folder, knn = gaussian(1, size, 64), Folder(), require("numbaknn.knn")
    paths, load = folder.saved(data, name), FORMATS[name].load
    task = Task(Data(*map(load, paths)))  # text has rounded them
    rivals = {"load, then knn": lambda: knn(*map(load, paths), task.k)}
    return _search_job(task, paths, folder, rivals)


def matrix_job():
    task, folder = Task(gaussian(2000, 10_000, 128)), Folder()
    paths, pairwise = folder.saved(task.data), require("sklearn.metrics.pairwise_distances")
    ours = partial(require("numbaknn.batch.distances"), *paths, output=folder.path("out.npy"))

    def theirs():
        np.save(folder.path("theirs.npy"), pairwise(*map(np.load, paths)))

    def check(summary):
        oracle.check_matrix(task, np.load(summary.output))

    return Contest(ours, {"scikit-learn": theirs}, check, task.data.shape())


# Whole processes, start-up included.


def _command(job, paths, output, *options):
    require("numbaknn.cli")
    return partial(run_python, "-m", "numbaknn", job, *paths, "-o", output, "--quiet", *options)


def _script(library, name, *arguments):
    require(library)
    return partial(run_python, PROGRAMS / f"{name}.py", *arguments)


def search_command():
    task, folder = Task(gaussian(4000, 200_000, 96)), Folder()
    paths = folder.saved(task.data)
    ours = _command("search", paths, folder.path("out.npz"), "-k", "10")
    rival = _script("faiss", "faiss_search", *paths, folder.path("theirs.npz"))
    check = partial(_check_saved_neighbors, task, folder)
    return Contest(ours, {"FAISS script": rival}, check, task.data.shape())


def classify_command(num_queries, num_train):
    data, folder = labelled(clusters(num_queries, num_train, 20), 5).astype(np.float64), Folder()
    paths, pandas = [folder.path("queries.csv"), folder.path("train.csv")], require("pandas")
    queries, train = (pandas.DataFrame(rows).add_prefix("x") for rows in data.rows)
    queries.to_csv(paths[0], index=False)
    train.assign(label=data.labels).to_csv(paths[1], index=False)
    ours = _command("classify", paths, folder.path("out.csv"), "-k", "5", "--label-column", "label")
    rival = _script("sklearn", "sklearn_classify", *paths, folder.path("theirs.csv"))

    def check(_):
        oracle.check_labels(Task(data, 5), pandas.read_csv(folder.path("out.csv"))["label"])

    return Contest(ours, {"scikit-learn script": rival}, check, data.shape())


def duplicates_command():
    (points, radius), folder = particles(1_000_000, 1), Folder()
    task, path = Task(Data(points, points)), folder.path("points.npy")
    np.save(path, points)
    ours = _command("duplicates", [path], folder.path("out.npz"), "--radius", str(radius))
    rival = _script("scipy", "scipy_pairs", path, str(radius), folder.path("theirs.npy"))

    def check(_):
        expected = kd_tree_pairs(task, radius, None)() @ [len(points), 1]
        with np.load(folder.path("out.npz")) as saved:
            assert_array_equal(saved["query"] * len(points) + saved["neighbor"], np.sort(expected))

    return Contest(ours, {"cKDTree script": rival}, check, task.data.shape())


# fmt: off
CASES = [
    case("command/search", "The whole command, on .npy", 1, search_command),
    case("command/classify", "The whole command, on CSV", 1,
         partial(classify_command, 10_000, 50_000)),
    case("command/duplicates", "The whole command, 3-D pairs", 1, duplicates_command),
    case("read/npy", "A job that mostly reads .npy", 1, partial(reading, "npy", 1_000_000)),
    case("read/hdf5", "HDF5", 1, partial(reading, "hdf5", 1_000_000)),
    case("read/parquet", "Parquet, a list column", 1, partial(reading, "parquet", 400_000)),
    case("read/columns", "Parquet, a column a feature", 1, partial(reading, "columns", 400_000)),
    case("read/csv", "CSV", 1, partial(reading, "csv", 100_000)),
    case("batch/matrix", "A matrix, from files to a file", 1, matrix_job),
    case("batch/search", "Ground truth from files, k = 100", 3, ground_truth),
    case("batch/streaming", "The same against rows in memory", 1 / 1.2, against_memory),
    # Last, because its workers stay until the process ends.
    case("batch/dask", "The same on one-thread Dask workers", 1 / 1.2, on_dask),
]
# fmt: on
