"""From the tile's sums for one panel to cells of the matrix."""

from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import Codes
from numbaknn._matrix.cells import CONDENSED, Matrix, cell_address, condensed_row, write_cell
from numbaknn._matrix.plan import Plan, floor_for, takes_root
from numbaknn._metrics.metric import read_point, reference_distance
from numbaknn._rows.rows import Rows, slice_rows
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._runtime.pointers import address_in, refer, view
from numbaknn._simd.contract import PRODUCT, SINGLES
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import holds_codes
from numbaknn._simd.vectors import (
    absolute,
    convert,
    first_bits,
    load,
    lowest_bit,
    multiply_add,
    square_root,
    store,
    without_lowest_bit,
)

_NEAR_RIGHT_ANGLE = 3e-5  # Holds every trusted sum for two orthogonal unit rows.


class Patch(NamedTuple):
    """Some queries against one panel."""

    layout: int
    first_slot: int  # Among the encoded queries.
    queries: int
    first_row: int
    squares: Array  # Of the panel's rows.
    floors: Array
    sums: Array
    points: Array  # Room for two rows.
    staged: Array  # Room for one panel of values.


@kernel
def _recompute(matrix: Matrix, out: Rows, query: int, lanes: int, patch: Patch) -> None:
    first_row, points = patch.first_row, patch.points
    read_point(matrix.metric, matrix.queries, query, points[0])
    while lanes:
        row, lanes = first_row + lowest_bit(lanes), without_lowest_bit(lanes)
        read_point(matrix.metric, matrix.train, row, points[1])
        distance = reference_distance(matrix.metric, points[0], points[1], matrix.train.width)
        write_cell(out, query, row, distance)


@inline
def _finish_as(
    matrix: Matrix, plan: Plan, codes: Codes, patch: Patch, word: type, real: type
) -> None:
    traits, whole, first_row = (
        matrix.metric.traits,
        slice_rows(matrix.out, 0, matrix.out.size),
        patch.first_row,
    )
    has_root, factor = takes_root(matrix.metric), 1 / (traits.square_factor or 1.0)
    factor = -1.0 if traits.operation == PRODUCT else factor
    rounds_right_angles = traits.has_unit_points and not plan.has_unit_squares
    sums = view(address_in(patch.sums), (patch.queries, PANEL), word)
    squares = convert(load(patch.squares, 0, PANEL), real)
    floors = convert(load(patch.floors, 0, PANEL), real)
    lanes = min(PANEL, matrix.train.size - first_row)
    is_contiguous = lanes == PANEL and whole.column_stride == whole.itemsize
    for place in range(patch.queries):
        slot = patch.first_slot + place
        query, out, first_lane = codes.rows[slot], whole, 0
        if patch.layout == CONDENSED:
            out = condensed_row(whole, matrix.train.size, query)
            first_lane = max(0, query + 1 - first_row)
            if first_lane >= lanes:
                break
        is_whole = is_contiguous and first_lane == 0
        values = convert(load(sums, (place, 0), PANEL) - codes.bias[slot], real)
        if plan.has_unit_squares:
            values = multiply_add(values, -2, 2)
        elif plan.expands:
            values = multiply_add(values, -2, squares + codes.square[slot])
        doubtful = ~(values > floors + floor_for(plan, codes.square[slot], codes.error[slot]))
        if rounds_right_angles:
            doubtful |= absolute(values - 2) < _NEAR_RIGHT_ANGLE
        values = square_root(values) if has_root else multiply_add(values, factor, 0)
        if is_whole and out.itemsize == 4:
            store(view(cell_address(out, query, first_row), (PANEL,), np.float32), 0, values)
        elif is_whole:
            store(view(cell_address(out, query, first_row), (PANEL,), np.float64), 0, values)
        else:
            staged = view(address_in(patch.staged), (PANEL,), real)
            store(staged, 0, values)
            for lane in range(first_lane, lanes):
                write_cell(out, query, first_row + lane, staged[lane])
        doubtful &= first_bits(lanes) & -1 << first_lane
        if doubtful:
            _recompute(matrix, refer(out), query, doubtful, patch)


@kernel
def finish(matrix: Matrix, plan: Plan, codes: Codes, patch: Patch) -> None:
    """Write a patch's cells. Those that cannot be trusted get the reference distance."""
    if holds_codes(plan.encoding.tile.word):
        _finish_as(matrix, plan, codes, patch, np.int32, np.float64)
    elif plan.encoding.tile.word == SINGLES:
        _finish_as(matrix, plan, codes, patch, np.float32, np.float32)
    else:
        _finish_as(matrix, plan, codes, patch, np.float64, np.float64)
