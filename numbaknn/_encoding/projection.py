"""Encode rows as their coordinates in a basis, and the norm of what the basis leaves.

Distances between such rows are never larger than those between the rows themselves. Each row also
gets a detail: all its columns in 8 bits, for a second look at the pairs that a projection passes.
"""

import math

import numpy as np

from numbaknn._encoding.codes import LEADING, Codes, Encoding, Workspace, projection_tile
from numbaknn._encoding.rotation import rotate
from numbaknn._encoding.rounding import Rounded, mark_unbounded, round_into, round_to_bytes
from numbaknn._metrics.sums import sum_of_products
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import CACHE_LINE
from numbaknn._runtime.pointers import address_in, poke, refer, view
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import first_queries, run_tile
from numbaknn._simd.vectors import load, splat, store
from numbaknn._simd.widen import LANES


@inline
def rounded_detail(codes: Codes, slot: int) -> Rounded:
    terms = codes.detail_terms[slot]
    return Rounded(terms[0], terms[1], terms[2], terms[3])


@kernel
def stage(
    encoding: Encoding, codes: Codes, slot: int, place: int, top: int, space: Workspace
) -> None:
    """Put the workspace's row in line for `project`, and write its detail."""
    point, detail = space.point, codes.details[slot]
    for column in range(0, point.size, LANES):
        store(space.singles, (place, column), load(point, column, LANES))
    codes.square[slot] = sum_of_products(point, point, 1.0)
    if encoding.rotates:
        rotate(point)
    store(detail, detail.size - CACHE_LINE, splat(np.uint8(0), CACHE_LINE))
    least_scale, terms = encoding.scaling.least_scale, address_in(codes.detail_terms[slot])
    scale, square, error, bias = round_to_bytes(point, least_scale, top, address_in(detail))
    poke(terms, Rounded(scale, square, error + codes.error[slot], bias))


@inline
def _projection_error(basis_error: float, square: float, left: float) -> float:
    doubt = 3 * basis_error * square  # In the square of what is left.
    return basis_error * math.sqrt(square) + doubt / max(left, math.sqrt(doubt), 2.0**-60)


@kernel
def project(encoding: Encoding, codes: Codes, slots: range, top: int, space: Workspace) -> None:
    """Encode the rows that are in line."""
    singles, projected, basis = space.singles, space.projected, encoding.basis
    tile = refer(projection_tile(singles.shape[1]))
    strip = first_queries(address_in(singles), singles.strides[0], len(slots))
    for panel in range(len(basis)):
        run_tile(tile, strip, address_in(basis[panel]), address_in(projected[panel]))
    point = view(address_in(space.point), (4 * encoding.tile.depth,), np.float64)
    for slot in slots:
        for column in range(0, point.size, LANES):
            cell = column // PANEL, slot - slots.start, column % PANEL
            store(point, column, load(projected, cell, LANES))
        square = codes.square[slot]
        point[-1] = left = math.sqrt(max(square - sum_of_products(point, point, 1.0), 0.0))
        is_bounded = square + codes.error[slot] < encoding.scaling.ceiling
        for direction in range(LEADING):
            codes.leading[direction, slot] = point[direction] if is_bounded else 0
        rotate(point)  # The first directions hold most of the norm.
        round_into(encoding, point, top, codes, slot)
        codes.error[slot] += _projection_error(encoding.basis_error, square, left)
        if not is_bounded:
            mark_unbounded(codes, slot)
            poke(address_in(codes.detail_terms[slot]), Rounded(0.0, 0.0, math.inf, 0.0))
