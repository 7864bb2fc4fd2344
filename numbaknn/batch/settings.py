"""The keywords that every job takes."""

from typing import Any, NamedTuple

from numbaknn._api.public_metric import Metric
from numbaknn.batch.readers.columns import TableOptions


class Settings(NamedTuple):
    """The keywords that every job takes.

    Attributes:
        metric: The name of a built-in metric, or a `numbaknn.Metric`. By default the one that an
            ann-benchmarks file names, or else "euclidean".
        p: The power of the Minkowski metric.
        memory: Bytes, or text such as "2GB"; 256 MB by default. On a cluster, for each task.
        threads: How many threads to use on this machine. By default all of Numba's.
        client: A `distributed.Client` whose workers do the work. They must see the input files
            and the output's folder at the same paths as the caller.
        progress: Draw a bar on a terminal, or write plain lines to a log.
        restart: Discard any unfinished work for this output.
        table: How to read CSV and Parquet input.
    """

    metric: str | Metric | None = None
    p: float = 2
    memory: int | str | None = None
    threads: int | None = None
    client: Any = None
    progress: bool = False
    restart: bool = False
    table: TableOptions = TableOptions()
