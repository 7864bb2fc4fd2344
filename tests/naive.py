"""The oracle: every distance computed and sorted in plain NumPy, sharing no code with numbaknn.

It follows the documented order of additions, so it gives the very bits that a search must return
(Minkowski, Jensen-Shannon and metrics with parameters aside). `engine/test_reference.py` checks
those bits against exact arithmetic.
"""

import numpy as np


def ordered_sum(terms):
    """Sum each row: column c goes to partial sum c % 16, and the partial sums fold in halves."""
    sums = np.zeros((len(terms), 16))
    for start in range(0, terms.shape[1], 16):
        piece = terms[:, start : start + 16]
        sums[:, : piece.shape[1]] += piece
    for half in 8, 4, 2, 1:
        sums = sums[:, :half] + sums[:, half:]
    return sums[:, 0]


def scaled_squares(rows):
    """Each row's sum of squares, after a scaling that keeps it in range, and that scaling."""
    squares, scale = ordered_sum(rows * rows), np.ones(len(rows))
    scale[squares <= 2.0**-900] = 2.0**600
    scale[squares == np.inf] = 2.0**-600
    unsafe = scale != 1
    squares[unsafe] = ordered_sum(np.square(rows[unsafe] * scale[unsafe, None]))
    return squares, scale


def unit_rows(rows):
    squares, scale = scaled_squares(rows)
    return rows * scale[:, None] / np.where(squares > 0, np.sqrt(squares), 1)[:, None]


def euclidean(x, rows, p):
    squares, scale = scaled_squares(x - rows)
    return np.sqrt(squares) / scale


def sqeuclidean(x, rows, p):
    squares, scale = scaled_squares(x - rows)
    return squares / scale / scale


def cosine(x, rows, p):
    """Takes rows that are already unit or zero."""
    similarity = ordered_sum(x * rows)
    is_near = (similarity > 0.5) | ~(rows.any(axis=1) | x.any())
    return np.where(is_near, sqeuclidean(x, rows, p) / 2, np.minimum(1 - similarity, 2))


def inner_product(x, rows, p):
    products, scale = ordered_sum(x * rows), 2.0**540
    unsafe = ~np.isfinite(products)
    products[unsafe] = ordered_sum((x / scale) * (rows[unsafe] / scale)) * scale * scale
    return 0.0 - products


def manhattan(x, rows, p):
    return ordered_sum(abs(x - rows))


def chebyshev(x, rows, p):
    return abs(x - rows).max(axis=1)


def minkowski(x, rows, p):
    if same := {1: manhattan, 2: euclidean, np.inf: chebyshev}.get(p):
        return same(x, rows, p)
    largest = chebyshev(x, rows, p)
    shares = abs(x - rows) / largest[:, None]
    lengths = ordered_sum(shares**p) ** (1 / p) * largest
    return np.where((largest == 0) | (largest == np.inf), largest, lengths)


def centred_unit_rows(rows):
    top = abs(rows).max(axis=1, keepdims=True)
    rows = rows * np.where(top > 2.0**500, 2.0**-600, np.where(top < 2.0**-500, 2.0**600, 1))
    rows = rows - rows[:, :1]
    return unit_rows(rows - ordered_sum(rows)[:, None] / rows.shape[1])


def haversine(x, rows, p):
    north, east = np.sin(x / 2 - rows / 2).T
    squares = north * north + np.cos(x[0]) * np.cos(rows[:, 0]) * (east * east)
    return 2 * np.arcsin(np.sqrt(squares.clip(0, 1)))


def hamming(x, rows, p):
    return (x != rows).sum(axis=1) / len(x)


def yes_or_no(fraction):
    """A metric from its fraction of the counts of yes-yes, yes-no, no-yes and no-no columns."""

    def measure(x, rows, p):
        sides = [(left, right) for left in (x != 0, x == 0) for right in (rows != 0, rows == 0)]
        numerator, denominator = fraction(*((left & right).sum(axis=1) for left, right in sides))
        return np.where(denominator == 0, 0, numerator / denominator)

    return measure


jaccard = yes_or_no(lambda a, b, c, d: (b + c, a + b + c))
dice = yes_or_no(lambda a, b, c, d: (b + c, 2 * a + b + c))
rogerstanimoto = yes_or_no(lambda a, b, c, d: (2 * (b + c), a + d + 2 * (b + c)))
russellrao = yes_or_no(lambda a, b, c, d: (b + c + d, a + b + c + d))
sokalsneath = yes_or_no(lambda a, b, c, d: (2 * (b + c), a + 2 * (b + c)))
yule = yes_or_no(lambda a, b, c, d: (2 * b * c, a * d + b * c))


def braycurtis(x, rows, p):
    scale = np.where(np.isinf(manhattan(x, rows, p) + manhattan(x, -rows, p)), 2.0**-64, 1)[:, None]
    gaps, sizes = manhattan(x * scale, rows * scale, p), manhattan(x * scale, -rows * scale, p)
    return np.where(gaps == 0, 0, gaps / sizes)


def canberra(x, rows, p):
    scale = np.where(np.isinf(ordered_sum(abs(x) + abs(rows))), 0.5, 1)[:, None]
    x, rows = x * scale, rows * scale
    return ordered_sum(np.nan_to_num(abs(x - rows) / (abs(x) + abs(rows))))


def nan_euclidean(x, rows, p):
    is_shared = ~np.isnan(x - rows)
    squares, scale = scaled_squares(np.where(is_shared, x - rows, 0))
    lengths = np.sqrt(squares * (len(x) / is_shared.sum(axis=1))) / scale
    return np.where(is_shared.any(axis=1), lengths, np.inf)


def shares(rows):
    rows = rows / rows.max(axis=1, keepdims=True)
    return np.nan_to_num(rows / rows.sum(axis=1, keepdims=True))


def jensenshannon(x, rows, p):
    """Takes rows that sum to 1, or are zero."""
    middle = (x + rows) / 2
    terms = sum(np.nan_to_num(side * np.log(side / middle)) for side in (x, rows))
    lengths = np.sqrt(terms.sum(axis=1).clip(0) / 2)
    return np.where(rows.any(axis=1) == x.any(), lengths, np.sqrt(np.log(2)))


def with_parameters(x, rows, name, p=2, w=1.0, box=0.0, V=None, VI=None):
    """A `Metric`'s distances, but not their last bits."""
    if VI is not None:
        return np.sqrt((((x - rows) @ VI) * (x - rows)).sum(axis=1).clip(0))
    if name == "seuclidean":
        name, w = "euclidean", 1 / V
    if np.any(box):
        box = np.where(np.greater(box, 0), box, np.inf)
        gaps = np.fmod(abs(np.fmod(x, box) - np.fmod(rows, box)), box)
        x, rows = 0.0, np.minimum(gaps, box - gaps)
    if np.ndim(w):
        root = {"manhattan": 1, "chebyshev": 0}.get(name, 1 / p)
        x, rows = 0.0, np.where(w > 0, (x - rows) * w**root, 0)
    return globals()[name](x, rows, p)


correlation = cosine
POINTS = {"cosine": unit_rows, "correlation": centred_unit_rows, "jensenshannon": shares}


def distances(X, X_train=None, metric="euclidean", p=2):
    """The float64 matrix of reference distances. `metric` is a name, Metric or function."""
    if hasattr(metric, "parameters") and not metric.parameters:
        metric = metric.name
    X = np.array(X, np.float64, ndmin=2, order="C")
    X_train = X if X_train is None else np.array(X_train, np.float64, order="C")
    matrix = np.empty((len(X), len(X_train)))
    with np.errstate(all="ignore"):
        if to_points := POINTS.get(metric):
            X, X_train = to_points(X), to_points(X_train)
        for x, row in zip(X, matrix, strict=True):
            if callable(metric):
                row[:] = [metric(x, y) for y in X_train]
            elif hasattr(metric, "parameters"):
                row[:] = with_parameters(x, X_train, metric.name, **metric.parameters)
            else:
                row[:] = globals()[metric](x, X_train, p)
    return matrix


def ranked(matrix, mask=None, groups=None, train_groups=None):
    """For each query, the training rows on offer, in order of (distance, index)."""
    offered = np.ones(matrix.shape, bool)
    if mask is not None:
        offered &= np.asarray(mask)
    if groups is not None:
        offered &= np.asarray(groups).reshape(-1, 1) != np.asarray(train_groups)
    orders = np.argsort(matrix, axis=1, kind="stable")
    return [order[on_offer[order]] for order, on_offer in zip(orders, offered, strict=True)]


def first(matrix, orders, k):
    indices = np.array([order[:k] for order in orders], np.int64).reshape(len(matrix), k)
    return np.take_along_axis(matrix, indices, axis=1), indices


def padded(matrix, orders, k):
    """As `first`, with distance inf and index -1 in the places that an order does not fill."""
    distances, indices = np.full((len(orders), k), np.inf), np.full((len(orders), k), -1)
    for query, order in enumerate(orders):
        kept = order[:k]
        distances[query, : len(kept)], indices[query, : len(kept)] = matrix[query, kept], kept
    return distances, indices


def knn(X, X_train, k, metric="euclidean", *, p=2, **filters):
    """(distances, indices). The filters are `mask`, `groups` and `train_groups`."""
    matrix = distances(X, X_train, metric, p)
    return first(matrix, ranked(matrix, **filters), k)


def knn_graph(X, k, metric="euclidean", include_self=False, *, p=2, mask=None, groups=None):
    """(distances, indices), with each row left out of its own list, or put first in it."""
    matrix = distances(X, X, metric, p)
    orders = [order[order != row] for row, order in enumerate(ranked(matrix, mask, groups, groups))]
    if include_self:
        orders = [np.r_[row, order] for row, order in enumerate(orders)]
    return first(matrix, orders, k)


def radius_neighbors(X, X_train, radius, metric="euclidean", *, p=2, **filters):
    """(distances, indices, indptr)."""
    matrix = distances(X, X_train, metric, p)
    orders = ranked(matrix, **filters)
    is_near = matrix <= np.reshape(radius, (-1, 1))
    found = [order[row[order]] for row, order in zip(is_near, orders, strict=True)]
    counts = [len(rows) for rows in found]
    indices = np.concatenate([np.empty(0, np.int64), *found])
    queries = np.repeat(np.arange(len(matrix)), counts)
    return matrix[queries, indices], indices, np.cumsum([0, *counts], dtype=np.int64)
