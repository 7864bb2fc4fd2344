"""A search, as tasks see it."""

from typing import NamedTuple

from numbaknn._metrics import Metric
from numbaknn._rows import Rows
from numbaknn._search.collector import Collector
from numbaknn._search.filters import Filters


class Problem(NamedTuple):
    """One search."""

    metric: Metric
    queries: Rows
    train: Rows
    filters: Filters
    collector: Collector
