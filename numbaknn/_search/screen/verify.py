"""How a query's candidates are narrowed down and given the reference distance.

Candidates wait for as long as there is room, since a later row often rules them out for free.
Then they are checked, the likeliest first.
"""

import math

from numbaknn._encoding.encode import encode
from numbaknn._encoding.projection import rounded_detail
from numbaknn._encoding.rounding import rounded_in
from numbaknn._metrics.metric import read_point, reference_distance, to_length
from numbaknn._rows.rows import prefetch_row, rows_ahead
from numbaknn._runtime.grid import lock_for
from numbaknn._runtime.jit import inline, kernel
from numbaknn._runtime.pointers import address_in, atomic_add
from numbaknn._search.collect.collector import cutoff, keeps_nearest, offer, prefetch_list
from numbaknn._search.collect.sorting import slice_pairs
from numbaknn._search.screen.bounds import key_for, lower_threshold, set_query_terms
from numbaknn._search.screen.candidates import pick, prune, upper_bound_on
from numbaknn._search.screen.state import RECHECKED, SCREENED, QueryBlock, Screen
from numbaknn._simd.targets import PANEL, QUERY_RANGE

# Any screen would check a row within the cutoff, such as a tie. Only a scan does that faster.
_TIE_WASTE = 0.25


@inline
def _has_upper(job: Screen) -> bool:
    """Whether candidates get upper bounds. Details have the form of whole rows on any screen."""
    return job.chunk.details.form.has_upper


@inline
def _lower_to(job: Screen, block: QueryBlock, slot: int, key: float) -> None:
    lower_threshold(job.chunk.form, block.terms, slot, key)
    if job.chunk.strategy.projects:
        lower_threshold(job.chunk.details.form, block.detail_terms, slot, key)


@inline
def _follow_collector(job: Screen, block: QueryBlock, slot: int) -> None:
    chunk, distance = job.chunk, cutoff(job.problem.collector, block.codes.rows[slot])
    length = to_length(job.problem.metric, distance, chunk.encoding.scaling.unit)
    _lower_to(job, block, slot, key_for(chunk.form, length))


@kernel
def open_slots(job: Screen, block: QueryBlock, slots: range, offset: int) -> None:
    """Encode some queries. Slot i takes the one at place i + offset of the pending list."""
    codes = block.codes
    for slot in slots:
        codes.rows[slot] = query = job.pending[slot + offset]
        prefetch_row(job.problem.queries, query)
        prefetch_list(job.problem.collector, query)
    encode(job.chunk.encoding, job.problem.queries, codes, slots, QUERY_RANGE, block.space)
    for slot in slots:
        set_query_terms(job.chunk.form, rounded_in(codes, slot), block.terms, slot)
        if job.chunk.strategy.projects:
            detail = rounded_detail(codes, slot)
            set_query_terms(job.chunk.details.form, detail, block.detail_terms, slot)
        _follow_collector(job, block, slot)
        block.live[slot], block.lists.counts[slot] = -1, 0
        if job.has_left[slot + offset] or not codes.error[slot] < math.inf:
            leave(block, slot)
        block.due[slot], block.patience[slot] = _next_due(job, 0), job.limits.patience


@inline
def open_block(job: Screen, block: QueryBlock, places: range) -> None:
    """Fill a worker's own block with the queries at some places of the pending list."""
    block.pair_counts[SCREENED] = block.pair_counts[RECHECKED] = 0
    for slot in range(len(places)):
        block.slots[slot] = slot
    open_slots(job, block, range(len(places)), places.start)


@inline
def _next_due(job: Screen, count: int) -> int:
    if not keeps_nearest(job.problem.collector):
        return job.limits.capacity
    k = job.problem.collector.k
    if not _has_upper(job):  # A threshold then takes reference distances.
        step = max(4 * k, 2 * count, 256)
    elif job.chunk.strategy.projects:  # A stale threshold costs many second looks.
        step = 2 + k // 4
    else:
        step = max(k, count // 2, 16)
    return min(count + step, job.limits.capacity)


@inline
def _measure_picked(job: Screen, block: QueryBlock, query: int, count: int) -> int:
    """Give picked rows the reference distance. Put those within the cutoff in `found`."""
    problem, picked, first, found = job.problem, block.picked, job.chunk.first, block.found
    metric, train, point, other = problem.metric, problem.train, block.point, block.space.point
    ahead, farthest, near = rows_ahead(train), cutoff(problem.collector, query), 0
    for place in range(min(ahead, count)):
        prefetch_row(train, first + picked[place])
    read_point(metric, problem.queries, query, point)
    for place in range(count):
        if place + ahead < count:
            prefetch_row(train, first + picked[place + ahead])
        read_point(metric, train, first + picked[place], other)
        distance = reference_distance(metric, point, other, train.width)
        found.distances[near], found.indices[near] = distance, first + picked[place]
        near += distance <= farthest
    return near


@kernel
def check_likeliest(job: Screen, block: QueryBlock, slot: int, wanted: int) -> float:
    """Check about `wanted` candidates, rule out what they allow, and return the share wasted."""
    query, cut = block.codes.rows[slot], math.inf
    if block.lists.counts[slot] > wanted + wanted // 4 + 2:
        cut = upper_bound_on(block.lists, slot, wanted)
    count = pick(block.lists, slot, cut, block.picked)
    near = _measure_picked(job, block, query, count)
    found, lock = slice_pairs(block.found, 0, near), lock_for(job.grid, job.locks, query)
    kept = offer(job.problem.collector, query, found, block.sorter, lock)
    block.pair_counts[RECHECKED] += count
    tie_waste = _TIE_WASTE if job.chunk.strategy.code_bits else 1.0
    waste = count - near + tie_waste * (near - kept)
    block.patience[slot] -= waste
    _follow_collector(job, block, slot)
    if cut < math.inf:
        prune(block.lists, slot, cut, block.terms.threshold[slot])
    else:
        block.lists.counts[slot] = 0
    return waste / max(count, 1)


@kernel
def verify_candidates(job: Screen, block: QueryBlock, slot: int, may_wait: int) -> None:
    """Check or rule out candidates until at most `may_wait` do, or leave if too many remain."""
    collector = job.problem.collector
    wanted = collector.k if keeps_nearest(collector) else job.limits.capacity + PANEL
    while block.lists.counts[slot] > may_wait:
        wasted_share, left = check_likeliest(job, block, slot, wanted), block.lists.counts[slot]
        if left > max(may_wait, wanted) and left * wasted_share > block.patience[slot]:
            leave(block, slot)
        wanted = 2 * wanted + 2


@kernel
def tighten(job: Screen, block: QueryBlock, slot: int) -> None:
    """Lower the threshold by the candidates so far, and make room for more."""
    k, lists = job.problem.collector.k, block.lists
    collector, query = job.problem.collector, block.codes.rows[slot]
    # An upper bound's error would let a projection pass half as many rows again.
    stays_exact = job.chunk.strategy.projects and cutoff(collector, query) < math.inf
    if keeps_nearest(collector) and _has_upper(job) and not stays_exact:
        _lower_to(job, block, slot, upper_bound_on(lists, slot, k))
        prune(lists, slot, -math.inf, block.terms.threshold[slot])
    elif keeps_nearest(collector):
        check_likeliest(job, block, slot, k)
    if 4 * lists.counts[slot] > 3 * job.limits.capacity:
        verify_candidates(job, block, slot, job.limits.capacity // 2)
    block.due[slot] = _next_due(job, lists.counts[slot])
    if block.patience[slot] < 0:
        leave(block, slot)


@inline
def leave(block: QueryBlock, slot: int) -> None:
    """Give up on this screen for one query."""
    block.live[slot] = block.lists.counts[slot] = 0
    block.terms.limit[slot], block.terms.reach[slot] = -math.inf, 0  # So that few rows pass.
    block.terms.threshold[slot] = 0


@inline
def anyone_stays(block: QueryBlock, slots: range) -> bool:
    live = 0
    for slot in slots:
        live |= block.live[slot]
    return live != 0


@kernel
def close_slots(job: Screen, block: QueryBlock, slots: range, offset: int) -> None:
    """Verify all the candidates that still wait, and report who has left and the work done."""
    for slot in slots:
        verify_candidates(job, block, slot, 0)
        if not block.live[slot]:
            job.has_left[slot + offset] = True
    for counter in SCREENED, RECHECKED:
        atomic_add(address_in(job.pair_counts) + 8 * counter, block.pair_counts[counter])
