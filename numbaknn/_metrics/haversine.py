"""The angle between two places on a sphere, each a latitude and a longitude in radians."""

import math

from numbaknn._metrics.metric import KernelMetric, embedding, reference
from numbaknn._runtime.memory import Array


@reference
def haversine(metric: KernelMetric, x: Array, y: Array, width: int) -> float:
    north, east = math.sin(x[0] / 2 - y[0] / 2), math.sin(x[1] / 2 - y[1] / 2)
    half_chord_squared = north * north + math.cos(x[0]) * math.cos(y[0]) * (east * east)
    return 2 * math.asin(math.sqrt(max(0.0, min(half_chord_squared, 1.0))))


@embedding
def to_unit_sphere(metric: KernelMetric, point: Array, width: int) -> float:
    """A chord is never longer than its arc, and grows with it."""
    latitude, longitude = point[0], point[1]
    ring = math.cos(latitude)
    point[0], point[1] = ring * math.cos(longitude), ring * math.sin(longitude)
    point[2] = math.sin(latitude)
    # Past a pole the reference's two terms have opposite signs, and cancel under the root.
    cancellation = 2.0**-22 if ring < 0 else 0.0
    return 2.0**-49 * (1 + abs(latitude) / 2 + abs(longitude) / 2) + cancellation
