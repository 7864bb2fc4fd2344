"""From the tile's sums for one panel to cells of the matrix."""

from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import Codes
from numbaknn._matrix.cells import (
    CONDENSED,
    Matrix,
    cell_address,
    condensed_row,
    write_cell,
    write_cells,
)
from numbaknn._matrix.plan import Plan, floor_for, takes_root
from numbaknn._metrics.metric import read_point, reference_distance
from numbaknn._rows.rows import Rows, slice_rows
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import formula, inline, kernel
from numbaknn._runtime.memory import CACHE_LINE, Array
from numbaknn._runtime.pointers import address_in, prefetch, stack_buffer, view
from numbaknn._simd.contract import PRODUCT, SINGLES
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import STRIP, holds_codes
from numbaknn._simd.vectors import (
    Vector,
    absolute,
    convert,
    count_bits,
    first_bits,
    load,
    lowest_bit,
    multiply_add,
    square_root,
    store,
    without_lowest_bit,
)

_NEAR_RIGHT_ANGLE = 3e-5  # Holds every trusted sum for two orthogonal unit rows.
_PANELS_AHEAD = 2  # A patch writes too many rows at once for the CPU to fetch ahead by itself.
_STAGED_CELLS = STRIP * PANEL


class Terms(NamedTuple):
    """What each of some rows brings to its cells."""

    squares: Array  # Added to a sum.
    floors: Array  # See `Trust`.


class Patch(NamedTuple):
    """Some queries against one panel."""

    layout: int
    queries: range
    first_row: int
    biases: Array  # Of the queries' codes.
    query_terms: Terms
    row_terms: Terms
    sums: Array
    points: Array  # Room for two rows.


@formula
def carve_terms(cursor: Cursor, count: int) -> Terms:
    return Terms(carve(cursor, (count,), np.float64), carve(cursor, (count,), np.float64))


@inline
def terms_from(terms: Terms, first: int) -> Terms:
    return Terms(terms.squares[first:], terms.floors[first:])


@inline
def note_terms(plan: Plan, codes: Codes, slots: range, terms: Terms) -> None:
    for slot in slots:
        square = codes.square[slot]
        terms.floors[slot] = floor_for(plan, square, codes.error[slot])
        terms.squares[slot] = 1.0 if plan.has_unit_squares else square if plan.expands else 0.0


@inline
def _row_of(matrix: Matrix, patch: Patch, query: int) -> tuple[Rows, int]:
    """Where a query's cells go, and a bit for each lane of the panel that has one."""
    out, lanes = slice_rows(matrix.out, 0, 1), min(PANEL, matrix.train.size - patch.first_row)
    if patch.layout != CONDENSED:
        return out, first_bits(lanes)
    skipped = max(0, query + 1 - patch.first_row)
    cells = first_bits(lanes) & -1 << skipped if skipped < lanes else 0
    return condensed_row(out, matrix.train.size, query), cells


@kernel
def _recompute(matrix: Matrix, patch: Patch, doubtful: Array) -> None:
    x, y = patch.points[0], patch.points[1]
    for place, query in enumerate(patch.queries):
        out, lanes = _row_of(matrix, patch, query)
        lanes &= doubtful[place]
        if lanes:
            read_point(matrix.metric, matrix.queries, query, x)
        while lanes:
            row, lanes = patch.first_row + lowest_bit(lanes), without_lowest_bit(lanes)
            read_point(matrix.metric, matrix.train, row, y)
            write_cell(out, query, row, reference_distance(matrix.metric, x, y, matrix.train.width))


@kernel
def _write_staged(matrix: Matrix, patch: Patch, staged: Array) -> None:
    first_row = patch.first_row
    for place, query in enumerate(patch.queries):
        out, lanes = _row_of(matrix, patch, query)
        if lanes:
            first = lowest_bit(lanes)
            write_cells(
                out, query, first_row + first, staged[place, first : first + count_bits(lanes)]
            )


class _Lines(NamedTuple):
    """Where a patch's values go: for each query, PANEL consecutive cells."""

    address: int
    itemsize: int
    stride: int
    shrinkage: int  # Of the stride, from one query to the next.


@inline
def _is_in_lines(matrix: Matrix, patch: Patch) -> bool:
    is_whole = patch.layout != CONDENSED or patch.queries.stop <= patch.first_row
    is_contiguous = matrix.out.column_stride == matrix.out.itemsize
    return is_whole and is_contiguous and patch.first_row + PANEL <= matrix.train.size


@inline
def _lines_in(matrix: Matrix, patch: Patch) -> _Lines:
    query = patch.queries.start
    out = _row_of(matrix, patch, query)[0]
    address, size = cell_address(out, query, patch.first_row), out.itemsize
    if patch.layout == CONDENSED:
        return _Lines(address, size, (matrix.train.size - query - 2) * size, size)
    return _Lines(address, size, out.row_stride, 0)


@inline
def _write_line(cells: Array, values: Vector) -> None:
    store(cells, 0, values)
    for offset in range(0, PANEL * cells.itemsize, CACHE_LINE):
        prefetch(address_in(cells) + _PANELS_AHEAD * PANEL * cells.itemsize + offset)


@inline
def _write_lines(
    plan: Plan, patch: Patch, lines: _Lines, doubtful: Array, word: type, real: type
) -> int:
    """Note each query's doubtful lanes, and return those of any query."""
    metric, weight = plan.encoding.metric, -2.0 if plan.expands else 1.0
    has_root, factor = takes_root(metric), 1 / (metric.traits.square_factor or 1.0)
    factor = -1.0 if metric.traits.operation == PRODUCT else factor
    rounds_right_angles = metric.traits.has_unit_points and not plan.has_unit_squares
    sums = view(address_in(patch.sums), (STRIP, PANEL), word)
    squares = convert(load(patch.row_terms.squares, 0, PANEL), real)
    floors = convert(load(patch.row_terms.floors, 0, PANEL), real)
    biases, own = patch.biases, Terms(patch.query_terms.squares, patch.query_terms.floors)
    (address, itemsize, stride, shrinkage), any_doubtful = lines, 0
    for place in range(np.uint64(len(patch.queries))):
        values = convert(load(sums, (place, 0), PANEL) - biases[place], real)
        values = multiply_add(values, weight, squares + own.squares[place])
        lanes = ~(values > floors + own.floors[place]) & first_bits(PANEL)
        if rounds_right_angles:
            lanes |= absolute(values - 2) < _NEAR_RIGHT_ANGLE
        doubtful[place], any_doubtful = lanes, any_doubtful | lanes
        values = square_root(values) if has_root else multiply_add(values, factor, 0)
        if itemsize == 4:
            _write_line(view(address, (PANEL,), np.float32), values)
        else:
            _write_line(view(address, (PANEL,), np.float64), values)
        address, stride = address + stride, stride - shrinkage
    return any_doubtful


@kernel
def finish(matrix: Matrix, plan: Plan, patch: Patch) -> None:
    """Write a patch's cells. Those that cannot be trusted get the reference distance."""
    staged = view(stack_buffer(_STAGED_CELLS), (STRIP, PANEL), np.float64)
    doubtful = view(stack_buffer(STRIP), (STRIP,), np.int64)
    is_staged = not _is_in_lines(matrix, patch)
    lines = _Lines(address_in(staged), 8, 8 * PANEL, 0) if is_staged else _lines_in(matrix, patch)
    if holds_codes(plan.encoding.tile.word):
        has_doubts = _write_lines(plan, patch, lines, doubtful, np.int32, np.float64)
    elif plan.encoding.tile.word == SINGLES:
        has_doubts = _write_lines(plan, patch, lines, doubtful, np.float32, np.float32)
    else:
        has_doubts = _write_lines(plan, patch, lines, doubtful, np.float64, np.float64)
    if is_staged:
        _write_staged(matrix, patch, staged)
    if has_doubts:
        _recompute(matrix, patch, doubtful)
