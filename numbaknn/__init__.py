"""Exact pairwise distances and nearest-neighbour search."""

import importlib
from typing import TYPE_CHECKING, Any

from numbaknn._runtime import openmp as _openmp  # noqa: F401  (Limits may be set before any call.)

if TYPE_CHECKING:
    from numbaknn._api.public_metric import Metric as Metric
    from numbaknn._rows.packed import PackedBits as PackedBits
    from numbaknn._rows.sparse import SparseRows as SparseRows
    from numbaknn._runtime.errors import InputError as InputError
    from numbaknn._runtime.errors import NonFiniteError as NonFiniteError
    from numbaknn._search.report import search_report as search_report
    from numbaknn.classification import classify as classify
    from numbaknn.classification import vote as vote
    from numbaknn.cross_validation import cross_validate_k as cross_validate_k
    from numbaknn.distances import compute_distances as compute_distances
    from numbaknn.distances import compute_distances_no_loop as compute_distances_no_loop
    from numbaknn.distances import compute_distances_one_loop as compute_distances_one_loop
    from numbaknn.distances import compute_distances_two_loop as compute_distances_two_loop
    from numbaknn.distances import condensed_distances as condensed_distances
    from numbaknn.distances import distance as distance
    from numbaknn.distances import distance_blocks as distance_blocks
    from numbaknn.distances import paired_distances as paired_distances
    from numbaknn.index import Index as Index
    from numbaknn.neighbors import knn as knn
    from numbaknn.neighbors import knn_graph as knn_graph
    from numbaknn.neighbors import radius_counts as radius_counts
    from numbaknn.neighbors import radius_neighbors as radius_neighbors
    from numbaknn.pairs import duplicate_groups as duplicate_groups
    from numbaknn.pairs import radius_pairs as radius_pairs
    from numbaknn.plotting import plot_accuracy as plot_accuracy
    from numbaknn.results import Neighbors as Neighbors
    from numbaknn.results import RadiusNeighbors as RadiusNeighbors
    from numbaknn.results import RadiusPairs as RadiusPairs
    from numbaknn.runtime import precompile as precompile
    from numbaknn.runtime import runtime_info as runtime_info

# Names load on first use, so that `numbaknn --help` does not wait for Numba.
_MODULES = {
    "Index": "index",
    "InputError": "_runtime.errors",
    "Metric": "_api.public_metric",
    "Neighbors": "results",
    "NonFiniteError": "_runtime.errors",
    "PackedBits": "_rows.packed",
    "RadiusNeighbors": "results",
    "RadiusPairs": "results",
    "SparseRows": "_rows.sparse",
    "classify": "classification",
    "compute_distances": "distances",
    "compute_distances_no_loop": "distances",
    "compute_distances_one_loop": "distances",
    "compute_distances_two_loop": "distances",
    "condensed_distances": "distances",
    "cross_validate_k": "cross_validation",
    "distance": "distances",
    "distance_blocks": "distances",
    "duplicate_groups": "pairs",
    "knn": "neighbors",
    "knn_graph": "neighbors",
    "paired_distances": "distances",
    "plot_accuracy": "plotting",
    "precompile": "runtime",
    "radius_counts": "neighbors",
    "radius_neighbors": "neighbors",
    "radius_pairs": "pairs",
    "runtime_info": "runtime",
    "search_report": "_search.report",
    "vote": "classification",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
