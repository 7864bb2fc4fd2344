"""A search, as tasks see it."""

from typing import NamedTuple

from numbaknn._metrics.metric import KernelMetric
from numbaknn._rows.rows import Rows
from numbaknn._search.collect.collector import Collector
from numbaknn._search.collect.filters import Filters


class Problem(NamedTuple):
    """One search."""

    metric: KernelMetric
    queries: Rows
    train: Rows
    filters: Filters
    collector: Collector
