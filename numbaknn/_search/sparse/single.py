"""One query on an index's sparse segments, on this thread and with no allocation."""

from numbaknn._metrics.metric import KernelMetric
from numbaknn._rows.nonzeros import NonzeroLimits, extent_of
from numbaknn._rows.rows import Rows
from numbaknn._runtime.jit import driver, entry_kernel, formula, inline
from numbaknn._runtime.memory import CACHE_LINE, Array, round_up
from numbaknn._runtime.pointers import address_in, refer
from numbaknn._search.collect.collector import Collector, collect_into
from numbaknn._search.collect.filters import NO_LABELS, UNFILTERED, Filters, RowLabels
from numbaknn._search.collect.sorting import Pairs
from numbaknn._search.problem import Problem
from numbaknn._search.segments import Segment, Segments, renumber
from numbaknn._search.sparse import merge, walk

_LONGEST_EXPECTED = 2048  # The nonzeros of a query or a later row, unless the index has longer.


@formula
def _extent_in(segment: Segment) -> NonzeroLimits:
    inverted = segment.prepared.inverted
    return inverted.extent if inverted.size else extent_of(segment.train)


@driver
def sparse_scratch_size(segments: Segments, k: int) -> int:
    longest = deepest = min(_LONGEST_EXPECTED, segments[0].train.width)
    for place in range(len(segments)):
        extent = _extent_in(segments[place])
        longest, deepest = max(longest, extent.longest), max(deepest, extent.deepest)
    extent = NonzeroLimits(0, longest, deepest)
    return walk.walk_arena(extent, extent, walk.MOST_BLOCK, k) + CACHE_LINE


@inline
def _serve_segment(problem: Problem, segment: Segment, arena: int, size: int) -> bool:
    query, train, k = extent_of(problem.queries), _extent_in(segment), problem.collector.k
    inverted = segment.prepared.inverted
    if size < walk.walk_arena(query, train, inverted.size, k):  # A merge needs less.
        return False
    if inverted.size:
        scratch = walk.open_scratch(arena, refer(query), refer(inverted), k)
        walk.walk_index(refer(problem), refer(inverted), 0, refer(scratch))
    else:
        space = refer(merge.open_scratch(arena, refer(query), refer(train), k))
        merge.merge_rows(refer(problem), 0, range(problem.train.size), space, 0)
    return True


@entry_kernel
def search_one_sparse(
    segments: Segments, metric: KernelMetric, query: Rows, out: Pairs, scratch: Array
) -> bool:
    """Fill `out` with the rows nearest to a checked query. False if `scratch` is too small."""
    shared, arena = collect_into(out, out[0].size), round_up(address_in(scratch), CACHE_LINE)
    for place in range(len(segments)):
        segment = segments[place]
        present = (
            RowLabels(address_in(segment.present), 1, 1) if segment.present.size else NO_LABELS
        )
        collector = Collector(
            *shared[:3], segment.first_row, shared.kept, shared.reach, shared.tally
        )
        problem = Problem(
            metric, query, segment.train, Filters(present, *UNFILTERED[1:]), collector
        )
        if not _serve_segment(problem, segment, arena, scratch.size - CACHE_LINE):
            return False
    renumber(segments, out.indices)
    return True
