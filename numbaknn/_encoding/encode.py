"""Read rows and encode them."""

import math

from numbaknn._encoding.codes import Codes, Encoding, Workspace, projects
from numbaknn._encoding.projection import project, stage
from numbaknn._encoding.rotation import rotate
from numbaknn._encoding.rounding import round_into
from numbaknn._metrics.metric import read_coordinates
from numbaknn._rows.rows import Rows, prefetch_row
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import load, multiply_add, splat, store, total
from numbaknn._simd.widen import LANES


@inline
def read_scaled(encoding: Encoding, rows: Rows, row: int, point: Array) -> float:
    """Read a row's coordinates, centred and scaled. Return their error, or NaN for a bad value."""
    error = read_coordinates(encoding.metric, rows, row, point)
    centre, unit = encoding.centre, encoding.scaling.unit
    for column in range(0, point.size, LANES):
        store(point, column, (load(point, column, LANES) - load(centre, column, LANES)) * unit)
    return error * unit


@inline
def _is_zero_row(encoding: Encoding, point: Array) -> bool:
    """Whether a point that is either unit or zero was zero before it was centred."""
    centre, inverse, squares = encoding.centre, 1 / encoding.scaling.unit, splat(0.0, LANES)
    for column in range(0, point.size, LANES):
        values = multiply_add(load(point, column, LANES), inverse, load(centre, column, LANES))
        squares = multiply_add(values, values, squares)
    return total(squares) < 0.5


@kernel
def encode(
    encoding: Encoding, rows: Rows, codes: Codes, slots: range, top: int, space: Workspace
) -> bool:
    """Encode the rows named in some slots of `codes`, with 8-bit codes in [-top, top).

    False if a row holds a bad value.
    """
    point, line, good = space.point, len(space.singles), True
    for slot in slots:
        if slot + 2 < slots.stop:
            prefetch_row(rows, codes.rows[slot + 2])
        codes.error[slot] = error = read_scaled(encoding, rows, codes.rows[slot], point)
        good &= not math.isnan(error)
        if encoding.metric.traits.has_unit_points and _is_zero_row(encoding, point):
            codes.error[slot] = math.inf  # It lies nearer to unit rows than its distance says.
        if projects(encoding):
            place = (slot - slots.start) % line
            stage(encoding, codes, slot, place, top, space)
            if place == line - 1 or slot == slots.stop - 1:
                project(encoding, codes, range(slot - place, slot + 1), top, space)
        else:
            if encoding.rotates:
                rotate(point)
            round_into(encoding, point, top, codes, slot)
    return good
