"""Promise 1: the reference distance has the oracle's bits, and is close to the true value."""

import decimal
import platform
import sys
from decimal import Decimal

import naive
import numpy as np
import pytest
from engine.checks import SCREENED_METRICS, assert_same, threads
from engine.samples import KINDS, WIDTHS, sample
from llvmlite import ir
from numba import njit
from numba.core import cgutils, types
from numba.extending import intrinsic

import numbaknn as nk
from numbaknn._simd.ir import call

EPSILON, TINY, LARGEST = Decimal(2**-53), Decimal(2**-1074), Decimal(sys.float_info.max)


def norm(x):
    return sum(value * value for value in x).sqrt()


def exact_cosine(x, y):
    if not (any(x) and any(y)):
        return Decimal(any(x) or any(y))
    x_norm, y_norm = norm(x), norm(y)
    return sum((a / x_norm - b / y_norm) ** 2 for a, b in zip(x, y, strict=True)) / 2


def exact_distance(x, y, metric, p):
    """The true distance to 60 digits, and the size against which its rounding is measured."""
    gaps = [abs(a - b) for a, b in zip(x, y, strict=True)]
    if metric == "inner_product":
        products = [a * b for a, b in zip(x, y, strict=True)]
        return -sum(products), sum(map(abs, products))
    if metric == "correlation":
        x, y = (
            [value - sum(row) / len(row) if len(set(row)) > 1 else 0 for value in row]
            for row in (x, y)
        )
    if metric in (
        "cosine",
        "correlation",
    ):  # The unit vectors are rounded before they are subtracted.
        value = exact_cosine(x, y)
        return value, value + value.sqrt() + 20 * EPSILON
    if metric == "minkowski":  # 1 / p is rounded, and a root magnifies that by the logarithm.
        value = sum(gap ** Decimal(p) for gap in gaps) ** (1 / Decimal(p))
        return value, value * (1 + abs(value.ln()) / 10 if value else 1)
    length = norm(gaps)
    lengths = {"euclidean": length, "sqeuclidean": length**2, "manhattan": sum(gaps)}
    value = lengths.get(metric, max(gaps))
    return value, value


def pairs(kind, widths):
    for seed, width in enumerate(widths):
        yield from zip(*sample(kind, 2, 2, width, seed=seed), strict=True)


@pytest.mark.parametrize(
    ("metric", "p"),
    [(name, 2) for name in SCREENED_METRICS] + [("minkowski", p) for p in (0.5, 1.5, 3, 40)],
)
def test_reference_is_within_a_few_roundings_of_exact_arithmetic(metric, p):
    for kind in KINDS:
        for x, y in pairs(kind, (1, 2, 3, 5, 17, 40)):
            found = Decimal(nk.distance(x, y, metric, p=p))
            with decimal.localcontext(prec=60):
                value, size = exact_distance([*map(Decimal, x)], [*map(Decimal, y)], metric, p)
                if abs(value) > LARGEST:
                    assert found == value * Decimal("inf"), kind
                else:
                    assert abs(found - value) <= 20 * EPSILON * size + len(x) * TINY, kind


@pytest.mark.parametrize("metric", SCREENED_METRICS)
def test_reference_has_the_oracles_bits(metric):
    for kind in KINDS:
        for x, y in pairs(kind, WIDTHS):
            found = np.float64(nk.distance(x, y, metric))
            assert_same(found, naive.distances(x, [y], metric)[0, 0], kind)


@pytest.mark.parametrize(
    ("p", "metric"), [(1, "manhattan"), (2, "euclidean"), (np.inf, "chebyshev")]
)
def test_minkowski_is_the_named_metric_at_its_p(p, metric):
    X, X_train = sample("gaussian", 5, 200, 20)
    assert_same(nk.knn(X, X_train, 9, "minkowski", p=p), naive.knn(X, X_train, 9, metric))


def test_under_cosine_a_zero_row_is_at_1_from_others_and_at_0_from_a_zero_row(strategy):
    X, X_train = sample("gaussian", 20, 900, 24)
    X, X_train = abs(X), -abs(X_train)  # Every other pair is further than 1 apart.
    X[3] = X_train[[700, 5]] = 0
    distances, indices = nk.knn(X, X_train, 3, "cosine")
    assert indices[3].tolist() == [5, 700, 0]
    assert distances[3].tolist() == [0, 0, 1]
    assert indices[0, :2].tolist() == [5, 700]
    assert distances[0, :2].tolist() == [1, 1]
    matrix = nk.compute_distances(X, X_train, "cosine")
    assert matrix[3, [5, 700, 0]].tolist() == [0, 0, 1]
    assert matrix[0, 5] == 1


@intrinsic
def set_control_word(_, word):
    def build(context, builder, signature, values):
        cell = builder.bitcast(cgutils.alloca_once_value(builder, values[0]), cgutils.voidptr_t)
        call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), cell)

    return types.none(types.int32), build


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="sets an x86 register")
def test_every_float16_keeps_its_value_where_subnormals_read_as_zero():
    """A library built with -ffast-math sets that mode for the whole process when it loads."""
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)][:, None]
    expected, set_mode = -values.astype(np.float64), njit(lambda word: set_control_word(word))
    default, denormals_are_zero = 0x1F80, 0x40
    with threads(1):
        set_mode(default | denormals_are_zero)
        try:
            found = nk.compute_distances(values, [[1.0]], "inner_product")
        finally:
            set_mode(default)
    assert (found == expected).all()
