"""What all resumable jobs do before and after their own work."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from numbaknn._api.metrics import as_metric
from numbaknn._runtime.memory import parse_memory
from numbaknn.batch.budget import Budget
from numbaknn.batch.comparison import Comparison
from numbaknn.batch.errors import DISK_FULL, BatchError, require
from numbaknn.batch.jobs.inputs import Opener
from numbaknn.batch.readers import hdf5
from numbaknn.batch.readers.columns import TableOptions
from numbaknn.batch.readers.dataset import Dataset, unequal_widths
from numbaknn.batch.readers.locations import Files, Location, PathLike, locate
from numbaknn.batch.running.checkpoint import Checkpoint
from numbaknn.batch.running.runner import Runner
from numbaknn.batch.settings import Settings
from numbaknn.batch.writers.rows import TABLE_SUFFIXES, check_ids


class Summary(NamedTuple):
    """What a finished job read and wrote."""

    output: Path
    queries: str  # a description, with the files in order and the columns taken as features
    train: str
    metric: str
    num_results: int  # the queries answered, or the pairs that `duplicates` found
    accuracy: float | None = None  # from `classify`, if the true labels were given


class JobSpec(NamedTuple):
    """A job as the user asked for it."""

    queries: Files
    train: Files | None
    output: PathLike
    suffixes: Collection[str]  # the formats that the job can write
    options: Mapping[str, Any]  # whatever else decides the result
    other_inputs: Sequence[Location] = ()


class Job(NamedTuple):
    """A job that is under way."""

    comparison: Comparison
    checkpoint: Checkpoint
    runner: Runner
    suffix: str  # of the output

    def summary(self, num_results: int) -> Summary:
        """Describe the finished job."""
        queries, train, metric = (
            self.comparison.queries,
            self.comparison.train,
            self.comparison.metric,
        )
        return Summary(self.checkpoint.output, str(queries), str(train), metric, num_results)


@contextmanager
def started(spec: JobSpec, settings: Settings) -> Iterator[Job]:
    """Check the spec, take its checkpoint and open its inputs."""
    _check_metric(settings)
    inputs = locate_inputs(spec.queries, spec.train)
    paths = [file.path for group in (*inputs.values(), spec.other_inputs) for file in group]
    output = Path(spec.output).expanduser()
    _check_output(output, spec.suffixes, paths)
    budget, runner = Budget(parse_memory(settings.memory)), Runner(settings)
    checkpoint = Checkpoint(output.resolve(), paths)
    identity = _identity(inputs | {"labels": list(spec.other_inputs)}, settings, budget)
    try:
        with checkpoint.held({**spec.options, **identity}, settings.restart):
            opener = Opener(checkpoint.folder, budget, runner)
            comparison = comparison_of(opener.open(inputs, settings.table), settings, budget)
            if output.suffix.lower() in TABLE_SUFFIXES:
                check_ids(comparison)
            yield Job(comparison, checkpoint, runner, output.suffix.lower())
    except OSError as error:
        if error.errno in DISK_FULL:
            advice = f"{error.strerror}; make room, and the same command will resume"
            raise OSError(error.errno, advice, str(output)) from error
        raise


def locate_inputs(queries: Files, train: Files | None) -> dict[str, list[Location]]:
    """The files of the inputs, under the names that ann-benchmarks gives them."""
    if train is None:
        return {"train": locate(queries)}
    return {"train": locate(train), "test": locate(queries)}


def comparison_of(
    datasets: Mapping[str, Dataset], settings: Settings, budget: Budget
) -> Comparison:
    """Check that the inputs can be compared."""
    train = datasets["train"]
    queries = datasets["test"] if "test" in datasets else train.clone()
    if not len(train):
        raise BatchError(f"{train.path}: has no rows")
    if len(queries) and queries.width != train.width:
        raise unequal_widths(queries.shards[0], train.shards[0])
    metric = settings.metric or _metric_of(train)
    return Comparison(queries, train, "test" not in datasets, metric, settings.p, budget)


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
    chosen = {"metric": settings.metric, "p": float(settings.p), "memory": budget.total}
    return {"files": files, "table options": table} | chosen


def _check_metric(settings: Settings) -> None:
    if not isinstance(settings.metric, str | None):
        raise TypeError("metric must be the name of a built-in metric in a batch job")
    as_metric(settings.metric or "euclidean", settings.p)
    if settings.p != 2 and settings.metric != "minkowski":
        raise BatchError("p has a meaning only with the metric minkowski")


def _check_output(output: Path, suffixes: Collection[str], inputs: Sequence[Path]) -> None:
    suffix = output.suffix.lower()
    if output.exists() and any(output.samefile(path) for path in inputs):
        raise BatchError(f"{output}: is one of the inputs; choose another output")
    if suffix not in suffixes:
        raise BatchError(f"{output}: the output's suffix must be one of {' '.join(suffixes)}")
    if output.exists() and not output.is_file():
        raise BatchError(f"{output}: exists, and is not an ordinary file")
    if not output.parent.is_dir():
        raise BatchError(f"{output.parent}: no such folder")
    if suffix in TABLE_SUFFIXES:
        require("pyarrow", "tables")
    if suffix in hdf5.SUFFIXES:
        require("h5py", "hdf5")
