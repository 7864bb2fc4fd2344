"""The yes-or-no metrics, and the searches of bit planes and by popcount."""

import functools
import itertools
import pickle
import tracemalloc
from unittest import mock

import naive
import numba
import numpy as np
import pytest
from engine.checks import assert_same, threads
from llvmlite import binding, ir
from scipy.spatial.distance import cdist

import numbaknn as nk
from numbaknn._matrix import fill
from numbaknn._metrics.table import TABLE
from numbaknn._search.bits import route
from numbaknn._search.strategies import restricted_to
from numbaknn._simd.bitwise import LINE, emit_popcounts

METRICS = tuple(row.name for row in TABLE if row.traits.fraction)
every_metric = pytest.mark.parametrize("metric", METRICS)
both_strategies = pytest.mark.parametrize("strategy", ["planes", "popcount"])


def random_bits(size, width, share=0.5, seed=0):
    return np.random.default_rng(seed).random((size, width)) < share


def varied_bits(size, width, seed):
    """Rows from empty to full, in clusters, with copies."""
    rng = np.random.default_rng(seed)
    centres = rng.random((12, width)) < rng.choice([0, 0.03, 0.2, 0.5, 0.9, 1], (12, 1))
    flips = rng.random((size, width)) < rng.choice([0, 0.01, 0.1, 0.5], (size, 1))
    return centres[rng.integers(12, size=size)] ^ flips


def packed(rows):
    """With every stray bit set."""
    stray = np.ones((len(rows), -rows.shape[1] % 8), bool)
    return nk.PackedBits(np.packbits(np.hstack([rows, stray]), axis=1), rows.shape[1])


def by(strategy, search, *arguments, **options):
    with restricted_to(strategy), nk.search_report() as report:
        found = search(*arguments, **options)
    assert set(report.served) == {strategy}
    return tuple(found)


@every_metric
def test_every_pair_of_short_rows_has_scipys_value_or_0_for_its_nan(metric):
    rows = np.array(list(itertools.product([False, True], repeat=5)))
    expected = np.nan_to_num(cdist(rows, rows, metric))
    assert_same(nk.compute_distances(rows, rows, metric), expected)
    assert_same(np.array([[nk.distance(x, y, metric) for y in rows] for x in rows]), expected)


@every_metric
@both_strategies
def test_searches_give_the_oracles_bits(metric, strategy):
    rng = np.random.default_rng(METRICS.index(metric))
    for width, size in (1, 600), (13, 1537), (64, 512), (75, 2100), (257, 1100), (1030, 530):
        rows = varied_bits(size + 20, width, rng.integers(1000))
        X, X_train, k = rows[:20], rows[20:], int(rng.choice([1, 3, 10, 300]))
        matrix = naive.distances(X, X_train, metric)
        expected = naive.first(matrix, naive.ranked(matrix), k)
        assert_same(by(strategy, nk.knn, packed(X), packed(X_train), k, metric), expected)
        radius = np.median(expected[0])
        found = by(strategy, nk.radius_neighbors, X, packed(X_train), radius, metric)
        assert_same(found, naive.radius_neighbors(X, X_train, radius, metric))
        assert_same(nk.compute_distances(packed(X), X_train, metric), matrix)


@every_metric
def test_tiles_of_one_count_lose_no_row_at_the_cutoff(metric):
    """There the least number of shared yeses is exact, and many rows tie."""
    rows = random_bits(20_012, 18)
    X, index = rows[:12], nk.Index(packed(rows[12:]), metric)
    expected = naive.knn(X, rows[12:], 40, metric)
    assert_same(by("planes", index.knn, X, 40), expected)
    radius = expected[0][0, -1]
    found = by("planes", index.radius_neighbors, X, radius)
    assert_same(found, naive.radius_neighbors(X, rows[12:], radius, metric))


@both_strategies
@pytest.mark.parametrize("memory", [None, 400_000])
@pytest.mark.parametrize("count", [1, 2])
def test_filters_graphs_chunks_and_threads(strategy, memory, count):
    rows, rng = varied_bits(9000, 130, 5), np.random.default_rng(1)
    groups, mask = np.arange(9000) // 4000, rng.random(9000) < 0.05
    X, filters = rows[::1500], {"mask": mask, "groups": groups[::1500], "train_groups": groups}
    few = rows[:700]
    with threads(count):
        found = by(strategy, nk.knn, X, rows, 7, "jaccard", memory=memory, **filters)
        assert_same(found, naive.knn(X, rows, 7, "jaccard", **filters))
        found = by(strategy, nk.radius_neighbors, X, rows, 0.5, "hamming", memory=memory, **filters)
        assert_same(found, naive.radius_neighbors(X, rows, 0.5, "hamming", **filters))
        found = by(strategy, nk.knn_graph, packed(few), 4, "hamming", memory=memory)
        assert_same(found, naive.knn_graph(few, 4, "hamming"))


@both_strategies
def test_pairs_and_groups_within_one_set(strategy):
    rows, mask = random_bits(6000, 12), np.arange(6000) % 7 > 0
    _, indices, indptr = naive.radius_neighbors(rows, rows, 0, "hamming", mask=mask)
    queries = np.repeat(np.arange(6000), np.diff(indptr))
    kept = mask[queries] & (queries < indices)
    found = by(strategy, nk.radius_pairs, packed(rows), 0, "hamming", mask=mask)
    assert_same(found[:2], (queries[kept], indices[kept]))
    with restricted_to():
        expected = nk.duplicate_groups(rows[:900], 0.1, "hamming")
    with restricted_to(strategy):
        assert_same(nk.duplicate_groups(packed(rows[:900]), 0.1, "hamming"), expected)


@both_strategies
def test_threads_that_share_a_query_agree(strategy):
    rows = random_bits(300_000, 20)
    expected = naive.knn(rows[:3], rows, 50, "hamming")
    assert_same(by(strategy, nk.knn, rows[:3], packed(rows), 50, "hamming"), expected)


@both_strategies
@pytest.mark.parametrize("width", [5, 64, 100])
def test_any_type_and_layout_reads_as_the_same_bits(strategy, width):
    X, X_train = random_bits(9, width), random_bits(70, width, seed=1)
    expected = naive.knn(X, X_train, 5, "hamming")
    codes = np.packbits(X_train, axis=1)
    forms = [X_train.astype(dtype) for dtype in ("u1", "i1", ">i4", "f2", "f8")]
    forms += [np.asfortranarray(X_train), nk.PackedBits(np.asfortranarray(codes), width)]
    for form in forms:
        assert_same(by(strategy, nk.knn, packed(X), form, 5, "hamming"), expected)
    for values in X_train * np.int8(-128), X_train * 0.25:
        found = by(strategy, nk.knn, X, values, 5, "dice")
        assert_same(found, naive.knn(X, X_train, 5, "dice"))


def test_hamming_compares_values_that_are_not_bits():
    bits, categories = random_bits(600, 70).astype(np.uint8), random_bits(600, 70, seed=1) * 1
    categories[-1, -1] = 2
    for X, X_train in (categories[-3:], bits), (bits[:3], categories):
        expected = naive.knn(X, X_train, 600, "hamming")
        assert_same(tuple(nk.knn(X, X_train, 600, "hamming")), expected)
        assert_same(tuple(nk.Index(X_train, "hamming").knn(X, 600)), expected)
        assert_same(nk.compute_distances(X, X_train, "hamming"), cdist(X, X_train, "hamming"))


@both_strategies
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_a_bad_value_is_named(strategy, metric):
    rows = random_bits(900, 70) * 1.0
    rows[800, 3] = np.nan
    with restricted_to(strategy), pytest.raises(nk.NonFiniteError, match="row 800, column 3"):
        nk.knn(rows[:2], rows, 1, metric)
    with pytest.raises(nk.NonFiniteError, match="row 800, column 3"):
        nk.compute_distances(rows[:2], rows, metric)


def work_of(search, *arguments, **options):
    with nk.search_report() as report:
        search(*arguments, **options)
    return report


def test_a_batch_takes_planes_and_measures_few_rows_and_one_query_takes_popcount():
    rows = packed(random_bits(30_000, 256))
    report = work_of(nk.knn, rows[:200], rows, 10, "hamming")
    assert report.served == {"planes": 200}
    assert report.rechecked < 200 * 200
    assert work_of(nk.knn, rows[:1], rows, 10, "hamming").served == {"popcount": 1}
    assert work_of(nk.Index(rows, "hamming").knn, rows[:2], 10).served == {"planes": 2}


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_one_query_takes_the_planes_of_an_index_that_has_changed(metric):
    rows = varied_bits(120_000, 70, 6)
    index, present = nk.Index(packed(rows[:100_000]), metric), np.arange(120_000) % 5 > 0
    index.add(packed(rows[100_000:]))
    index.remove(np.flatnonzero(~present))
    out = np.empty(30), np.empty(30, np.int64)
    for row in rows[0], rows[1], ~rows[2]:
        expected = tuple(part[0] for part in naive.knn(row, rows, 30, metric, mask=present))
        for x in row, packed(row[None])[0], row * 1.0:
            with mock.patch.object(route, "_search_planes", None), nk.search_report() as report:
                assert_same(tuple(index.knn(x, 30)), expected)
            assert set(report.served) == {"planes"}
            index.knn_into(x, *out, index.scratch(30))
            assert_same(out, expected)
        within = naive.radius_neighbors(row, rows, expected[0][9], metric, mask=present)
        assert_same(tuple(index.radius_neighbors(packed(row[None]), expected[0][9])), within)
    expected = naive.knn(rows[0] * 2.0, rows, 30, metric, mask=present)
    assert_same(tuple(index.knn(rows[:1] * 2.0, 30)), expected)
    with pytest.raises(nk.InputError, match="widths"):
        index.knn(packed(rows[:1, :69]), 1)


def test_copies_are_not_measured_again_and_again():
    rows = packed(np.repeat(random_bits(2, 128), 50_000, axis=0))
    report = work_of(nk.knn, rows[49_950:50_050], rows, 10, "jaccard")
    assert report.rechecked < 100 * 2000


def test_counts_rule_out_whole_tiles():
    rows = packed(random_bits(20_000, 256, np.random.default_rng(0).random((20_000, 1)) / 2))
    report = work_of(nk.Index(rows, "jaccard").radius_neighbors, rows[:100], 0.1)
    assert 0 < report.screened < 100 * 20_000 / 4


def test_a_budget_too_small_for_planes_or_panels_still_gives_the_answer():
    rows = random_bits(300, 200)
    for memory in 100_000, 20_000:
        found = nk.knn(rows[:40], rows, 3, "yule", memory=memory)
        assert_same(tuple(found), naive.knn(rows[:40], rows, 3, "yule"))


USES = {
    "classify": lambda rows, y, metric: nk.classify(rows[:20], rows, y, 3, metric),
    "cross_validate_k": lambda rows, y, metric: nk.cross_validate_k(rows, y, [1, 3], metric=metric),
    "condensed": lambda rows, y, metric: nk.condensed_distances(rows, metric),
    "square": lambda rows, y, metric: nk.compute_distances(rows, metric=metric),
    "paired": lambda rows, y, metric: nk.paired_distances(rows[:-1], rows[1:], metric),
    "blocks": lambda rows, y, metric: tuple(
        block for _, block in nk.distance_blocks(rows, metric=metric, memory="1MB")
    ),
    "counts": lambda rows, y, metric: nk.radius_counts(rows, rows, y / 4, metric),
    "one row": lambda rows, y, metric: tuple(nk.knn(rows[7], rows, 3, metric)),
    "pair": lambda rows, y, metric: np.array(nk.distance(rows[7], rows[8], metric)),
    "pickle": lambda rows, y, metric: tuple(
        pickle.loads(pickle.dumps(nk.Index(rows, metric))).knn(rows[:9], 3)
    ),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_packed_bits_work_wherever_bools_do(use):
    rows, labels = varied_bits(333, 77, 2), np.arange(333) % 3
    with restricted_to():
        expected = use(rows, labels, "jaccard")
    assert_same(use(packed(rows), labels, "jaccard"), expected)


def test_matrices_take_the_popcount_and_mirror_it():
    rows = varied_bits(700, 77, 4)
    with mock.patch.object(fill, "fill_directly", None):
        square, condensed = (
            nk.compute_distances(rows, None, "dice"),
            nk.condensed_distances(rows, "dice"),
        )
    assert_same(square, naive.distances(rows, rows, "dice"))
    assert_same(condensed, square[np.triu_indices(700, 1)])


def test_a_search_stays_within_its_budget():
    rows = packed(random_bits(100_000, 256))
    search = functools.partial(nk.knn, rows[:600], rows, 1, "hamming", memory="1MB")
    assert work_of(search).served == {"planes": 600}
    tracemalloc.start()
    try:
        search()
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


def test_packed_bits_inside_njit():
    @numba.njit
    def search(codes, width):
        rows = nk.PackedBits(codes, width)
        batch, one = nk.knn(rows[:300], rows, 3, "dice"), nk.knn(rows[5], rows, 3, "dice")
        return batch, one, nk.compute_distances(rows[:9], rows, "yule")

    rows = varied_bits(3000, 77, 3)
    batch, one, matrix = search(packed(rows).codes, 77)
    assert_same(tuple(batch), naive.knn(rows[:300], rows, 3, "dice"))
    assert_same(tuple(one), (batch.distances[5], batch.indices[5]))
    assert_same(matrix, naive.distances(rows[:9], rows, "yule"))


@pytest.mark.parametrize(
    ("architecture", "features", "instruction"),
    [("x86_64", "+avx512f,+avx512vpopcntdq", "vpopcntq"), ("aarch64", "+neon", "cnt")],
)
def test_the_popcount_is_the_cpus_own_where_it_has_one(architecture, features, instruction):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    module, line = ir.Module(), ir.VectorType(ir.IntType(64), LINE)
    function = ir.Function(module, ir.FunctionType(line, [line]), "count")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(emit_popcounts(builder, *function.args))
    target = binding.Target.from_triple(f"{architecture}-unknown-linux-gnu")
    machine = target.create_target_machine("generic", features)
    assert instruction in machine.emit_assembly(binding.parse_assembly(str(module))).split()
