"""Fill a matrix with the register tile.

A batch of queries is encoded once, for all workers. Each worker encodes a few panels of training
rows, which then stay in its cache while the whole batch goes by.
"""

from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import (
    FULL_RANGE,
    Codes,
    Workspace,
    carve_codes,
    carve_workspace,
    panel_size,
    row_size,
)
from numbaknn._encoding.encode import encode
from numbaknn._encoding.panels import encode_lanes
from numbaknn._matrix.cells import CONDENSED, MIRRORED, WHOLE, Matrix
from numbaknn._matrix.finish import Patch, Terms, carve_terms, finish, note_terms, terms_from
from numbaknn._matrix.mirror import mirror_block, prefetch_mirror
from numbaknn._matrix.plan import Plan
from numbaknn._rows.values import refuse_values
from numbaknn._runtime.arenas import Cursor, allocate_arenas, carve, cursor_at, position
from numbaknn._runtime.grid import ITEMS_PER_WORKER
from numbaknn._runtime.jit import driver, formula, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import Array, ceil_div, check_budget, round_up
from numbaknn._runtime.pointers import address_in, refer
from numbaknn._runtime.progress import Bar
from numbaknn._simd.costs import MATRIX_ENCODING, cell_cycles
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import STRIP, TILE_QUERIES, first_queries, run_tile
from numbaknn._simd.transpose import GROUP

_PANELS_BYTES = 1 << 18
_BATCH_BYTES = 1 << 24
_QUERIES_PER_ENCODING = 64


class Shape(NamedTuple):
    """How the work is cut up."""

    batch: int  # Queries that are encoded at once.
    panels: int  # Panels in one item.
    queries: int  # Queries in one item.
    layout: int


class _Job(NamedTuple):
    matrix: Matrix
    plan: Plan
    shape: Shape
    first: int
    size: int
    batch: Array
    arenas: Array


class _Batch(NamedTuple):
    codes: Codes
    terms: Terms


class _Scratch(NamedTuple):
    """One worker's memory."""

    group: Codes
    space: Workspace
    panels: Array
    terms: Terms
    sums: Array
    points: Array


@formula
def _carve_scratch(cursor: Cursor, plan: Plan, panels: int) -> _Scratch:
    encoding = plan.encoding
    return _Scratch(
        carve_codes(cursor, encoding, GROUP),
        carve_workspace(cursor, encoding),
        carve(cursor, (panels, panel_size(encoding.tile)), np.uint8),
        carve_terms(cursor, panels * PANEL),
        carve(cursor, (STRIP, PANEL), np.float64),
        carve(cursor, (2, encoding.centre.size), np.float64),
    )


@formula
def _carve_batch(cursor: Cursor, plan: Plan, size: int) -> _Batch:
    return _Batch(carve_codes(cursor, plan.encoding, size), carve_terms(cursor, size))


@kernel
def _encode_queries(job: _Job, item: int, worker: int) -> int:
    encoding = job.plan.encoding
    batch = refer(_carve_batch(cursor_at(address_in(job.batch)), job.plan, job.shape.batch))
    space = refer(carve_workspace(cursor_at(address_in(job.arenas[worker])), encoding))
    slots = range(item * _QUERIES_PER_ENCODING, min((item + 1) * _QUERIES_PER_ENCODING, job.size))
    for slot in slots:
        batch.codes.rows[slot] = job.first + slot
    good = encode(encoding, job.matrix.queries, batch.codes, slots, FULL_RANGE, space)
    note_terms(job.plan, batch.codes, slots, batch.terms)
    return int(not good)


@inline
def _encode_panel(job: _Job, scratch: _Scratch, place: int, first_row: int) -> bool:
    encoding, train, group, good = job.plan.encoding, job.matrix.train, scratch.group, True
    for lane in range(0, PANEL, GROUP):
        count = max(0, min(GROUP, train.size - first_row - lane))  # Later lanes are never read.
        for slot in range(count):
            group.rows[slot] = first_row + lane + slot
        lanes = address_in(scratch.panels[place]), lane
        good &= encode_lanes(encoding, train, group, count, scratch.space, lanes)
        note_terms(job.plan, group, range(count), terms_from(scratch.terms, place * PANEL + lane))
    return good


@inline
def _fill_patch(
    job: _Job, batch: _Batch, scratch: _Scratch, queries: range, place: int, row: int
) -> None:
    slot, layout, words = queries.start - job.first, job.shape.layout, batch.codes.words
    rows = range(row, min(row + PANEL, job.matrix.train.size))
    if layout == MIRRORED:
        prefetch_mirror(job.matrix.out, queries, rows)
    panel, sums = address_in(scratch.panels[place]), address_in(scratch.sums)
    strip = first_queries(address_in(words[slot]), words.strides[0], len(queries))
    run_tile(job.plan.encoding.tile, strip, panel, sums)
    terms = terms_from(batch.terms, slot), terms_from(scratch.terms, place * PANEL)
    biases = batch.codes.bias[slot:]
    patch = Patch(layout, queries, row, biases, *terms, scratch.sums, scratch.points)
    finish(job.matrix, job.plan, refer(patch))
    if layout == MIRRORED:
        mirror_block(job.matrix.out, queries, rows)


@kernel
def _fill_item(job: _Job, item: int, worker: int) -> int:
    shape, plan, blocks = job.shape, job.plan, ceil_div(job.size, job.shape.queries)
    batch = refer(_carve_batch(cursor_at(address_in(job.batch)), plan, shape.batch))
    scratch = refer(_carve_scratch(cursor_at(address_in(job.arenas[worker])), plan, shape.panels))
    # In a triangle the last panels have the most cells, so they go first.
    span = ceil_div(job.matrix.train.size, shape.panels * PANEL) - 1 - item // blocks
    start, first_row = job.first + item % blocks * shape.queries, span * shape.panels * PANEL
    panels = min(shape.panels, ceil_div(job.matrix.train.size - first_row, PANEL))
    stop = min(start + shape.queries, job.first + job.size)
    stop = stop if shape.layout == WHOLE else min(stop, first_row + panels * PANEL)
    strips = ceil_div(stop - start, STRIP)
    for place in range(panels if strips > 0 else 0):
        if not _encode_panel(job, scratch, place, first_row + place * PANEL):
            return 1
    # Workers start far apart. If two touch a new page at once, the system clears one for each.
    lead = strips * worker // len(job.arenas)
    for strip in range(strips):
        first = start + (lead + strip) % strips * STRIP
        for place in range(panels):
            row = first_row + place * PANEL
            if shape.layout == WHOLE or first < row + PANEL:
                _fill_patch(job, batch, scratch, range(first, min(first + STRIP, stop)), place, row)
    return 0


@driver
def _scratch_size(plan: Plan, panels: int) -> int:
    cursor = cursor_at(0)
    _carve_scratch(cursor, plan, panels)
    return position(cursor)


@driver
def _shape_for(matrix: Matrix, plan: Plan, layout: int, workers: int, budget: int) -> Shape:
    tile, queries, train = plan.encoding.tile, matrix.queries, matrix.train
    most = max(1, min(budget // 2, _BATCH_BYTES) // (row_size(tile) + 48) - 10)
    batch = ceil_div(queries.size, ceil_div(queries.size, most))
    all_panels = ceil_div(train.size, PANEL)
    items = 1 if workers == 1 else workers * ITEMS_PER_WORKER
    room = min(_PANELS_BYTES, budget // 2 // workers - _scratch_size(plan, 0))
    panels = max(1, min(room // (panel_size(tile) + 16 * PANEL), all_panels // items))
    block = round_up(
        ceil_div(batch, ceil_div(items, ceil_div(all_panels, panels))),
        TILE_QUERIES if layout == WHOLE else STRIP,
    )
    return Shape(batch, panels, block, layout)


@driver
def fill_by_tiles(matrix: Matrix, plan: Plan, budget: int, bar: Bar) -> None:
    _fill(matrix, plan, MIRRORED if matrix.queries == matrix.train else WHOLE, budget, bar)


@driver
def condense_by_tiles(matrix: Matrix, plan: Plan, budget: int, bar: Bar) -> None:
    """Fill a 1-D `out` with the cells above the diagonal."""
    _fill(matrix, plan, CONDENSED, budget, bar)


@driver
def _fill(matrix: Matrix, plan: Plan, layout: int, budget: int, bar: Bar) -> None:
    queries, train, tile = matrix.queries.size, matrix.train.size, plan.encoding.tile
    per_cell, least = cell_cycles(tile), _scratch_size(plan, 1)
    check_budget(budget, 2 * least)
    cycles = per_cell * (queries + MATRIX_ENCODING) * (train + MATRIX_ENCODING)
    workers = min(threads_for(cycles), budget // 2 // least)
    shape = _shape_for(matrix, plan, layout, workers, budget)
    cursor = cursor_at(0)
    _carve_batch(cursor, plan, shape.batch)
    batch = allocate_arenas(1, position(cursor))
    arenas = allocate_arenas(workers, _scratch_size(plan, shape.panels))
    job = _Job(matrix, plan, shape, 0, 0, batch, arenas)
    for first in range(0, queries, shape.batch):
        count = min(shape.batch, queries - first)
        job = _Job(matrix, plan, shape, first, count, batch, arenas)
        to_encode = MATRIX_ENCODING * per_cell * count
        encoding = Work(ceil_div(count, _QUERIES_PER_ENCODING), workers, to_encode, 0)
        items = ceil_div(count, shape.queries) * ceil_div(train, shape.panels * PANEL)
        filling = Work(items, workers, cycles * count / queries, count * train)
        if not (run(_encode_queries, job, encoding, None) and run(_fill_item, job, filling, bar)):
            refuse_values(matrix.queries, matrix.train)
