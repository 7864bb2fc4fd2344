"""Files that each version of our own formats wrote. They are never edited or made again."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import numbaknn
from numbaknn import batch
from numbaknn.batch.jobs import close_pairs, nearest
from numbaknn.batch.running.checkpoint import stamp
from numbaknn.batch.versions import CHECKPOINT_VERSION, RESULT_VERSION

STORED = Path(__file__).parent / "stored"
TABLE = batch.TableOptions(id_column="id", label_column="label")


@pytest.fixture(autouse=True)
def inputs(in_scratch_folder):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


def content(path):
    """The values in a result, with their types and the version."""
    if path.suffix == ".csv":
        return pd.read_csv(path).to_dict("list")
    if path.suffix == ".parquet":
        table = pq.read_table(path)
        return table.to_pydict(), table.schema.types, table.schema.metadata
    with np.load(path) as saved:
        return {name: (a.dtype, a.tolist()) for name, a in saved.items()}, saved.zip.comment


@pytest.mark.parametrize(
    "stored", sorted((STORED / f"results-{RESULT_VERSION}").iterdir()), ids=lambda path: path.name
)
def test_results_keep_the_layout_of_their_version(stored):
    job, options = {
        "search": (batch.search, {"k": 2}),
        "duplicates": (batch.duplicates, {"radius": 5}),
        "groups": (batch.duplicates, {"radius": 3, "groups": True}),
        "classify": (batch.classify, {"k": 1}),
    }[stored.stem]
    job("train.csv", output=stored.name, table=TABLE, **options)
    assert content(Path(stored.name)) == content(stored)


@pytest.mark.parametrize("suffix", ["npz", "csv", "parquet"])
def test_a_result_of_version_1_is_read(suffix):
    np.save("exact.npy", [[1, 2], [2, 0], [1, 0], [5, 1], [1, 2], [3, 4]])
    assert batch.recall(f"results-1/search.{suffix}", "exact.npy") == (1, 2, 6)


def test_a_result_from_a_later_version_is_refused():
    with zipfile.ZipFile("results-1/search.npz", "a") as archive:
        archive.comment = b"numbaknn 99"
    table = pq.read_table("results-1/search.parquet").replace_schema_metadata({"numbaknn": "99"})
    pq.write_table(table, "later.parquet")
    for later in ("results-1/search.npz", "later.parquet"):
        with pytest.raises(batch.BatchError, match="from a later numbaknn"):
            batch.recall(later, later)


def adopt(output, version=None, **options):
    """Make a stored checkpoint describe this folder's copies of its inputs."""
    manifest = Path(f"{output}.checkpoint/job.json")
    job = json.loads(manifest.read_text().replace("FOLDER", Path.cwd().resolve().as_posix()))
    stamps = [stamp(Path(name)) for name in ("train.csv", "queries.npy")]
    job["options"] |= options
    manifest.write_text(json.dumps(job | {"stamps": stamps, "version": version or job["version"]}))


@pytest.mark.parametrize(
    ("version", "name", "options", "queries_and_rows_left"),
    [
        (1, "search.npz", {"k": 2}, [(260, 3)]),
        # In version 1 these have no checksums, so all their work is done again.
        (1, "duplicates.csv", {"radius": 1}, [(260, 6), (260, 6)]),
        (1, "distances.npy", {}, [(512, 6), (8, 6)]),
        (2, "search.npz", {"k": 2}, [(260, 3)]),
        (2, "duplicates.csv", {"radius": 1}, [(260, 6)]),
        (2, "distances.npy", {}, [(8, 6)]),
    ],
)
def test_a_stored_checkpoint_is_resumed(spy, version, name, options, queries_and_rows_left):
    job, output = getattr(batch, Path(name).stem), Path(f"checkpoints-{version}", name)
    job("queries.npy", "train.csv", output=name, table=TABLE, **options)
    adopt(output)
    searches, pairs = spy(nearest, "refine_knn"), spy(close_pairs, "open_request")
    tiles = spy(numbaknn, "compute_distances")
    job("queries.npy", "train.csv", output=output, table=TABLE, **options)
    work = [call[1:] for call in searches] + [(call[0], call[1].rows) for call in pairs] + tiles
    assert [(len(X), len(X_train)) for X, X_train, *_ in work] == queries_and_rows_left
    if output.suffix == ".npy":  # the last bits of a matrix may differ between CPUs
        np.testing.assert_allclose(np.load(output), np.load(name), rtol=1e-12)
    else:
        assert output.read_bytes() == Path(name).read_bytes()


@pytest.mark.parametrize("pattern", ["part-0-*.npz", "*.partial.npz", "*.rows", "plan.json"])
def test_damage_to_a_checkpoint_of_version_1_does_not_reach_the_result(pattern):
    output = Path("checkpoints-1/search.npz")
    adopt(output)
    (path,) = Path(f"{output}.checkpoint").glob(f"*/{pattern}")
    path.write_bytes(bytes(path.stat().st_size))
    for name in (output, "fresh.npz"):
        batch.search("queries.npy", "train.csv", k=2, output=name, table=TABLE)
    assert output.read_bytes() == Path("fresh.npz").read_bytes()


def test_no_cosine_of_version_1_is_kept():
    output = Path("checkpoints-1/search.npz")
    adopt(output, metric="cosine")  # its Euclidean distances would show if any were kept
    for name in (output, "fresh.npz"):
        batch.search("queries.npy", "train.csv", k=2, output=name, table=TABLE, metric="cosine")
    assert output.read_bytes() == Path("fresh.npz").read_bytes()


def test_a_checkpoint_from_a_later_version_is_refused():
    adopt("checkpoints-1/search.npz", version=CHECKPOINT_VERSION + 1)
    with pytest.raises(batch.BatchError, match="from a later numbaknn"):
        batch.search("queries.npy", "train.csv", k=2, output="checkpoints-1/search.npz")
