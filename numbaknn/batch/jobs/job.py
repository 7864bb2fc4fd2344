"""What all resumable jobs do before and after their own work."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from numbaknn._api.metrics import DEFAULT_P, as_metric, takes_p
from numbaknn._api.public_metric import Metric
from numbaknn._metrics.metric import KernelMetric
from numbaknn._metrics.table import NAMES, NUMBERS
from numbaknn._rows.domains import FINITE_OR_NAN
from numbaknn._runtime.memory import parse_memory
from numbaknn.batch.budget import Budget
from numbaknn.batch.comparison import Comparison
from numbaknn.batch.errors import DISK_FULL, BatchError, require
from numbaknn.batch.jobs.inputs import Opener
from numbaknn.batch.readers import formats, hdf5, index_file
from numbaknn.batch.readers.columns import TableOptions
from numbaknn.batch.readers.dataset import Dataset, unequal_widths
from numbaknn.batch.readers.locations import Files, Location, PathLike, expand_home, would_find
from numbaknn.batch.readers.shards import SELF_DECLARING_SUFFIXES, locate_shards
from numbaknn.batch.running.checkpoint import Checkpoint
from numbaknn.batch.running.runner import Runner
from numbaknn.batch.settings import Settings
from numbaknn.batch.writers.rows import TABLE_SUFFIXES, RowWriter


class Summary(NamedTuple):
    """What a finished job read and wrote."""

    output: Path
    queries: str  # a description, with the files in order and the columns taken as features
    train: str
    metric: str
    num_results: int  # the queries answered, or the pairs or groups that `duplicates` found
    accuracy: float | None = None  # from `classify`, if the true labels were given


class JobSpec(NamedTuple):
    """A job as the user asked for it."""

    queries: Files
    train: Files | None
    output: PathLike
    suffixes: Collection[str]  # the formats that the job can write
    options: Mapping[str, Any]  # whatever else decides the result
    label_files: Sequence[Location] = ()


class Job(NamedTuple):
    """A job that is under way."""

    comparison: Comparison
    checkpoint: Checkpoint
    runner: Runner
    suffix: str  # of the output
    row_writer: RowWriter | None  # if the output is a table

    def summary(self, num_results: int) -> Summary:
        """Describe the finished job."""
        queries, train, metric = (
            self.comparison.queries,
            self.comparison.train,
            str(self.comparison.metric),
        )
        return Summary(self.checkpoint.output, str(queries), str(train), metric, num_results)


@contextmanager
def started(spec: JobSpec, settings: Settings) -> Iterator[Job]:
    """Check what was asked, take the job's checkpoint and open its inputs."""
    checked_metric(settings)
    inputs = locate_inputs(spec.queries, spec.train)
    every_input = inputs | {"labels": list(spec.label_files)}
    paths = [
        path
        for name, group in every_input.items()
        for file in group
        for path in formats.files_read(file, name)
    ]
    lists = [file.listed_in for group in every_input.values() for file in group if file.listed_in]
    output = expand_home(spec.output)
    _check_output(output, spec, paths + lists)
    budget, runner = Budget(parse_memory(settings.memory)), Runner(settings)
    checkpoint = Checkpoint(output.resolve(), paths)
    identity = _identity(every_input, settings, budget)
    try:
        with (
            checkpoint.held({**spec.options, **identity}, settings.restart),
            runner.saving_on_failure(),
        ):
            opener = Opener(checkpoint.folder, budget, runner)
            comparison = open_comparison(opener, inputs, settings, budget)
            checkpoint.upgrade(comparison)
            suffix, writer = output.suffix.lower(), None
            if suffix in TABLE_SUFFIXES:
                writer = RowWriter(suffix, comparison, checkpoint.folder)
            yield Job(comparison, checkpoint, runner, suffix, writer)
    except OSError as error:
        if error.errno in DISK_FULL:
            advice = f"{error.strerror}; make room, and the same command will resume"
            raise OSError(error.errno, advice, str(output)) from error
        raise


def locate_inputs(queries: Files, train: Files | None) -> dict[str, list[Location]]:
    """The files of the inputs, under the names that ann-benchmarks gives them."""
    if train is None:
        return {"train": locate_shards(queries)}
    return {"train": locate_shards(train), "test": locate_shards(queries)}


def open_comparison(
    opener: Opener, inputs: Mapping[str, Sequence[Location]], settings: Settings, budget: Budget
) -> Comparison:
    """Open the inputs, and check that they can be compared."""
    if (first := inputs["train"][0]).suffix == index_file.SUFFIX:
        settings = _with_metric_of(opener.open_index(first.path), settings)
    measure = checked_metric(settings)
    takes_nan = measure.traits.domain == FINITE_OR_NAN
    datasets = opener.open(inputs, settings.table._replace(missing_as_nan=takes_nan))
    train = datasets["train"]
    queries = datasets["test"] if "test" in datasets else train.clone()
    if not len(train):
        raise BatchError(f"{train.path}: has no rows")
    if len(queries) and queries.width != train.width:
        raise unequal_widths(queries.shards[0], train.shards[0])
    if (width := measure.traits.required_width) not in (0, train.width):
        raise BatchError(f"{train.path}: has {train.width} columns, but the metric takes {width}")
    metric = settings.metric or _metric_of(train)
    if isinstance(metric, str):
        metric = NAMES[NUMBERS[metric]]  # "l2" becomes "euclidean"
    elif not metric.parameters:
        metric = metric.name
    return Comparison(queries, train, "test" not in datasets, metric, settings.p, budget)


def _with_metric_of(file: index_file.IndexArray, settings: Settings) -> Settings:
    """An index is prepared for one metric. The settings may repeat it, but not change it."""
    metric, p, _ = file.index._settings
    assert not callable(metric)  # such a file does not load without the function
    asked = settings.metric or metric
    names = [NAMES[NUMBERS[name]] if isinstance(name, str) else name for name in (asked, metric)]
    if names[0] != names[1] or settings.p not in (DEFAULT_P, p):
        own = f"{metric} with p={p}" if takes_p(metric) else metric
        raise BatchError(f"{file.path}: is an index for {own}; leave out --metric and -p")
    return settings._replace(metric=metric, p=p)


def _metric_of(train: Dataset) -> str:
    metric = getattr(train.shards[0].vectors, "metric", None) or "euclidean"
    if metric not in hdf5.METRIC_NAMES:
        raise BatchError(f"{train.path}: is meant for the {metric} distance; choose a --metric")
    return metric


def _identity(
    inputs: Mapping[str, Sequence[Location]], settings: Settings, budget: Budget
) -> dict[str, Any]:
    """What must be equal for saved work to be used. Threads and workers do not change the bits."""
    files = {
        name: [[file.path.resolve().as_posix(), file.member] for file in group]
        for name, group in inputs.items()
    }
    # Only what differs from the defaults, so that adding an option spoils no checkpoint.
    defaults = TableOptions()._asdict()
    table = {
        key: value for key, value in settings.table._asdict().items() if value != defaults[key]
    }
    chosen = {"metric": _recorded(settings.metric), "p": float(settings.p), "memory": budget.total}
    return {"files": files, "table options": table} | chosen


def _recorded(metric: str | Metric | None) -> Any:
    """A metric as a checkpoint holds it. A parameter's digest stands for its values."""
    if not isinstance(metric, Metric):
        return metric
    digests = {
        key: hashlib.sha256(np.asarray(value, "<f8").tobytes()).hexdigest()
        for key, value in metric.parameters.items()
    }
    return {"name": metric.name, **digests} if digests else metric.name


def checked_metric(settings: Settings) -> KernelMetric:
    """Refuse an unknown metric, or a `p` that it does not use, before any file is read."""
    if not isinstance(settings.metric, str | Metric | None):
        raise TypeError("in a batch job, metric must be a Metric or the name of a built-in metric")
    return as_metric(settings.metric or "euclidean", settings.p)


def _check_output(output: Path, spec: JobSpec, inputs: Sequence[Path]) -> None:
    suffix, suffixes = output.suffix.lower(), spec.suffixes
    if output.exists() and any(output.samefile(path) for path in inputs):
        raise BatchError(f"{output}: is one of the inputs; choose another output")
    if suffix not in suffixes:
        raise BatchError(f"{output}: the output's suffix must be one of {' '.join(suffixes)}")
    is_among_shards = any(would_find(files or [], output) for files in (spec.queries, spec.train))
    if is_among_shards and suffix not in SELF_DECLARING_SUFFIXES:
        raise BatchError(f"{output}: would be read as a shard the next time; put it elsewhere")
    if output.exists() and not output.is_file():
        raise BatchError(f"{output}: exists, and is not an ordinary file")
    if not output.parent.is_dir():
        raise BatchError(f"{output.parent}: no such folder")
    if suffix in TABLE_SUFFIXES:
        require("pyarrow", "tables")
    if suffix in hdf5.SUFFIXES:
        require("h5py", "hdf5")
