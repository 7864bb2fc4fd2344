"""Read rows and encode them."""

from numbaknn._encoding.codes import Codes, Encoding, Workspace
from numbaknn._encoding.projection import project, stage
from numbaknn._encoding.rounding import mark_unbounded, round_into
from numbaknn._metrics.metric import COSINE, read_point
from numbaknn._rows.rows import Rows, prefetch_row
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.memory import Array
from numbaknn._simd.vectors import load, multiply_add, splat, store, total
from numbaknn._simd.widen import LANES


@inline
def read_scaled(encoding: Encoding, rows: Rows, row: int, point: Array) -> bool:
    """Read a row, centred and scaled. False for a bad value."""
    good = read_point(encoding.metric, rows, row, point)
    centre, unit = encoding.centre, encoding.unit
    for column in range(0, point.size, LANES):
        store(point, column, (load(point, column, LANES) - load(centre, column, LANES)) * unit)
    return good


@inline
def _is_zero_row(encoding: Encoding, point: Array) -> bool:
    """Under cosine a zero row is nearer than its distances say. Unit rows have square 1."""
    centre, inverse, squares = encoding.centre, 1 / encoding.unit, splat(0.0, LANES)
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
        good &= read_scaled(encoding, rows, codes.rows[slot], point)
        if len(encoding.basis):  # It gives only lower bounds, which hold for zero rows too.
            place = (slot - slots.start) % line
            stage(encoding, codes, slot, place, top, space)
            if place == line - 1 or slot == slots.stop - 1:
                project(encoding, codes, range(slot - place, slot + 1), top, space)
        elif encoding.metric.kind == COSINE and _is_zero_row(encoding, point):
            mark_unbounded(codes, slot)
        else:
            round_into(encoding, point, top, codes, slot)
    return good
