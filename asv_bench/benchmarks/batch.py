"""Jobs from files to files: in Python, from the command line and on Dask."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from .harness.availability import require
from .harness.contests import radius_holding
from .harness.data import gaussian, labelled
from .harness.processes import run_python
from .harness.timed import Timed, call_of


def _save_csv(path, rows):
    np.savetxt(path, rows, "%.7g", ",")


def _save_fvecs(path, rows):
    widths = np.full((len(rows), 1), rows.shape[1], np.int32)
    np.hstack([widths.view(np.float32), rows]).tofile(path)


def _save_parquet(path, rows):
    arrow = require("pyarrow")
    vectors = arrow.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
    require("pyarrow.parquet").write_table(arrow.table({"vector": vectors}), path)


SAVERS = {"npy": np.save, "fvecs": _save_fvecs, "parquet": _save_parquet, "csv": _save_csv}


class OnFiles(Timed):
    _folder = None  # made on first use, because asv builds every benchmark just to list it

    def path(self, name):
        """A file in a folder that vanishes with this object."""
        self._folder = self._folder or tempfile.TemporaryDirectory()
        return Path(self._folder.name, name)

    def saved(self, data, suffix="npy"):
        """The paths of the queries and the training rows."""
        paths = [self.path(f"{name}.{suffix}") for name in ("queries", "train")]
        for path, rows in zip(paths, data.rows, strict=True):
            SAVERS[suffix](path, rows)
        return paths

    def search(self, paths, **settings):
        return call_of("batch.search", *paths, k=10, output=self.path("out.npz"), **settings)


class Search(OnFiles):
    params = ("64MB", "1GB")  # the training rows take 256 MB
    param_names = ("memory",)

    def prepare(self, memory):
        return self.search(self.saved(gaussian(2000, 500_000, 128)), memory=memory)


class Format(OnFiles):
    """So few queries that reading is most of the work."""

    params = tuple(SAVERS)
    param_names = ("format",)

    def prepare(self, suffix):
        return self.search(self.saved(gaussian(10, 50_000, 64), suffix))


class OtherJobs(OnFiles):
    params = ("classify", "distances", "duplicates")
    param_names = ("job",)

    def prepare(self, job):
        data = labelled(gaussian(1000, 20_000, 128), 10)
        np.save(self.path("labels.npy"), data.labels)
        keywords = {
            "classify": {"k": 10, "train_labels": self.path("labels.npy")},
            "duplicates": {"radius": radius_holding(data, 10)},
        }.get(job, {})
        output = self.path("out.npy" if job == "distances" else "out.csv")
        return call_of(f"batch.{job}", *self.saved(data), output=output, **keywords)


class CommandLine(OnFiles):
    """The whole process, start-up included."""

    params = ("--help", "search")
    param_names = ("command",)

    def prepare(self, command):
        require("numbaknn.cli")
        arguments = [command]
        if command == "search":
            arguments += self.saved(gaussian(2000, 100_000, 128))
            arguments += ["-k", "10", "-o", self.path("out.npz"), "--quiet"]
        # -P keeps a checkout in the current directory from hiding the commit that asv built.
        return partial(run_python, "-P", "-m", "numbaknn", *arguments)


class Dask(OnFiles):
    """The job of `Search`, on two one-thread worker processes."""

    def prepare(self):
        paths = self.saved(gaussian(2000, 500_000, 128))
        require("numbaknn.batch")
        self.client = require("distributed.Client")(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        )
        return self.search(paths, client=self.client)
