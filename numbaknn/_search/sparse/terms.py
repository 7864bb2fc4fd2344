"""Look a query's keys up in an inverted index."""

import math
from typing import NamedTuple

import numpy as np

from numbaknn._rows.nonzeros import Nonzeros, read_nonzeros
from numbaknn._rows.numbering import number_of
from numbaknn._runtime.arenas import Cursor, carve
from numbaknn._runtime.jit import formula, kernel
from numbaknn._runtime.memory import Array, prefetch_span
from numbaknn._runtime.pointers import address_in
from numbaknn._search.problem import Problem
from numbaknn._search.sparse.inverted import POSTING, Inverted
from numbaknn._search.sparse.scores import (
    SLACK,
    ScoreScale,
    as_scored,
    encode,
    excess_of,
    is_bare_product,
    sum_error,
    takes_minima,
    unit_of_row,
)
from numbaknn._simd.contract import PRODUCT

_FIRST_BYTES = 512


class Terms(NamedTuple):
    """The keys that a query shares with some rows: the rare ones first, and the frequent last."""

    weights: Array  # What each key's codes are multiplied by, or for Manhattan limited to.
    places: Array  # The address of a list's next posting, or the key's place in a panel.
    earlier: Array  # For a list, its place before the last block of rows.
    ends: Array


class Matches(NamedTuple):
    """What `look_up` found."""

    scorer: ScoreScale
    rare: int  # The rare terms end here.
    frequent: int  # The frequent terms start here.
    postings: int
    frequent_norm: float  # Of the frequent terms' positive weights.


@formula
def carve_terms(cursor: Cursor, longest: int) -> Terms:
    shape = (2 * longest + 2,)  # A column has a key for each sign.
    places, earlier = carve(cursor, shape, np.int64), carve(cursor, shape, np.int64)
    return Terms(carve(cursor, shape, np.float32), places, earlier, carve(cursor, shape, np.int64))


@kernel
def look_up(
    problem: Problem, inverted: Inverted, query: int, keys: Nonzeros, terms: Terms
) -> Matches:
    """Fill `terms`. Weights are rounded so that each term is an upper bound. `keys` is scratch."""
    metric, lists, is_gap = problem.metric, inverted.lists, takes_minima(problem.metric)
    count = read_nonzeros(problem.queries, query, keys)
    count = as_scored(metric, keys, count, problem.train.width)
    unit = unit_of_row(keys.values[:count]) if metric.traits.operation == PRODUCT else inverted.unit
    coded, error = encode(metric, keys, count, unit), sum_error(count)
    excess = math.inf if metric.traits.fraction else excess_of(count)
    rare, frequent, postings, norm, opposed = 0, terms.places.size, 0, 0.0, 0
    for place in range(count):
        for is_opposite in range(1 if is_gap else 2):
            number = number_of(lists.numbering, keys.columns[place] ^ is_opposite)
            length, start = lists.lengths[number], lists.starts[number]
            weight = keys.values[place] * (error - 1 if is_opposite else error + 1)
            opposed += length * is_opposite
            if length and is_opposite and (coded.has_tiny or inverted.ranges.has_tiny):
                excess = math.inf  # A raised code would subtract too much.
            elif length >= lists.least_frequent:
                frequent -= 1
                terms.weights[frequent], terms.places[frequent] = weight, start
                norm += 0 if is_opposite else weight if is_gap else weight * weight
            elif length:
                terms.weights[rare] = weight
                terms.places[rare] = address_in(lists.postings) + POSTING * start
                terms.ends[rare] = terms.places[rare] + POSTING * length
                prefetch_span(terms.places[rare], min(POSTING * length, _FIRST_BYTES))
                rare, postings = rare + 1, postings + length
    norm = (norm if is_gap else math.sqrt(norm)) * (1 + SLACK)
    scorer = ScoreScale(
        coded.size, inverted.unit, unit, error, excess, is_bare_product(metric) and not opposed
    )
    return Matches(scorer, rare, frequent, postings, norm)
