"""Jobs from files to files: in Python, from the command line and on Dask."""

from functools import cached_property, partial

import numpy as np

from .harness.availability import require
from .harness.contests import radius_holding
from .harness.data import gaussian, labelled
from .harness.files import FORMATS, Folder
from .harness.processes import run_python
from .harness.timed import Timed, call_of


class OnFiles(Timed):
    @cached_property  # made on first use, because asv builds every benchmark just to list it
    def folder(self):
        return Folder()

    def path(self, name):
        return self.folder.path(name)

    def saved(self, data, name="npy"):
        return self.folder.saved(data, name)

    def search(self, paths, **settings):
        return call_of("batch.search", *paths, k=10, output=self.path("out.npz"), **settings)


class Search(OnFiles):
    params = ("64MB", "1GB")  # the training rows take 256 MB
    param_names = ("memory",)

    def prepare(self, memory):
        return self.search(self.saved(gaussian(2000, 500_000, 128)), memory=memory)


class Format(OnFiles):
    """So few queries that reading is most of the work."""

    params = tuple(FORMATS)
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
