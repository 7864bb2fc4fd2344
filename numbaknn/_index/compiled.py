"""An index that is built inside `@njit` code. It cannot change."""

from numbaknn._api.arrays import ArrayLike, as_array, table_rows
from numbaknn._api.metrics import MetricLike, as_metric, check_metric_width
from numbaknn._api.requests import TrainingSet
from numbaknn._index.contents import Snapshot
from numbaknn._rows.rows import slice_rows
from numbaknn._rows.sparse import sparse_or_none
from numbaknn._runtime.jit import driver
from numbaknn._runtime.records import borrow_records
from numbaknn._search.prepared import prepare, unprepared
from numbaknn._search.segments import whole_segment


@driver
def build_snapshot(X_train: ArrayLike, metric: MetricLike, p: float) -> Snapshot:
    rows, measure = as_array(X_train, "X_train").copy(), as_metric(metric, p)
    train = table_rows(rows, "X_train")
    check_metric_width(measure, train.width)
    segments = (
        whole_segment(train, prepare(measure, train, sparse_or_none(rows)), 0),
        whole_segment(slice_rows(train, 0, 0), unprepared(measure, train), train.size),
    )
    return Snapshot(TrainingSet(rows, measure, borrow_records(segments)), train.size, segments)
