"""A max-heap of (distance, index) pairs, held in a stretch of the result arrays themselves."""

import numpy as np

from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, view


@inline
def precedes(distance: float, index: int, other_distance: float, other_index: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (index < other_index))


@inline
def stretch(distances: Array, indices: Array, start: int, size: int) -> tuple[Array, Array]:
    """Views of `size` cells of two flat arrays."""
    return (
        view(address_in(distances) + 8 * start, (size,), np.float64),
        view(address_in(indices) + 8 * start, (size,), np.int64),
    )


@inline
def sink(heap: tuple[Array, Array], size: int, hole: int, distance: float, index: int) -> None:
    """Put a pair at or below `hole`, among the first `size` cells."""
    distances, indices = heap
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        other = min(child + 1, size - 1)
        child += precedes(distances[child], indices[child], distances[other], indices[other])
        if not precedes(distance, index, distances[child], indices[child]):
            break
        distances[hole], indices[hole] = distances[child], indices[child]
        hole = child
    distances[hole], indices[hole] = distance, index


@kernel
def heapify(heap: tuple[Array, Array]) -> None:
    distances, indices = heap
    for hole in range(distances.size // 2 - 1, -1, -1):
        sink(heap, distances.size, hole, distances[hole], indices[hole])


@kernel
def sort_heap(heap: tuple[Array, Array]) -> None:
    distances, indices = heap
    for last in range(distances.size - 1, 0, -1):
        distance, index = distances[last], indices[last]
        distances[last], indices[last] = distances[0], indices[0]
        sink(heap, last, 0, distance, index)
