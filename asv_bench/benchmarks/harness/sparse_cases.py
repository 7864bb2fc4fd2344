"""The peer comparison on sparse rows, under cosine distance."""

import functools
import gzip
from functools import partial

import numpy as np
from numpy.testing import assert_allclose

from . import peers, real_data
from .availability import Unavailable, require
from .contests import Contest
from .data import limited
from .targets import case

K = 10
_CHECKED_QUERIES = 32
_WORDS_IN_DOCUMENT = 240


def _split(rows, num_queries):
    return rows[: limited(num_queries)], rows[limited(num_queries) :]


def _tf_idf(texts, num_queries, num_train, **options):
    vectorizer = require("sklearn.feature_extraction.text.TfidfVectorizer")
    texts = texts[: limited(num_queries) + limited(num_train)]
    return _split(vectorizer(dtype=np.float32, **options).fit_transform(texts), num_queries)


def words():
    return _tf_idf(real_data.sentences(), 10_000, 100_000)


def trigrams():
    return _tf_idf(real_data.sentences(), 10_000, 100_000, analyzer="char_wb", ngram_range=(3, 3))


def documents():
    """Runs of the dictionary's words, in a fixed random order."""
    if not real_data.DICTIONARY.exists():
        raise Unavailable("needs Debian's dict-gcide")
    text = gzip.decompress(real_data.DICTIONARY.read_bytes()).decode("latin-1").split()
    starts = np.random.default_rng(0).permutation(range(0, len(text), _WORDS_IN_DOCUMENT))
    texts = [" ".join(text[start : start + _WORDS_IN_DOCUMENT]) for start in starts]
    return _tf_idf(texts, 2000, 20_000)


@functools.lru_cache(maxsize=1)
def uniform(num_queries=10_000, num_train=100_000, width=30_000, length=50):
    """Unit rows of about `length` nonzeros, in columns that are all equally likely."""
    rng, size = np.random.default_rng(0), limited(num_queries) + limited(num_train)
    entries = rng.random(size * length, np.float32), rng.integers(width, size=size * length)
    rows = require("scipy.sparse.csr_matrix")(
        (*entries, np.arange(size + 1) * length), (size, width)
    )
    rows.sum_duplicates()
    return _split(require("sklearn.preprocessing.normalize")(rows), num_queries)


def sp_matmul(queries, train):
    """The rows are unit already. Each side starts from CSR, so each transposes on the clock."""
    top_products = require("sp_matmul_rs.sp_matmul_topn")
    return lambda: top_products(queries, train.T.tocsr(), K, sort=True, n_threads=peers.THREADS)


def _check(queries, train, answer):
    distances, indices = (part[:_CHECKED_QUERIES] for part in answer)
    cosine = require("sklearn.metrics.pairwise.cosine_distances")
    expected = cosine(queries[:_CHECKED_QUERIES].astype(np.float64), train.astype(np.float64))
    assert_allclose(distances, np.sort(expected)[:, :K], atol=1e-12)
    assert_allclose(distances, np.take_along_axis(expected, indices, 1), atol=1e-12)


def search(make_rows):
    queries, train = make_rows()
    try:
        rivals = {"sp-matmul-rs": sp_matmul(queries, train)}
    except Unavailable:
        rivals = {}
    ours = partial(require("numbaknn.knn"), queries, train, K, "cosine")
    shape = f"{queries.shape[0]:,} x {train.shape[0]:,} x {train.shape[1]:,}"
    return Contest(ours, rivals, partial(_check, queries, train), shape)


CASES = [
    case("sparse/words", "TF-IDF of words, short texts", 3, partial(search, words)),
    case("sparse/3-grams", "TF-IDF of 3-grams, short texts", 3, partial(search, trigrams)),
    case("sparse/documents", "TF-IDF of long documents", 1.5, partial(search, documents)),
    case("sparse/uniform", "Uniformly random sparse rows", 1.5, partial(search, uniform)),
]
