"""The pairs within one set of rows. These functions also work inside `@njit`."""

from typing import Any

from numbaknn._api.arrays import ArrayLike, as_array, table_rows
from numbaknn._api.matching import takes_frames
from numbaknn._api.metrics import MetricLike, as_metric
from numbaknn._api.radii import as_radii
from numbaknn._api.requests import Options, TrainingSet, open_request
from numbaknn._api.scalars import as_real
from numbaknn._metrics.metric import KernelMetric
from numbaknn._runtime.jit import driver
from numbaknn._runtime.memory import Array, Memory, keep_alive
from numbaknn._search.duplicates import linked_groups
from numbaknn._search.radius import pairs_within
from numbaknn._search.request import Request
from numbaknn.results import RadiusPairs

__all__ = ["RadiusPairs", "duplicate_groups", "radius_pairs"]


@driver
def _open_set(
    X: ArrayLike, radius: float, metric: KernelMetric, options: Options
) -> tuple[Request, Array, Any]:
    """A request, its one radius, and the arrays that must outlive them."""
    rows = as_array(X, "X")
    table_rows(rows, "X")
    radii = as_radii(as_real(radius, "radius"), metric, 1)
    request, arrays = open_request(rows, TrainingSet(rows, metric, None), options, 0)
    return request, radii, arrays


@takes_frames("X")
@driver
def radius_pairs(
    X: ArrayLike,
    radius: float,
    metric: MetricLike = "euclidean",
    *,
    p: float = 2,
    mask: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    memory: Memory = None,
    progress: bool = False,
) -> RadiusPairs:
    """Each pair of rows at most `radius` apart, as `(first, second, distances)`.

    A pair comes once, with `first < second`, and pairs are in order of (first, second). Both rows
    must pass `mask`, and be of different `groups`.
    """
    options = Options(mask, groups, groups, memory, progress)
    request, radii, arrays = _open_set(X, radius, as_metric(metric, p), options)
    first, second, distances = pairs_within(request, radii)
    keep_alive(arrays)
    return RadiusPairs(first, second, distances)


@takes_frames("X")
@driver
def duplicate_groups(
    X: ArrayLike,
    radius: float = 0,
    metric: MetricLike = "euclidean",
    *,
    p: float = 2,
    mask: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    memory: Memory = None,
    progress: bool = False,
) -> Array:
    """For each row, the least row number that a chain of `radius_pairs` links it to.

    A row in no pair has its own number. The pairs are never held, so memory is linear in the rows.
    """
    options = Options(mask, groups, groups, memory, progress)
    request, radii, arrays = _open_set(X, radius, as_metric(metric, p), options)
    roots = linked_groups(request, radii)
    keep_alive(arrays)
    return roots
