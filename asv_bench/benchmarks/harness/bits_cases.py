"""The peer comparison on binary codes and on molecules' fingerprints."""

import csv
import functools
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from . import oracle, peers
from .availability import require
from .contests import Contest
from .data import Data, limited
from .peers import Task
from .targets import case

_CHECKED_QUERIES = 4


def random_codes(num_queries, num_train, width):
    rng = np.random.default_rng(0)
    shapes = [(limited(size), width // 8) for size in (num_queries, num_train)]
    return Data(*(rng.integers(256, size=shape, dtype=np.uint8) for shape in shapes))


@functools.cache
def fingerprints():
    """Morgan fingerprints of the 10,000 compounds of the WEHI library that RDKit ships."""
    path = Path(require("rdkit.RDConfig.RDDataDir"), "Pains", "test_data", "wehi_mols.csv")
    morgan = require("rdkit.Chem.rdFingerprintGenerator.GetMorganGenerator")(radius=2, fpSize=2048)
    parse, lines = require("rdkit.Chem.MolFromSmiles"), path.read_text().splitlines()
    molecules = [parse(smiles) for smiles, _ in csv.reader(lines[: limited(10_000)])]
    codes = np.packbits([morgan.GetFingerprintAsNumPy(mol) for mol in molecules], axis=1)
    return Data(codes[::10].copy(), np.delete(codes, np.s_[::10], axis=0))


def faiss_binary(task):
    queries, train = (words.view(np.uint8) for words in task.data.rows)
    index = require("faiss.IndexBinaryFlat")(8 * train.shape[1])
    index.add(train)
    return lambda: index.search(queries, task.k)


def _fpsim2_rows(words):
    counts = np.unpackbits(words.view(np.uint8), axis=1).sum(axis=1)
    return np.column_stack([np.arange(len(words), dtype=np.uint64), words, counts])


def fpsim2(task, similarity=0.0):
    """Its compiled search on all threads. Converting queries and bounding rows are not timed."""
    search, (queries, train) = require("FPSim2.FPSim2lib.GenericSearch"), task.data.rows
    queries, train = _fpsim2_rows(queries), _fpsim2_rows(train)
    train = train[np.argsort(train[:, -1])]
    counts, k = train[:, -1], 0 if similarity else task.k
    starts = np.searchsorted(counts, queries[:, -1] * similarity)
    stops = np.searchsorted(counts, queries[:, -1] / max(similarity, 1e-9), "right")

    def serve(numbers):
        return [search(queries[n], train, similarity, k, 0, starts[n], stops[n]) for n in numbers]

    pool, parts = ThreadPoolExecutor(peers.THREADS), np.array_split(range(len(queries)), 8)
    return lambda: list(pool.map(serve, parts))


def rdkit(task, similarity=0.0):
    structures = require("rdkit.DataStructs")
    queries, train = (
        [structures.CreateFromBinaryText(code.tobytes()) for code in codes]
        for codes in task.data.rows
    )

    def serve(query):
        scores = np.array(structures.BulkTanimotoSimilarity(query, train))
        if similarity:
            return np.flatnonzero(scores >= similarity)
        return np.argpartition(-scores, task.k)[: task.k]

    return lambda: [serve(query) for query in queries]


def _check(task, answer, radius):
    """The oracle takes bools, of a few queries."""
    few = task.data._replace(queries=task.data.queries[:_CHECKED_QUERIES])
    task = task._replace(data=few.transformed(lambda codes: np.unpackbits(codes, axis=1) > 0))
    if radius is None:
        oracle.check_neighbors(task, answer)
    else:
        oracle.check_radius(task, answer, radius)


def _contest(task, ours, rivals, radius=None):
    queries, train = task.data.rows
    shape = f"{len(queries):,} x {len(train):,} x {8 * train.shape[1]:,} bits"
    # The peers get 64-bit words, since `installed` would make floats of bytes.
    words = task.data.transformed(lambda codes: codes.view(np.uint64))
    rivals = peers.installed(rivals, task._replace(data=words))
    return Contest(ours, rivals, partial(_check, task, radius=radius), shape)


def indexed(data, metric):
    """An index and its queries. The peers' indexes are built off the clock too."""
    queries, train = map(require("numbaknn.PackedBits"), data.rows)
    return require("numbaknn.Index")(train, metric), queries


def hamming(num_queries, width):
    task = Task(random_codes(num_queries, 100_000, width), metric="hamming")
    index, queries = indexed(task.data, "hamming")
    return _contest(task, partial(index.knn, queries, task.k), {"FAISS": faiss_binary})


def jaccard(similarity=0.0):
    """The top k, or all that are at least this similar."""
    task = Task(fingerprints(), metric="jaccard")
    index, queries = indexed(task.data, "jaccard")
    rivals = {
        name: partial(peer, similarity=similarity)
        for name, peer in {"FPSim2": fpsim2, "RDKit": rdkit}.items()
    }
    if not similarity:
        return _contest(task, partial(index.knn, queries, task.k), rivals)
    radius = 1 - similarity
    return _contest(task, partial(index.radius_neighbors, queries, radius), rivals, radius)


CASES = [
    *(
        case(f"bits/{name}-w{width}", work, target, partial(hamming, num_queries, width))
        for name, work, target, num_queries in [
            ("batch", "Hamming, a batch on an Index", 4, 512),
            ("one", "Hamming, one query on an Index", 1.2, 1),
        ]
        for width in (256, 1024, 2048)
    ),
    case("bits/jaccard", "Jaccard on fingerprints, top k", 4, jaccard),
    case("bits/jaccard-0.7", "Fingerprints, similarity of 0.7 or more", 4, partial(jaccard, 0.7)),
]
