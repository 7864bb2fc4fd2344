"""Seeded data that is hard on fast arithmetic, in every type and layout that users have."""

import numpy as np
from hypothesis import strategies as st
from numba import njit

KINDS = {}


def kind(make):
    """Register a function `(rng, size, width) -> float64 rows`."""
    KINDS[make.__name__] = make
    return make


@kind
def gaussian(rng, size, width):
    return rng.normal(size=(size, width))


@kind
def ties(rng, size, width):
    return rng.integers(0, 3, (size, width)).astype(float)


@kind
def near_ties(rng, size, width):
    """Distances that differ by about one rounding of float32, or of float64."""
    noise = rng.choice([1e-7, 1e-15]) * gaussian(rng, size, width)
    return ties(rng, size, width) * 0.1 + noise


@kind
def duplicates(rng, size, width):
    rows = gaussian(rng, size, width)
    rows[rng.random(size) < 0.5] = rows[0]
    return rows


@kind
def all_equal(rng, size, width):
    return np.tile(gaussian(rng, 1, width), (size, 1))


@kind
def outliers(rng, size, width):
    rows = gaussian(rng, size, width)
    count = 1 + size // 50
    cells = rng.integers(size, size=count), rng.integers(width, size=count)
    rows[cells] *= 10 ** rng.uniform(1, rng.choice([4, 30, 300]), count)
    return rows


@kind
def shifted(rng, size, width):
    return gaussian(rng, size, width) + rng.choice([100, 65536, 1.7e9])


@kind
def far_clusters(rng, size, width):
    centres = gaussian(rng, 5, width) * rng.choice([1e2, 1e4, 1e8])
    return centres[rng.integers(5, size=size)] + gaussian(rng, size, width)


@kind
def uneven_columns(rng, size, width):
    return gaussian(rng, size, width) * rng.choice([1e-3, 1, 1e3], width)


@kind
def uneven_rows(rng, size, width):
    decades = rng.choice([3, 25, 300])
    return gaussian(rng, size, width) * 10 ** rng.uniform(-decades, decades, (size, 1))


@kind
def huge(rng, size, width):
    return rng.uniform(-1, 1, (size, width)) * rng.choice([1e19, 3e38, 1e154, 1e300, 1.7e308])


@kind
def tiny(rng, size, width):
    return gaussian(rng, size, width) * rng.choice([1e-22, 1e-43, 1e-161, 1e-300, 1e-322])


@kind
def zero_rows(rng, size, width):
    return gaussian(rng, size, width) * (rng.random((size, 1)) < rng.choice([0.3, 0.98]))


@kind
def sparse(rng, size, width):
    return rng.exponential(size=(size, width)) * (rng.random((size, width)) < 0.1)


@kind
def low_rank(rng, size, width):
    rank = rng.integers(1, 6)
    rows = gaussian(rng, size, rank) @ gaussian(rng, rank, width)
    return rows + rng.choice([0, 1e-6, 0.05]) * gaussian(rng, size, width)


@kind
def sorted_rows(rng, size, width):
    """A drift along a line, so that no early sample is typical of the later rows."""
    steps = np.linspace(0, 1, size)[:: rng.choice([1, -1]), None] ** 3
    return steps * 1000 * gaussian(rng, 1, width) + gaussian(rng, size, width)


@kind
def extreme_bytes(rng, size, width):
    """As 8-bit data, only the two ends of the range: the most that an integer sum must hold."""
    return rng.choice([-1.0, 1.0], (size, width))


def as_type(rows, dtype):
    """The nearest that `dtype` comes to the rows, stretched over its range if it holds integers."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        return np.clip(rows, -largest, largest).astype(dtype)
    if dtype.kind == "b":
        return rows > 0
    low, high = max(np.iinfo(dtype).min, -(2**52)), min(np.iinfo(dtype).max, 2**52)
    shares = rows / (abs(rows).max() or 1) / 2 + 0.5
    return np.rint(low + shares * (high - low)).astype(dtype)


def sample(kind, num_queries, num_train, width, dtype=np.float64, seed=0):
    """(X, X_train) of one kind. Every fifth query is also a training row."""
    rng = np.random.default_rng(seed)
    rows = as_type(KINDS[kind](rng, num_queries + num_train, width), dtype)
    chosen = rng.choice(len(rows), num_queries, replace=False)
    X, X_train = rows[chosen], np.delete(rows, chosen, axis=0)
    X[4::5] = X_train[rng.integers(num_train, size=num_queries // 5)]
    return X, X_train


def strided(rows):
    spread = np.full((2 * len(rows), 3 * rows.shape[1]), np.nan if rows.dtype.kind == "f" else 1)
    view = spread.astype(rows.dtype)[::2, 1::3]
    view[:] = rows
    return view


def unaligned(rows):
    return np.frombuffer(b"\0" + rows.tobytes(), rows.dtype, offset=1).reshape(rows.shape)


def read_only(rows):
    rows = rows.copy()
    rows.flags.writeable = False
    return rows


LAYOUTS = {
    "plain": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "strided": strided,
    "reversed": lambda rows: rows[::-1, ::-1].copy()[::-1, ::-1],
    "swapped": lambda rows: rows.astype(rows.dtype.newbyteorder()),
    "unaligned": unaligned,
    "read_only": read_only,
}
DTYPES = [
    np.dtype(code)
    for code in ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
]
WIDTHS = 1, 2, 3, 4, 7, 8, 15, 16, 17, 31, 33, 64, 100, 130, 257


@njit
def first_column_counts_double(x, y):
    """A user's metric. It is not symmetric, so swapped arguments would show."""
    return np.abs(x - y).max() + max(x[0] - y[0], 0.0)


seeds = st.integers(0, 2**32 - 1)


@st.composite
def problems(draw, kind, most_queries=40, most_train=1500):
    """(X, X_train) of one kind, in any shape, types and layouts."""
    # Sizes come from the seed, since Hypothesis's own integers lean towards the smallest.
    seed = draw(seeds)
    rng = np.random.default_rng(seed)
    sizes = [int(most ** (rng.random() ** 0.4)) for most in (most_queries, most_train)]
    dtype = rng.choice(["f8", "f4", "u1", "i1", "any"], p=[0.45, 0.3, 0.1, 0.05, 0.1])
    dtype = rng.choice(DTYPES) if dtype == "any" else dtype
    X, X_train = sample(kind, *sizes, rng.choice(WIDTHS), dtype, seed)
    if rng.random() < 0.15:
        X = as_type(X.astype(float), rng.choice(DTYPES))
    layouts = st.sampled_from(list(LAYOUTS))
    return LAYOUTS[draw(layouts)](X), LAYOUTS[draw(layouts)](X_train)
