"""A stretch of the training rows, encoded as panels for a screen."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import (
    Codes,
    Encoding,
    carve_codes,
    carve_workspace,
    detail_size,
    panel_size,
    projects,
)
from numbaknn._encoding.panels import encode_lanes
from numbaknn._encoding.projection import rounded_detail
from numbaknn._encoding.rounding import rounded_in
from numbaknn._rows.rows import Rows, prefetch_row, rows_ahead
from numbaknn._rows.values import check_values
from numbaknn._runtime.arenas import allocate_arenas, cursor_at, position
from numbaknn._runtime.errors import InputError
from numbaknn._runtime.jit import driver, entry_kernel, formula, inline, kernel
from numbaknn._runtime.launch import Work, run, threads_for
from numbaknn._runtime.memory import CACHE_LINE, Array, allocate, ceil_div, round_up
from numbaknn._runtime.pointers import address_in, refer
from numbaknn._search.screen.bounds import Form, RowTerms, form_of, set_row_terms
from numbaknn._search.screen.extents import EXTENT_SIZE, RUN, extend
from numbaknn._search.strategies import Strategy
from numbaknn._simd.costs import encoding_cycles
from numbaknn._simd.targets import PANEL, PANEL_BIAS
from numbaknn._simd.transpose import GROUP
from numbaknn._simd.vectors import load, store

MOST_ROWS = 1 << 30  # Rows within a chunk are numbered in int32.
PADDING = -1  # The row in a lane past the last one.
_VALUES_PER_ITEM, _MOST_RUNS_PER_ITEM = 1 << 16, 8


class Details(NamedTuple):
    """All the columns of projected rows in 8 bits, for a second look at the pairs that pass."""

    form: Form
    terms: RowTerms
    codes: Array  # One row for each lane, with the panels' bias.


class Chunk(NamedTuple):
    """Encoded training rows. Lane i holds row first + order[i]."""

    strategy: Strategy
    encoding: Encoding
    form: Form
    first: int
    order: Array
    panels: Array
    terms: RowTerms
    details: Details  # Empty unless the strategy projects.
    extents: Array  # Likewise. One for each RUN of lanes.
    boxes: Array  # Only if the strategy walks a tree.


class _Job(NamedTuple):
    chunk: Chunk
    train: Rows
    arenas: Array


@formula
def bytes_per_row(encoding: Encoding) -> int:
    return panel_size(encoding.tile) // PANEL + detail_size(encoding) + 18 + 12 * projects(encoding)


@formula
def encoding_arena(encoding: Encoding) -> int:
    cursor = cursor_at(0)
    carve_codes(cursor, encoding, GROUP)
    carve_workspace(cursor, encoding)
    return position(cursor)


@inline
def panels_of(chunk: Chunk, run: int) -> range:
    return range(run * (RUN // PANEL), min((run + 1) * (RUN // PANEL), len(chunk.panels)))


@entry_kernel
def _scramble(order: Array, size: int, stride: int) -> None:
    panels, source = order.size // PANEL, 0
    for panel in range(panels):
        for lane in range(PANEL):
            row = source * PANEL + lane
            order[panel * PANEL + lane] = row if row < size else PADDING
        source = (source + stride) % panels


@driver
def golden_stride(count: int) -> int:
    """Steps of this size visit each of `count` places in a ring once, and spread evenly."""
    stride = int(count * 0.618) + 1
    while math.gcd(stride, count) != 1:
        stride += 1
    return stride


@driver
def scrambled_order(size: int) -> Array:
    """Panels in golden-ratio order, so that thresholds fall as fast on sorted rows as on any."""
    order = allocate((round_up(size, PANEL),), np.int32)
    _scramble(order, size, golden_stride(ceil_div(size, PANEL)))
    return order


@driver
def listed_order(rows: Array) -> Array:
    """Some rows in the order given, padded to whole panels."""
    order = np.full(round_up(rows.size, PANEL), PADDING, np.int32)
    order[: rows.size] = rows
    return order


@inline
def _name_rows(chunk: Chunk, train: Rows, lane: int, codes: Codes) -> None:
    """Padding repeats its panel's first row, which keeps the panel's box tight."""
    order = chunk.order
    for slot in range(GROUP):
        row = order[lane + slot]
        codes.rows[slot] = chunk.first + (order[lane & -PANEL] if row == PADDING else row)
        if rows_ahead(train) >= GROUP:
            prefetch_row(train, chunk.first + order[min(lane + slot + GROUP, order.size - 1)])


@inline
def _store_details(details: Details, lane: int, codes: Codes) -> None:
    for slot in range(GROUP):
        set_row_terms(details.form, rounded_detail(codes, slot), details.terms, lane + slot)
        for start in range(0, codes.details.shape[1], CACHE_LINE):
            line = load(codes.details, (slot, start), CACHE_LINE)
            store(details.codes, (lane + slot, start), line + PANEL_BIAS)


@inline
def _store_terms(chunk: Chunk, lane: int, codes: Codes) -> None:
    for slot in range(GROUP):
        set_row_terms(chunk.form, rounded_in(codes, slot), chunk.terms, lane + slot)
    if chunk.strategy.projects:
        _store_details(chunk.details, lane, codes)
        extend(chunk.extents[lane // RUN], codes, chunk.terms.margin[lane:], lane % RUN == 0)


@formula
def _lanes_per_item(width: int) -> int:
    return RUN * min(ceil_div(_VALUES_PER_ITEM, RUN * width), _MOST_RUNS_PER_ITEM)


@kernel
def _encode_panels(job: _Job, item: int, worker: int) -> int:
    chunk, encoding = job.chunk, job.chunk.encoding
    cursor = cursor_at(address_in(job.arenas[worker]))
    codes = refer(carve_codes(cursor, encoding, GROUP))
    space = refer(carve_workspace(cursor, encoding))
    step = _lanes_per_item(job.train.width)
    for lane in range(item * step, min((item + 1) * step, chunk.order.size), GROUP):
        _name_rows(chunk, job.train, lane, codes)
        lanes = address_in(chunk.panels[lane // PANEL]), lane % PANEL
        if not encode_lanes(encoding, job.train, codes, GROUP, space, lanes):
            return 1
        _store_terms(chunk, lane, codes)
    return 0


@driver
def _empty_terms(lanes: int) -> RowTerms:
    cells = allocate((3, lanes), np.float32)
    return RowTerms(cells[0], cells[1], cells[2])


@driver
def empty_chunk(strategy: Strategy, encoding: Encoding, first: int, order: Array) -> Chunk:
    """A chunk whose arrays are not yet filled."""
    form, projected = form_of(encoding, strategy.projects), order.size * strategy.projects
    panels = allocate_arenas(order.size // PANEL, panel_size(encoding.tile))
    codes = allocate_arenas(projected, detail_size(encoding))
    details = Details(form_of(encoding, False), _empty_terms(projected), codes)
    extents = allocate((ceil_div(projected, RUN), EXTENT_SIZE), np.float32)
    terms, boxes = _empty_terms(order.size), allocate((0, 0, 0, 0), np.float64)
    return Chunk(strategy, encoding, form, first, order, panels, terms, details, extents, boxes)


@driver
def encode_chunk(
    strategy: Strategy, encoding: Encoding, train: Rows, first: int, order: Array, most_workers: int
) -> Chunk:
    """Encode the rows first + order."""
    chunk, lanes = empty_chunk(strategy, encoding, first, order), order.size
    cycles = lanes * encoding_cycles(train.width)
    workers = min(threads_for(cycles), most_workers)
    job = _Job(chunk, train, allocate_arenas(workers, encoding_arena(encoding)))
    work = Work(ceil_div(lanes, _lanes_per_item(train.width)), workers, cycles, 0)
    if not run(_encode_panels, job, work, None):
        check_values(train, "X_train")
        raise InputError("X_train changed during the search")
    return chunk
