"""The job of screening a chunk, and the state of one worker's block of queries."""

from typing import NamedTuple

import numpy as np

from numbaknn._encoding.codes import (
    Codes,
    Encoding,
    Workspace,
    carve_codes,
    carve_workspace,
    projects,
)
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.grid import Grid
from numbaknn._runtime.jit import formula, inline
from numbaknn._runtime.memory import Array, round_up
from numbaknn._runtime.records import dereference
from numbaknn._search.collect.sorting import Pairs, Sorter, carve_pairs, carve_sorter
from numbaknn._search.problem import Problem
from numbaknn._search.screen.bounds import (
    Form,
    QueryTerms,
    RowTerms,
    carve_query_terms,
)
from numbaknn._search.screen.candidates import (
    Candidates,
    carve_candidates,
    list_length,
)
from numbaknn._search.screen.chunk import Chunk
from numbaknn._simd.targets import PANEL
from numbaknn._simd.tile import STRIP
from numbaknn._simd.widen import LANES

SCREENED, RECHECKED = range(2)  # What is counted for `search_report`.
SHELLS = 5  # See `screen/shells`.


class Limits(NamedTuple):
    """What one query may use on one item."""

    capacity: int  # Candidates that wait.
    patience: int  # Checks that it may waste before it gives up.
    visits: int  # Panels of a tree that it may visit before it gives up.


class Screen(NamedTuple):
    """The job of screening one chunk."""

    problem: Problem
    chunk: Chunk
    eligible: Array  # For each panel, one bit for each lane that may be returned.
    node_labels: Array  # For a tree, if some of its nodes can be skipped.
    pending: Array  # The queries to serve.
    has_left: Array  # Which of them have given up on this screen.
    limits: Limits
    grid: Grid
    locks: Array
    pair_counts: Array  # SCREENED and RECHECKED, for the whole job.
    arenas: Array


class QueryBlock(NamedTuple):
    """The state of some queries, each in a slot, and from `pair_counts` on a worker's scratch."""

    codes: Codes
    terms: QueryTerms
    detail_terms: QueryTerms  # Empty unless the queries are projected.
    lists: Candidates
    live: Array  # All bits set while a query stays, and none once it has left.
    due: Array  # The count of candidates at which to tighten next.
    patience: Array
    pair_counts: Array
    slots: Array  # The queries to run against the next panel.
    shells: Array  # For projected queries, the bounds of each shell, as squared gaps to boxes.
    sums: Array
    hits: Array  # For each query of a strip, the lanes that passed.
    reverse_hits: Array  # In a graph, the lanes for which the query passed.
    picked: Array
    found: Pairs
    sorter: Sorter
    point: Array
    space: Workspace


class Level(NamedTuple):
    """What the bounds need of one set of codes: the panels', or the details."""

    form: Form
    rows: RowTerms
    queries: QueryTerms


@inline
def panel_level(job: Screen, block: QueryBlock) -> Level:
    """A copy, since Numba would load a reference's fields again after every store."""
    chunk = job.chunk
    return Level(dereference(chunk.form), dereference(chunk.terms), dereference(block.terms))


@inline
def finest_level(job: Screen, block: QueryBlock) -> Level:
    """The level whose bounds the candidates get."""
    chunk, projected = job.chunk, job.chunk.strategy.projects
    rows = chunk.details.terms if projected else chunk.terms
    queries = block.detail_terms if projected else block.terms
    return Level(dereference(chunk.details.form), dereference(rows), dereference(queries))


@formula
def capacity_for(k: int, width: int) -> int:
    """The wider the rows, the more of them lie within a bound's error of the k-th."""
    return 6 * k + 128 + 3 * min(width, 512)


@formula
def carve_block(cursor: Cursor, encoding: Encoding, queries: int, capacity: int) -> QueryBlock:
    return carve_shared_block(cursor, cursor, encoding, queries, queries, capacity)


@formula
def carve_shared_block(
    shared: Cursor, cursor: Cursor, encoding: Encoding, queries: int, at_once: int, capacity: int
) -> QueryBlock:
    """The queries' state comes from `shared`, and scratch for `at_once` of them from `cursor`."""
    strip = min(at_once, STRIP)
    return QueryBlock(
        carve_codes(shared, encoding, queries),
        carve_query_terms(shared, queries),
        carve_query_terms(shared, queries * projects(encoding)),
        carve_candidates(shared, queries, capacity),
        carve(shared, (queries,), np.int64),
        carve(shared, (queries,), np.int64),
        carve(shared, (queries,), np.float64),
        carve(cursor, (2,), np.int64),
        carve(cursor, (at_once + LANES,), np.int32),
        carve(cursor, (SHELLS + 1, round_up(at_once, LANES) * projects(encoding)), np.float32),
        carve(cursor, (strip, PANEL), np.float64),
        carve(cursor, (strip,), np.int64),
        carve(cursor, (strip,), np.int64),
        carve(cursor, (list_length(capacity),), np.int32),
        carve_pairs(cursor, list_length(capacity)),
        carve_sorter(cursor, list_length(capacity)),
        carve(cursor, (encoding.centre.size,), np.float64),
        carve_workspace(cursor, encoding),
    )
